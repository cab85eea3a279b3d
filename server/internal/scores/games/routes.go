package games

import (
	"context"
	"math/rand/v2"
	"net/http"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/leader/auth"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
	"github.com/patrolsync/patrolsync/server/internal/scores/sections"
)

const (
	maxTeams = 50
	// maxID keeps an id exact as a JavaScript number.
	maxID = 1 << 50
)

// Team is one game team.
type Team struct {
	ID    string         `json:"id" doc:"Its patrolId in section 0." example:"731902447"`
	Name  string         `json:"name" example:"Pirates"`
	Color sections.Color `json:"color,omitempty" doc:"The same as in section 0's settings."`
	Score int64          `json:"score" example:"12"`
}

// TeamList is a leader's game teams.
type TeamList struct {
	Patrols []Team `json:"patrols" doc:"In name order."`
}

// NewTeam describes a team to make.
type NewTeam struct {
	Name  string         `json:"name" doc:"1 to 60 characters." example:"Pirates"`
	Color sections.Color `json:"color,omitempty"`
}

// TeamChange replaces the fields that it has.
type TeamChange struct {
	Name  *string        `json:"name,omitempty" doc:"1 to 60 characters."`
	Color sections.Color `json:"color,omitempty"`
}

// TeamPath is the path of one team.
type TeamPath struct {
	ID string `path:"patrolId" doc:"The team's id."`
}

type editInput struct {
	TeamPath
	Body TeamChange
}

// Register adds the operations to an API that admits only signed-in leaders.
func (s *Service) Register(signedIn huma.API) {
	const invalid, missing = "`invalid_request`: the message names the field.", "`not_found`: the caller has no such team."
	op := func(id, method, path, summary string, status int, errs httpapi.Errors) huma.Operation {
		return huma.Operation{
			OperationID: id, Method: method, Path: "/api/admin/adhoc/patrols" + path, Tags: []string{"Game teams"},
			Summary: summary, DefaultStatus: status, Responses: errs.Responses(signedIn),
		}
	}
	huma.Register(signedIn, op("listTeams", http.MethodGet, "", "List the leader's game teams", http.StatusOK, nil), s.list)
	huma.Register(signedIn, op("createTeam", http.MethodPost, "", "Make a game team, up to 50", http.StatusCreated, httpapi.Errors{400: invalid}), s.create)
	huma.Register(signedIn, op("editTeam", http.MethodPatch, "/{patrolId}", "Rename or recolour a game team", http.StatusOK, httpapi.Errors{400: invalid, 404: missing}), s.edit)
	huma.Register(signedIn, op("deleteTeam", http.MethodDelete, "/{patrolId}", "Delete a game team, but not its history", http.StatusNoContent, httpapi.Errors{404: missing}), s.delete)
	huma.Register(signedIn, op("resetTeams", http.MethodPost, "/reset", "Bring every game team back to 0", http.StatusOK, nil), s.reset)
}

func (t team) key() string { return strconv.FormatInt(t.ID, 10) }

func (t team) view(settings sections.Settings) Team {
	return Team{ID: t.key(), Name: t.Name, Color: settings.PatrolColors[t.key()], Score: t.Total}
}

func (s *Service) list(ctx context.Context, _ *struct{}) (*httpapi.Body[TeamList], error) {
	userID := auth.LeaderOf(ctx).UserID
	teams, err := readTeams(ctx, s.db, userID)
	if err != nil {
		return nil, err
	}
	settings, err := s.settings.Get(ctx, bus.ScopeOf(userID, bus.GameTeams))
	return httpapi.Reply(TeamList{Patrols: httpapi.List(teams, func(t team) Team { return t.view(settings) })}), err
}

// paint gives a team a colour, unless that is empty, and returns the team as it then is.
func (g *game) paint(ctx context.Context, t team, color sections.Color) (Team, error) {
	settings, err := sections.Update(ctx, g.tx, bus.ScopeOf(g.userID, bus.GameTeams), func(settings *sections.Settings) {
		if color != "" {
			settings.PatrolColors[t.key()] = color
		}
	})
	return t.view(settings), err
}

func (s *Service) create(ctx context.Context, in *httpapi.Body[NewTeam]) (*httpapi.Body[Team], error) {
	name, err := httpapi.Name("name", in.Body.Name)
	if err != nil {
		return nil, err
	}
	var out httpapi.Body[Team]
	return &out, s.change(ctx, auth.LeaderOf(ctx).UserID, func(g *game) error {
		if len(g.teams) >= maxTeams {
			return httpapi.Invalid("You have %d game teams, which is the limit. Delete one first.", maxTeams)
		}
		// Random, so that a late award to a deleted team reaches no other.
		t := team{UserID: g.userID, ID: 1 + rand.Int64N(maxID), Name: name}
		if _, err = g.tx.NewInsert().Model(&t).Exec(ctx); err == nil {
			out.Body, err = g.paint(ctx, t, in.Body.Color)
		}
		return err
	})
}

// changeTeam is change for the caller's team of this path.
func (s *Service) changeTeam(ctx context.Context, path TeamPath, edit func(*game, *team) error) error {
	return s.change(ctx, auth.LeaderOf(ctx).UserID, func(g *game) error {
		if id, err := strconv.ParseInt(path.ID, 10, 64); err == nil && g.find(id) != nil {
			return edit(g, g.find(id))
		}
		return httpapi.NotFound("game team")
	})
}

func (s *Service) edit(ctx context.Context, in *editInput) (*httpapi.Body[Team], error) {
	var out httpapi.Body[Team]
	return &out, s.changeTeam(ctx, in.TeamPath, func(g *game, t *team) (err error) {
		if in.Body.Name != nil {
			if t.Name, err = httpapi.Name("name", *in.Body.Name); err != nil {
				return err
			}
		}
		if _, err = g.tx.NewUpdate().Model(t).WherePK().Exec(ctx); err == nil {
			out.Body, err = g.paint(ctx, *t, in.Body.Color)
		}
		return err
	})
}

func (s *Service) delete(ctx context.Context, in *TeamPath) (*struct{}, error) {
	return nil, s.changeTeam(ctx, *in, func(g *game, t *team) error {
		if _, err := g.tx.NewDelete().Model(t).WherePK().Exec(ctx); err != nil {
			return err
		}
		_, err := sections.Update(ctx, g.tx, bus.ScopeOf(g.userID, bus.GameTeams), func(settings *sections.Settings) {
			delete(settings.PatrolColors, t.key())
		})
		return err
	})
}

// reset makes awards, so that the history still adds up to the totals.
func (s *Service) reset(ctx context.Context, in *struct{}) (*httpapi.Body[TeamList], error) {
	leader := auth.LeaderOf(ctx)
	err := s.change(ctx, leader.UserID, func(g *game) (err error) {
		var updates []scoresync.Update
		for _, t := range g.teams {
			if t.Total != 0 {
				updates = append(updates, scoresync.Update{PatrolID: t.ID, Points: -t.Total, Note: "Reset"})
			}
		}
		if len(updates) > 0 {
			_, err = g.apply(ctx, entry{UserName: leader.Name}, updates)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return s.list(ctx, in)
}
