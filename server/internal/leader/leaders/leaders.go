// Package leaders is the routes under /api/admin. It only translates between
// HTTP and the libraries, which hold the rules.
package leaders

import (
	"context"
	"log/slog"
	"time"

	"github.com/danielgtaylor/huma/v2"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// Scorekeeper keeps the points of sections, and checks the caller's right to
// each. The routes do not know whether a section's teams live in OSM.
type Scorekeeper interface {
	Scores(ctx context.Context, req patrolcache.Request) (scoresync.Scores, error)
	// Submit also returns the scores that are at hand afterwards, if any.
	Submit(ctx context.Context, sub scoresync.Submission) (scoresync.Receipt, []scoresync.Score, error)
	History(ctx context.Context, req scoresync.HistoryRequest) (scoresync.Page, error)
}

// Synced is the Scorekeeper of sections in OSM.
type Synced struct {
	*scoresync.Service
	Logger *slog.Logger
}

// Submit implements Scorekeeper.
func (s Synced) Submit(ctx context.Context, sub scoresync.Submission) (scoresync.Receipt, []scoresync.Score, error) {
	receipt, err := s.Service.Submit(ctx, sub)
	if err != nil {
		return receipt, nil, err
	}
	// The awards are stored, so the reply must say so whatever else fails.
	scores, err := s.CachedScores(ctx, sub.SectionID)
	if err != nil && ctx.Err() == nil {
		s.Logger.WarnContext(ctx, "replying without scores", "component", "leaders", "event", "scores_failed", "section_id", sub.SectionID, "error", err)
	}
	return receipt, scores, nil
}

// Routes is what the operations need. Its zero value can be registered, to describe them.
type Routes struct {
	Scores Scorekeeper
	Sync   *scoresync.Service
	Logins *credentials.Manager
	// Zone is that of the times in messages for people.
	Zone *time.Location
}

// Register adds the operations to an API that admits only signed-in leaders.
func (r Routes) Register(signedIn huma.API) {
	api := huma.NewGroup(signedIn, "/api/admin")
	r.registerSession(api)
	r.registerScores(api)
	r.registerSubmit(api)
	r.registerAwards(api)
	r.registerExport(api)
}

// InSection is the path of a section's routes.
type InSection struct {
	SectionID int64 `path:"sectionId" doc:"The section's id in OSM, or 0 for the leader's game teams." example:"9001"`
}
