package manage

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// OneDisplay is the path of a display's routes.
type OneDisplay struct {
	SectionID int64 `path:"sectionId" doc:"The section's id in OSM, or 0 for the leader's game teams." example:"9001"`
}

type displayInput struct {
	OneDisplay
	Body DisplayChange
}

// registerDisplay adds the operations that choose what boards and links get.
func (r Routes) registerDisplay(signedIn huma.API) {
	const path, notTheirs = "/api/admin/sections/{sectionId}/display", "`forbidden`: the section is not the caller's."
	tags := []string{"Scoreboards"}
	huma.Register(signedIn, huma.Operation{
		OperationID: "getDisplay", Method: http.MethodGet, Path: path, Tags: tags,
		Summary: "Get what a section's boards and links show of its scores", Responses: httpapi.Errors{403: notTheirs}.Responses(signedIn),
	}, r.getDisplay)
	huma.Register(signedIn, huma.Operation{
		OperationID: "changeDisplay", Method: http.MethodPatch, Path: path, Tags: tags,
		Summary: "Show tonight's points, hide the scores, or reveal a place",
		Description: "It applies to all of the section's boards and links, while leaders and helpers always see the totals. " +
			"The first step of a reveal reads the scores as a board does, can fail as that does, and fixes them until the reveal is over. " +
			"A step that has been taken changes nothing. A reveal ends 15 minutes after its winner. Times are in OSM_TIMEZONE.",
		Responses: httpapi.Errors{
			400: "`invalid_request`: `field` or the message names the field.", 403: notTheirs,
			409: "`changed`: the scores were shown, or hidden again, before this step of the reveal.",
			502: "`upstream_error`: OSM failed, and there are no scores to reveal.",
			503: "`service_blocked`: OSM has blocked the application, and there are no scores to reveal.",
		}.Responses(signedIn),
	}, r.changeDisplay)
}

func (r Routes) getDisplay(ctx context.Context, in *OneDisplay) (*httpapi.Body[Display], error) {
	leader := scores.LeaderOf(ctx)
	if err := signin.CheckSection(leader.Account, in.SectionID); err != nil {
		return nil, err
	}
	_, d, err := r.Settings.GetWithDisplay(ctx, scores.ScopeOf(leader.UserID, in.SectionID))
	return httpapi.Reply(describeDisplay(d)), err
}

func (r Routes) changeDisplay(ctx context.Context, in *displayInput) (*httpapi.Body[Display], error) {
	leader, change := scores.LeaderOf(ctx), in.Body
	section, theirs := scores.FindSection(leader.Account, in.SectionID)
	if !theirs {
		return nil, signin.Forbidden()
	}
	scope, err := scores.ScopeOf(leader.UserID, in.SectionID), change.check()
	var fixed scores.Hiding
	if err == nil && change.Reveal == 1 {
		// This may wait for OSM, so it comes before the section's row is locked.
		fixed, err = r.Results(ctx, leader.UserID, scope)
	}
	var saved scores.SavedResults
	if err == nil && change.StandingsID != "" {
		saved, err = r.savedResults(ctx, leader.UserID, in.SectionID, change.StandingsID)
	}
	if err != nil {
		return nil, err
	}
	d, err := r.Settings.ChangeDisplay(ctx, scope, func(d *scores.Display) error {
		now := time.Now().In(r.Zone)
		if change.Reveal != 0 {
			return reveal(d, change.Reveal, fixed, now)
		}
		if change.StandingsID != "" {
			readySaved(d, saved, section.Name, now)
		}
		change.apply(d, section.Name, now)
		return nil
	})
	return httpapi.Reply(describeDisplay(d)), err
}
