package leader

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Resolution is a leader's answer about a conflict or a failure.
type Resolution struct {
	Action  scoresync.Action `json:"action" enum:"counted,retry,discard" doc:"counted or retry for a conflict; retry or discard for a failure."`
	WriteID string           `json:"writeId,omitempty" doc:"The conflict's writeId. Leave it out for a failure."`
	Reason  scoresync.Reason `json:"reason,omitempty" doc:"The reason of the failure that is answered. The answer is stale if it has changed. To retry below_zero, this is required."`
}

// Retried is the result of trying a section's failed awards again.
type Retried struct {
	Count int `json:"count" doc:"How many awards are on their way again."`
}

type resolveInput struct {
	OneAward
	Body Resolution
}

func (r Routes) registerResolve(api huma.API) {
	huma.Register(api, huma.Operation{
		OperationID: "resolveAward", Method: http.MethodPost, Path: "/awards/{awardId}/resolve", Tags: []string{"History"},
		Summary:     "Settle a conflict or a failure",
		Description: "An answer about a conflict covers all the awards of its write. The same answer twice counts once.",
		Responses: httpapi.Errors{
			400: docInvalid, 403: docForbidden, 404: docNoAward, 413: docTooLarge,
			409: "`already_resolved`: the answer is stale, or opposes another.",
		}.Responses(api),
	}, r.resolve)
	huma.Register(api, huma.Operation{
		OperationID: "retryFailedAwards", Method: http.MethodPost, Path: "/sections/{sectionId}/retry-failed", Tags: []string{"History"},
		Summary:     "Try all of a section's failed awards again",
		Description: "It leaves those with the reason `below_zero`, which each need an answer of their own.",
		Responses:   httpapi.Errors{400: docInvalid, 403: docForbidden}.Responses(api),
	}, inScope(r.retryFailed))
}

func (r Routes) resolve(ctx context.Context, in *resolveInput) (*httpapi.Body[Award], error) {
	if err := r.checkAward(ctx, in.OneAward); err != nil {
		return nil, err
	}
	award, err := r.Scores.OSM.Resolve(ctx, in.AwardID, scoresync.Resolution{
		Action: in.Body.Action, WriteID: in.Body.WriteID, Reason: in.Body.Reason, UserID: scores.LeaderOf(ctx).UserID,
	})
	if errors.Is(err, scoresync.ErrAlreadyResolved) {
		return nil, httpapi.Errorf(http.StatusConflict, "already_resolved", "%s", whoAnswered(award))
	}
	if err != nil {
		return nil, explain(err)
	}
	return httpapi.Reply(toAward(award)), nil
}

// whoAnswered tells a leader why their answer about an award came too late.
func whoAnswered(a scoresync.Award) string {
	chose := map[scoresync.Action]string{
		scoresync.ActionCounted: "to leave OSM's total as it is",
		scoresync.ActionRetry:   "to send the points to OSM",
		scoresync.ActionDiscard: "not to send the points",
	}[a.Resolution.Action]
	// An award that needs an answer again has moved on since the last one.
	if chose == "" || a.Status == scoresync.StatusConflict || a.Status == scoresync.StatusFailed {
		return "The award has changed since you saw it. Look at it again."
	}
	return fmt.Sprintf("%s answered first, and chose %s.", cmp.Or(a.Resolution.UserName, "Another leader"), chose)
}

func (r Routes) retryFailed(ctx context.Context, in *InSection, _ scores.Scope) (*httpapi.Body[Retried], error) {
	if in.SectionID == scores.GameTeams {
		return httpapi.Reply(Retried{}), nil // Their awards cannot fail.
	}
	count, err := r.Scores.OSM.RetryFailed(ctx, scores.LeaderOf(ctx).UserID, in.SectionID)
	return httpapi.Reply(Retried{Count: count}), err
}
