package board

import (
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/patrolcache"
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

// RegisterDisplay adds, to an API that admits only signed-in leaders, the operations that choose what boards and links get.
func (s *Devices) RegisterDisplay(signedIn huma.API) {
	const path, notTheirs = "/api/admin/sections/{sectionId}/display", "`forbidden`: the section is not the caller's."
	tags := []string{"Scoreboards"}
	huma.Register(signedIn, huma.Operation{
		OperationID: "getDisplay", Method: http.MethodGet, Path: path, Tags: tags,
		Summary: "Get what a section's boards and links show of its scores", Responses: httpapi.Errors{403: notTheirs}.Responses(signedIn),
	}, s.getDisplay)
	huma.Register(signedIn, huma.Operation{
		OperationID: "changeDisplay", Method: http.MethodPatch, Path: path, Tags: tags,
		Summary:     "Show tonight's points, hide the scores, or reveal a place",
		Description: "The first step of a reveal reads the scores as a board does, and can fail as that does.",
		Responses: httpapi.Errors{
			400: "`invalid_request`: `field` or the message names the field.", 403: notTheirs,
			409: "`changed`: the scores were shown, or hidden again, before this step of the reveal.",
			502: "`upstream_error`: OSM failed, and there are no scores to reveal.",
			503: "`service_blocked`: OSM has blocked the application, and there are no scores to reveal.",
		}.Responses(signedIn),
	}, s.changeDisplay)
}

func (s *Devices) getDisplay(ctx context.Context, in *OneDisplay) (*httpapi.Body[Display], error) {
	leader := scores.LeaderOf(ctx)
	if err := signin.CheckSections(leader.Account, in.SectionID); err != nil {
		return nil, err
	}
	_, d, err := s.cfg.Settings.GetWithDisplay(ctx, scores.ScopeOf(leader.UserID, in.SectionID))
	return httpapi.Reply(describeDisplay(d)), err
}

func (s *Devices) changeDisplay(ctx context.Context, in *displayInput) (*httpapi.Body[Display], error) {
	leader, change := scores.LeaderOf(ctx), in.Body
	section, theirs := scores.FindSection(leader.Account, in.SectionID)
	if !theirs {
		return nil, signin.Forbidden()
	}
	scope, err := scores.ScopeOf(leader.UserID, in.SectionID), change.check()
	var fixed scores.Hiding
	if err == nil && change.Reveal == 1 {
		// This may wait for OSM, so it comes before the section's row is locked.
		fixed, err = s.results(ctx, leader.UserID, scope)
	}
	if err != nil {
		return nil, err
	}
	d, err := s.cfg.Settings.ChangeDisplay(ctx, scope, func(d *scores.Display) error {
		now := time.Now().In(s.cfg.Zone)
		if change.Reveal != 0 {
			return reveal(d, change.Reveal, fixed, now)
		}
		change.apply(d, section.Name, now)
		return nil
	})
	return httpapi.Reply(describeDisplay(d)), err
}

// results returns the scores for a reveal that begins now. Each includes the points that are on their way to OSM.
func (s *Devices) results(ctx context.Context, userID int64, scope scores.Scope) (fixed scores.Hiding, err error) {
	_, d, err := s.cfg.Settings.GetWithDisplay(ctx, scope)
	if err != nil {
		return fixed, err
	}
	r, err := s.readShown(ctx, patrolcache.Request{UserID: userID, SectionID: scope.SectionID, Board: true}, d)
	fixed.Tonight = d.Tonight()
	for _, p := range r.Patrols {
		p.Score, p.PendingDelta, p.HasPending = p.Score+p.PendingDelta, 0, false
		fixed.Results = append(fixed.Results, scores.ToPatrol(p))
	}
	return fixed, explain(err)
}
