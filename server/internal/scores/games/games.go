// Package games keeps game teams: those that a leader makes up for an evening.
// They are private to the leader and never reach OSM, so an award is applied in
// the transaction that accepts it.
package games

import (
	"cmp"
	"context"
	"database/sql"
	"embed"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
	"github.com/patrolsync/patrolsync/server/internal/scores/sections"
)

// pollEvery is when a board with no socket is told to ask again. It costs no call to OSM.
const pollEvery = 15 * time.Second

//go:embed migrations
var migrations embed.FS

// Migrate creates or updates the tables.
func Migrate(ctx context.Context, db *sql.DB) error {
	return sqldb.Schema{Name: "games", Files: migrations}.Migrate(ctx, db)
}

// Service is safe for concurrent use. A nil one can be registered, to describe the routes.
type Service struct {
	db       *bun.DB
	settings *sections.Store
	logins   *credentials.Manager
	events   *bus.Bus
}

// New returns a service on a migrated database.
func New(ctx context.Context, pool *sql.DB, settings *sections.Store, logins *credentials.Manager, events *bus.Bus) (*Service, error) {
	db, err := sqldb.Wrap(ctx, pool)
	return &Service{db: db, settings: settings, logins: logins, events: events}, err
}

type team struct {
	bun.BaseModel `bun:"table:patrolsync_game_teams"`

	UserID int64 `bun:",pk"`
	ID     int64 `bun:",pk"`
	Name   string
	Total  int64
}

func (t team) score() scoresync.Score {
	return scoresync.Score{PatrolID: t.ID, Name: t.Name, Score: t.Total}
}

// readTeams sorts here, since the two databases order text differently.
func readTeams(ctx context.Context, db bun.IDB, userID int64) (teams []team, err error) {
	err = db.NewSelect().Model(&teams).Where("user_id = ?", userID).Scan(ctx)
	slices.SortFunc(teams, func(a, b team) int {
		return cmp.Or(strings.Compare(strings.ToLower(a.Name), strings.ToLower(b.Name)), cmp.Compare(a.ID, b.ID))
	})
	return teams, err
}

// game is one leader's teams, locked in a transaction.
type game struct {
	tx      bun.Tx
	userID  int64
	lastSeq int64
	teams   []team
}

// find returns nil if the leader has no such team.
func (g *game) find(id int64) *team {
	if i := slices.IndexFunc(g.teams, func(t team) bool { return t.ID == id }); i >= 0 {
		return &g.teams[i]
	}
	return nil
}

// change runs edit alone among the leader's changes, and announces it.
func (s *Service) change(ctx context.Context, userID int64, edit func(*game) error) error {
	err := s.db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		g := game{tx: tx, userID: userID}
		err := tx.QueryRowContext(ctx, `INSERT INTO patrolsync_games (user_id, last_seq) VALUES (?, 0)
			ON CONFLICT (user_id) DO UPDATE SET last_seq = patrolsync_games.last_seq RETURNING last_seq`, userID).Scan(&g.lastSeq)
		if err != nil {
			return err
		}
		if g.teams, err = readTeams(ctx, tx, userID); err != nil {
			return err
		}
		return edit(&g)
	})
	if err == nil {
		s.events.Publish(bus.Event{Kind: bus.Scores, Scope: bus.ScopeOf(userID, bus.GameTeams)})
	}
	return err
}

// Scores returns the teams of the leader who asks.
func (s *Service) Scores(ctx context.Context, req patrolcache.Request) (scoresync.Scores, error) {
	now := time.Now()
	teams, err := readTeams(ctx, s.db, req.UserID)
	return scoresync.Scores{
		Patrols: scores(teams),
		// In steps, so that a board's ETag holds from one request to the next.
		Freshness: patrolcache.Freshness{FetchedAt: now, ExpiresAt: now.Truncate(pollEvery).Add(pollEvery)},
	}, err
}

func scores(teams []team) (list []scoresync.Score) {
	for _, t := range teams {
		list = append(list, t.score())
	}
	return list
}
