package leader

import (
	"cmp"
	"context"
	"net/http"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// Scores is a section's patrols.
type Scores struct {
	Section   Section         `json:"section"`
	Patrols   []scores.Patrol `json:"patrols" doc:"In name order."`
	FetchedAt time.Time       `json:"fetchedAt" doc:"When OSM was last read."`
	Stale     bool            `json:"stale" doc:"OSM should have been read again by now, and could not be."`

	Settings     *scores.Settings `json:"settings,omitempty" doc:"Only for a helper, who cannot ask for them."`
	OwnAwards    []OwnAward       `json:"ownAwards,omitempty" doc:"Only for a helper: what has become of their latest 100 awards."`
	NotRefreshed *NotRefreshed    `json:"notRefreshed,omitempty" doc:"Present if a refresh did not read OSM, so that these are the totals of fetchedAt."`
}

// OwnAward is what a helper may know of an award that they made.
type OwnAward struct {
	ID       string           `json:"id"`
	Status   scoresync.Status `json:"status" enum:"pending,applied,auth_revoked,conflict,failed,discarded"`
	Note     string           `json:"note" doc:"Empty if it had none, or once a leader has removed it."`
	Undone   bool             `json:"undone" doc:"Whether the helper or a leader has undone it."`
	Undoable bool             `json:"undoable" doc:"Whether to offer Undo."`
}

func toOwnAward(a scoresync.Award) OwnAward {
	return OwnAward{ID: a.ID, Status: a.Status, Note: a.Note, Undone: a.Undo.ID != "", Undoable: a.CanUndo()}
}

// NotRefreshed says why a refresh did not read OSM.
type NotRefreshed struct {
	Reason  scoresync.Reason `json:"reason" doc:"too_soon, or as an award's reason."`
	Message string           `json:"message" doc:"The same in a leader's words."`
}

func notRefreshed(reason scoresync.Reason) *NotRefreshed {
	if reason == "" {
		return nil
	}
	return &NotRefreshed{Reason: reason, Message: cmp.Or(map[scoresync.Reason]string{
		scoresync.ReasonTooSoon:        "OSM was asked a moment ago. Try again in 10 seconds.",
		scoresync.ReasonAuthRevoked:    "Your login to OSM has ended. Sign in again.",
		scoresync.ReasonRateLimited:    "OSM is limiting requests. Try again later.",
		scoresync.ReasonServiceBlocked: "OSM has blocked this application. Tell whoever runs it.",
	}[reason], "OSM is not answering. Try again shortly.")}
}

func (r Routes) registerScores(api huma.API) {
	errs := httpapi.Errors{
		400: docInvalid,
		403: docForbidden + " `auth_revoked`: there are no scores to fall back on, and the leader must sign in again.",
		409: "`not_in_term`: no term has started for the section.",
		502: "`upstream_error`: OSM failed, and there are no scores to fall back on.",
		503: "`service_blocked`: OSM has blocked the application, and there are no scores to fall back on.",
	}
	huma.Register(api, huma.Operation{
		OperationID: "getScores", Method: http.MethodGet, Path: "/sections/{sectionId}/scores", Tags: []string{"Scores"},
		Summary: "Get a section's scores", Responses: errs.Responses(api),
		Description: "They come from the cache while it is fresh, and while OSM fails.",
	}, r.scores(false))
	huma.Register(api, huma.Operation{
		OperationID: "refreshScores", Method: http.MethodPost, Path: "/sections/{sectionId}/refresh", Tags: []string{"Scores"},
		Summary: "Read a section's term and scores from OSM now", Responses: errs.Responses(api),
		Description: "Within 10 seconds of the section's last refresh, or if OSM cannot be read, the reply comes from the cache and has `notRefreshed`.",
	}, r.scores(true))
}

func (r Routes) scores(refresh bool) func(context.Context, *InSection) (*httpapi.Body[Scores], error) {
	return func(ctx context.Context, in *InSection) (*httpapi.Body[Scores], error) {
		leader := scores.LeaderOf(ctx)
		totals, err := r.Scores.Scores(ctx, patrolcache.Request{UserID: leader.UserID, SectionID: in.SectionID, Refresh: refresh})
		if err != nil {
			return nil, in.explain(ctx, err)
		}
		reply := Scores{
			Section: toSection(leader.Listed(in.SectionID)), Patrols: httpapi.List(totals.Patrols, scores.ToPatrol),
			FetchedAt: totals.FetchedAt.UTC(), Stale: totals.Stale, NotRefreshed: notRefreshed(totals.NotRefreshed),
		}
		if pass := leader.Pass; pass != nil {
			settings, settingsErr := r.Settings.Get(ctx, pass.Scope())
			// A phone's idea of an award's age is rough, so one may seem a little older than its pass.
			own, ownErr := r.Scores.OSM.HelperAwards(ctx, pass.Scope().LedgerSection(), pass.ID, time.UnixMicro(pass.CreatedAt).Add(-24*time.Hour))
			reply.Settings, reply.OwnAwards, err = &settings, httpapi.List(own, toOwnAward), cmp.Or(settingsErr, ownErr)
		}
		return httpapi.Reply(reply), err
	}
}
