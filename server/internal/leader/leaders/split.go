package leaders

import (
	"context"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/push/bus"
)

// Split is the Scorekeeper of all sections: Games keeps section 0, and OSM the rest.
type Split struct{ OSM, Games Scorekeeper }

func (s Split) of(sectionID int64) Scorekeeper {
	if sectionID == bus.GameTeams {
		return s.Games
	}
	return s.OSM
}

// Scores implements Scorekeeper.
func (s Split) Scores(ctx context.Context, req patrolcache.Request) (scoresync.Scores, error) {
	return s.of(req.SectionID).Scores(ctx, req)
}

// Submit implements Scorekeeper.
func (s Split) Submit(ctx context.Context, sub scoresync.Submission) (scoresync.Receipt, []scoresync.Score, error) {
	return s.of(sub.SectionID).Submit(ctx, sub)
}

// History implements Scorekeeper.
func (s Split) History(ctx context.Context, req scoresync.HistoryRequest) (scoresync.Page, error) {
	return s.of(req.SectionID).History(ctx, req)
}
