package scores

import (
	"cmp"
	"context"
	"embed"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// pollEvery is when a board with no socket is told to ask again. It costs no call to OSM.
const pollEvery = 15 * time.Second

//go:embed migrations/*_games*.sql
var gameMigrations embed.FS

// GameSchema is the tables of game teams.
var GameSchema = sqldb.Schema{Name: "games", Files: gameMigrations}

// Games keeps game teams: those that a leader makes up for an evening. They are
// private to the leader and never reach OSM, so an award is applied in the
// transaction that accepts it. It is safe for concurrent use.
type Games struct {
	db       *bun.DB
	settings *SettingsStore
	logins   *credentials.Manager
	changed  func(Scope)
}

// NewGames returns a service on a migrated database. It calls changed after each commit.
func NewGames(db *bun.DB, settings *SettingsStore, logins *credentials.Manager, changed func(Scope)) *Games {
	return &Games{db: db, settings: settings, logins: logins, changed: changed}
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
func (s *Games) change(ctx context.Context, userID int64, edit func(*game) error) error {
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
		s.changed(ScopeOf(userID, GameTeams))
	}
	return err
}

func (s *Games) scores(ctx context.Context, userID int64) (scoresync.Scores, error) {
	now := time.Now()
	teams, err := readTeams(ctx, s.db, userID)
	return scoresync.Scores{
		Patrols: totals(teams),
		// In steps, so that a board's ETag holds from one request to the next.
		Freshness: patrolcache.Freshness{FetchedAt: now, ExpiresAt: now.Truncate(pollEvery).Add(pollEvery)},
	}, err
}

func totals(teams []team) []scoresync.Score { return list(teams, team.score) }

func list[From, To any](items []From, convert func(From) To) []To {
	converted := make([]To, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}
