package leader

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"strconv"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// TeamList is a leader's game teams.
type TeamList struct {
	Patrols []scores.Team `json:"patrols" doc:"In name order."`
}

// TeamPath is the path of one team.
type TeamPath struct {
	ID string `path:"patrolId" doc:"The team's id."`
}

// teamID returns 0, which no team has, if the path's id is not a number.
func (p TeamPath) teamID() int64 {
	id, _ := strconv.ParseInt(p.ID, 10, 64)
	return id
}

// Repeatable is the header of a request that is harmless to repeat if it has a key.
type Repeatable struct {
	Key string `header:"X-Idempotency-Key" maxLength:"255" doc:"Optional. With the same value, a repeat changes nothing."`
}

type createTeamInput struct {
	Repeatable
	Body scores.NewTeam
}

type editTeamInput struct {
	TeamPath
	Body scores.TeamChange
}

func (r Routes) registerTeams(api huma.API) {
	const invalid, missing = "`invalid_request`: the message names the field.", "`not_found`: the caller has no such team."
	op := func(id, method, path, summary string, status int, errs httpapi.Errors) huma.Operation {
		return huma.Operation{
			OperationID: id, Method: method, Path: "/adhoc/patrols" + path, Tags: []string{"Game teams"},
			Summary: summary, DefaultStatus: status, Responses: errs.Responses(api),
		}
	}
	huma.Register(api, op("listTeams", http.MethodGet, "", "List the leader's game teams", http.StatusOK, nil), r.listTeams)
	huma.Register(api, op("createTeam", http.MethodPost, "", "Make a game team, up to 50", http.StatusCreated, httpapi.Errors{400: invalid}), r.createTeam)
	huma.Register(api, op("editTeam", http.MethodPatch, "/{patrolId}", "Rename or recolour a game team", http.StatusOK, httpapi.Errors{400: invalid, 404: missing}), r.editTeam)
	huma.Register(api, op("deleteTeam", http.MethodDelete, "/{patrolId}", "Delete a game team, but not its history", http.StatusNoContent, httpapi.Errors{404: missing}), r.deleteTeam)
	huma.Register(api, op("resetTeams", http.MethodPost, "/reset", "Bring every game team back to 0", http.StatusOK, nil), r.resetTeams)
}

// ownGames returns the scope of the caller's game teams.
func ownGames(ctx context.Context) scores.Scope {
	return scores.ScopeOf(scores.LeaderOf(ctx).UserID, scores.GameTeams)
}

func toTeam(t scoresync.Team, settings scores.Settings) scores.Team {
	id := strconv.FormatInt(t.ID, 10)
	return scores.Team{ID: id, Name: t.Name, Color: settings.PatrolColors[id], Score: t.Total}
}

func (r Routes) listTeams(ctx context.Context, _ *struct{}) (*httpapi.Body[TeamList], error) {
	teams, teamsErr := r.Scores.OSM.Teams(ctx, ownGames(ctx).OwnerID)
	settings, err := r.Settings.Get(ctx, ownGames(ctx))
	list := httpapi.List(teams, func(t scoresync.Team) scores.Team { return toTeam(t, settings) })
	return httpapi.Reply(TeamList{Patrols: list}), cmp.Or(teamsErr, err)
}

func (r Routes) createTeam(ctx context.Context, in *createTeamInput) (*httpapi.Body[scores.Team], error) {
	name, err := httpapi.Name("name", in.Body.Name)
	if err != nil {
		return nil, err
	}
	team, err := r.Scores.OSM.CreateTeam(ctx, ownGames(ctx).OwnerID, in.Key, name)
	if err != nil {
		return nil, explain(err)
	}
	settings, err := r.Settings.Get(ctx, ownGames(ctx))
	// A repeat leaves alone the colour that the team has by then.
	if err == nil && toTeam(team, settings).Color == "" {
		settings, err = r.Settings.Paint(ctx, ownGames(ctx), team.ID, in.Body.Color, nil)
	}
	return httpapi.Reply(toTeam(team, settings)), explain(err)
}

func (r Routes) editTeam(ctx context.Context, in *editTeamInput) (*httpapi.Body[scores.Team], error) {
	games := ownGames(ctx)
	if in.Body.Name != nil {
		name, err := httpapi.Name("name", *in.Body.Name)
		if err == nil {
			err = r.Scores.OSM.RenameTeam(ctx, games.OwnerID, in.teamID(), name)
		}
		if err != nil {
			return nil, explain(err)
		}
	}
	teams, err := r.Scores.OSM.Teams(ctx, games.OwnerID)
	i := slices.IndexFunc(teams, func(t scoresync.Team) bool { return t.ID == in.teamID() })
	if i < 0 {
		return nil, explain(cmp.Or(err, scoresync.ErrNoTeam))
	}
	settings, err := r.Settings.Get(ctx, games)
	if in.Body.Color != "" {
		settings, err = r.Settings.Paint(ctx, games, teams[i].ID, in.Body.Color, nil)
	}
	return httpapi.Reply(toTeam(teams[i], settings)), explain(err)
}

func (r Routes) deleteTeam(ctx context.Context, in *TeamPath) (*struct{}, error) {
	err := r.Scores.OSM.DeleteTeam(ctx, ownGames(ctx).OwnerID, in.teamID())
	if err == nil {
		_, err = r.Settings.Paint(ctx, ownGames(ctx), in.teamID(), "", nil)
	}
	if err == nil {
		_, err = r.Settings.SetEmblem(ctx, ownGames(ctx), in.teamID(), "")
	}
	return nil, explain(err)
}

func (r Routes) resetTeams(ctx context.Context, in *Repeatable) (*httpapi.Body[TeamList], error) {
	if err := r.Scores.OSM.ResetTeams(ctx, ownGames(ctx).OwnerID, in.Key); err != nil {
		return nil, explain(err)
	}
	return r.listTeams(ctx, nil)
}
