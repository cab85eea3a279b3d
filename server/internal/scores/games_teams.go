package scores

import (
	"context"
	"encoding/binary"
	"fmt"
	"strconv"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

const (
	maxTeams = 50
	// maxID keeps an id exact as a JavaScript number.
	maxID = 1 << 50
)

// Team is one game team.
type Team struct {
	ID    string `json:"id" doc:"Its patrolId in section 0." example:"731902447"`
	Name  string `json:"name" example:"Pirates"`
	Color Color  `json:"color,omitempty" doc:"The same as in section 0's settings."`
	Score int64  `json:"score" example:"12"`
}

// NewTeam describes a team to make.
type NewTeam struct {
	Name  string `json:"name" doc:"1 to 60 characters." example:"Pirates"`
	Color Color  `json:"color,omitempty"`
}

// TeamChange replaces the fields that it has.
type TeamChange struct {
	Name  *string `json:"name,omitempty" doc:"1 to 60 characters."`
	Color Color   `json:"color,omitempty"`
}

func (t team) key() string { return strconv.FormatInt(t.ID, 10) }

func (t team) view(settings Settings) Team {
	return Team{ID: t.key(), Name: t.Name, Color: settings.PatrolColors[t.key()], Score: t.Total}
}

// Teams returns a leader's teams, in name order.
func (s *Games) Teams(ctx context.Context, userID int64) ([]Team, error) {
	teams, err := readTeams(ctx, s.db, userID)
	if err != nil {
		return nil, err
	}
	settings, err := s.settings.Get(ctx, ScopeOf(userID, GameTeams))
	return list(teams, func(t team) Team { return t.view(settings) }), err
}

// paint gives a team a colour, unless that is empty, and returns the team as it then is.
func (g *game) paint(ctx context.Context, t team, color Color) (Team, error) {
	settings, err := updateSettings(ctx, g.tx, ScopeOf(g.userID, GameTeams), func(settings *Settings) {
		if color != "" {
			settings.PatrolColors[t.key()] = color
		}
	})
	return t.view(settings), err
}

// idFor returns the id of what a request makes. It is the same for each repeat of
// a request that has an idempotency key, and otherwise random.
func idFor(userID int64, key string) uuid.UUID {
	if key == "" {
		return uuid.New()
	}
	return uuid.NewSHA1(uuid.Nil, fmt.Appendf(nil, "%d %s", userID, key))
}

// CreateTeam gives a leader another team. A repeat with the same key, which is
// optional, returns that team as it then is.
func (s *Games) CreateTeam(ctx context.Context, userID int64, key string, in NewTeam) (created Team, err error) {
	// Ids are not counted up, so that a late award to a deleted team reaches no other.
	random := idFor(userID, key)
	id := 1 + int64(binary.BigEndian.Uint64(random[8:])%maxID)
	err = s.change(ctx, userID, func(g *game) error {
		if t := g.find(id); t != nil {
			created, err = g.paint(ctx, *t, "")
			return err
		}
		if len(g.teams) >= maxTeams {
			return invalid("", "You have %d game teams, which is the limit. Delete one first.", maxTeams)
		}
		t := team{UserID: g.userID, ID: id, Name: in.Name}
		if _, err = g.tx.NewInsert().Model(&t).Exec(ctx); err == nil {
			created, err = g.paint(ctx, t, in.Color)
		}
		return err
	})
	return created, err
}

// changeTeam is change for one team of the leader's.
func (s *Games) changeTeam(ctx context.Context, userID int64, teamID string, edit func(*game, *team) error) error {
	return s.change(ctx, userID, func(g *game) error {
		if id, err := strconv.ParseInt(teamID, 10, 64); err == nil && g.find(id) != nil {
			return edit(g, g.find(id))
		}
		return ErrNoTeam
	})
}

// EditTeam renames or recolours a team.
func (s *Games) EditTeam(ctx context.Context, userID int64, teamID string, in TeamChange) (edited Team, err error) {
	err = s.changeTeam(ctx, userID, teamID, func(g *game, t *team) (err error) {
		if in.Name != nil {
			t.Name = *in.Name
		}
		if _, err = g.tx.NewUpdate().Model(t).WherePK().Exec(ctx); err == nil {
			edited, err = g.paint(ctx, *t, in.Color)
		}
		return err
	})
	return edited, err
}

// DeleteTeam deletes a team, and keeps its awards in the history.
func (s *Games) DeleteTeam(ctx context.Context, userID int64, teamID string) error {
	return s.changeTeam(ctx, userID, teamID, func(g *game, t *team) error {
		if _, err := g.tx.NewDelete().Model(t).WherePK().Exec(ctx); err != nil {
			return err
		}
		_, err := updateSettings(ctx, g.tx, ScopeOf(g.userID, GameTeams), func(settings *Settings) {
			delete(settings.PatrolColors, t.key())
		})
		return err
	})
}

// ResetTeams brings every team of a leader to 0. It does so with awards, so that
// the history still adds up to the totals. A repeat with the same key, which is
// optional, leaves alone the points that have been awarded since.
func (s *Games) ResetTeams(ctx context.Context, leader credentials.Account, key string) error {
	batchID := idFor(leader.UserID, key).String()
	return s.change(ctx, leader.UserID, func(g *game) error {
		done, err := g.tx.NewSelect().Model((*entry)(nil)).Where(ofResets+" AND batch_id = ?", leader.UserID, batchID).Exists(ctx)
		if done || err != nil {
			return err
		}
		var updates []scoresync.Update
		for _, t := range g.teams {
			if t.Total != 0 {
				updates = append(updates, scoresync.Update{PatrolID: t.ID, Points: -t.Total, Note: "Reset"})
			}
		}
		if len(updates) > 0 {
			_, err = g.apply(ctx, entry{BatchID: batchID, UserName: leader.Name}, 0, updates)
		}
		return err
	})
}
