package scores

import (
	"context"
	"log/slog"
	"strconv"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// Keeper is the library's service as the API sees it, in which a leader's game teams are their section 0.
type Keeper struct {
	OSM    *scoresync.Service
	Logger *slog.Logger
}

// Scores returns a section's totals.
func (k Keeper) Scores(ctx context.Context, req patrolcache.Request) (scoresync.Scores, error) {
	req.SectionID = ScopeOf(req.UserID, req.SectionID).LedgerSection()
	return k.OSM.Scores(ctx, req)
}

// History returns a page of a section's awards.
func (k Keeper) History(ctx context.Context, req scoresync.HistoryRequest) (scoresync.Page, error) {
	req.SectionID = ScopeOf(req.UserID, req.SectionID).LedgerSection()
	return k.OSM.History(ctx, req)
}

// Submit stores a submission. It also returns the section's totals afterwards,
// if they can be had without a call to OSM.
func (k Keeper) Submit(ctx context.Context, sub scoresync.Submission) (scoresync.Receipt, []scoresync.Score, error) {
	sub.SectionID = ScopeOf(sub.UserID, sub.SectionID).LedgerSection()
	receipt, err := k.OSM.Submit(ctx, sub)
	if err != nil {
		return receipt, nil, err
	}
	return receipt, k.cachedTotals(ctx, sub.SectionID), nil
}

// Undo takes an award back, and returns what Submit does.
func (k Keeper) Undo(ctx context.Context, req scoresync.UndoRequest) (scoresync.Receipt, []scoresync.Score, error) {
	receipt, err := k.OSM.Undo(ctx, req)
	if err != nil {
		return receipt, nil, err
	}
	return receipt, k.cachedTotals(ctx, receipt.Undone.SectionID), nil
}

// cachedTotals only logs a failure: the request has been stored by now, and its reply must say so.
func (k Keeper) cachedTotals(ctx context.Context, sectionID int64) []scoresync.Score {
	totals, err := k.OSM.CachedScores(ctx, sectionID)
	if err != nil && ctx.Err() == nil {
		k.Logger.WarnContext(ctx, "replying without scores", "component", "leaders", "event", "scores_failed", "section_id", sectionID, "error", err)
	}
	return totals
}

// Patrol is one patrol's points.
type Patrol struct {
	ID           string `json:"id" example:"501"`
	Name         string `json:"name" example:"Eagles"`
	Score        int64  `json:"score" doc:"The total in OSM. Show score + pendingDelta, which counts each accepted award once." example:"32"`
	PendingDelta int64  `json:"pendingDelta" doc:"The sum of the awards on their way to OSM." example:"5"`
	HasPending   bool   `json:"hasPending" doc:"Whether any award is on its way, also when they sum to 0."`
}

// ToPatrol returns a score as leaders and boards get it.
func ToPatrol(s scoresync.Score) Patrol {
	return Patrol{ID: strconv.FormatInt(s.PatrolID, 10), Name: s.Name, Score: s.Score, PendingDelta: s.PendingDelta, HasPending: s.HasPending}
}
