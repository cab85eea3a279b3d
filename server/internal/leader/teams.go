package leader

import (
	"context"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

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

// Repeatable is the header of a request that is harmless to repeat if it has a key.
// The operations describe it in prose: as a parameter it would change the
// signatures of their released functions in package apiclient.
type Repeatable struct {
	Key string `header:"X-Idempotency-Key" maxLength:"255" hidden:"true"`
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
		var description string
		if method == http.MethodPost {
			description = "With the optional header `X-Idempotency-Key`, a repeat changes nothing."
		}
		return huma.Operation{
			OperationID: id, Method: method, Path: "/adhoc/patrols" + path, Tags: []string{"Game teams"},
			Summary: summary, Description: description, DefaultStatus: status, Responses: errs.Responses(api),
		}
	}
	huma.Register(api, op("listTeams", http.MethodGet, "", "List the leader's game teams", http.StatusOK, nil), r.listTeams)
	huma.Register(api, op("createTeam", http.MethodPost, "", "Make a game team, up to 50", http.StatusCreated, httpapi.Errors{400: invalid}), r.createTeam)
	huma.Register(api, op("editTeam", http.MethodPatch, "/{patrolId}", "Rename or recolour a game team", http.StatusOK, httpapi.Errors{400: invalid, 404: missing}), r.editTeam)
	huma.Register(api, op("deleteTeam", http.MethodDelete, "/{patrolId}", "Delete a game team, but not its history", http.StatusNoContent, httpapi.Errors{404: missing}), r.deleteTeam)
	huma.Register(api, op("resetTeams", http.MethodPost, "/reset", "Bring every game team back to 0", http.StatusOK, nil), r.resetTeams)
}

func (r Routes) listTeams(ctx context.Context, _ *struct{}) (*httpapi.Body[TeamList], error) {
	teams, err := r.Scores.Games.Teams(ctx, scores.LeaderOf(ctx).UserID)
	return httpapi.Reply(TeamList{Patrols: teams}), err
}

func (r Routes) createTeam(ctx context.Context, in *createTeamInput) (*httpapi.Body[scores.Team], error) {
	name, err := httpapi.Name("name", in.Body.Name)
	if err != nil {
		return nil, err
	}
	team, err := r.Scores.Games.CreateTeam(ctx, scores.LeaderOf(ctx).UserID, in.Key, scores.NewTeam{Name: name, Color: in.Body.Color})
	return httpapi.Reply(team), explain(err)
}

func (r Routes) editTeam(ctx context.Context, in *editTeamInput) (*httpapi.Body[scores.Team], error) {
	if in.Body.Name != nil {
		name, err := httpapi.Name("name", *in.Body.Name)
		if err != nil {
			return nil, err
		}
		in.Body.Name = &name
	}
	team, err := r.Scores.Games.EditTeam(ctx, scores.LeaderOf(ctx).UserID, in.ID, in.Body)
	return httpapi.Reply(team), explain(err)
}

func (r Routes) deleteTeam(ctx context.Context, in *TeamPath) (*struct{}, error) {
	return nil, explain(r.Scores.Games.DeleteTeam(ctx, scores.LeaderOf(ctx).UserID, in.ID))
}

func (r Routes) resetTeams(ctx context.Context, in *Repeatable) (*httpapi.Body[TeamList], error) {
	if err := r.Scores.Games.ResetTeams(ctx, scores.LeaderOf(ctx).Account, in.Key); err != nil {
		return nil, err
	}
	return r.listTeams(ctx, nil)
}
