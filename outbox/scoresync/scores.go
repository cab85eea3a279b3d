package scoresync

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/patrolcache"
)

// Scores is a section as people should see it.
type Scores struct {
	// Patrols are in name order. Those with no members, and those whose total
	// has never been readable, are left out.
	Patrols []Score
	patrolcache.Freshness
}

// Score is one patrol. Score plus PendingDelta counts each accepted award
// exactly once at every instant: before, during and after its write.
type Score struct {
	PatrolID int64
	Name     string
	// Score is the total in OSM.
	Score int64
	// PendingDelta sums the awards that are owed.
	PendingDelta int64
	// HasPending is true while any award is owed, also when they sum to 0.
	HasPending bool
}

// Scores returns a section's scores, from the cache when it can. Its errors are
// those of patrolcache.Cache.Get.
func (s *Service) Scores(ctx context.Context, req patrolcache.Request) (Scores, error) {
	result, err := s.cfg.Cache.Get(ctx, req, func(ctx context.Context) (map[int64]int64, error) {
		state, err := s.cfg.Ledger.Section(ctx, req.SectionID)
		return state.versions(), err
	})
	if err != nil {
		return Scores{}, err
	}
	if !result.FromCache && result.Changed {
		s.announce(ctx, req.SectionID)
	}
	patrols, err := s.overlay(ctx, req.SectionID, result.Snapshot)
	return Scores{Patrols: patrols, Freshness: result.Freshness}, err
}

// CachedScores is Scores that never calls OSM and does not wait for a cache
// that is down. It returns no patrols if there is no snapshot. The caller must
// have checked the right to the section, as a successful Submit has.
func (s *Service) CachedScores(ctx context.Context, sectionID int64) ([]Score, error) {
	snapshot, ok := s.peek(ctx, sectionID)
	if !ok {
		return nil, nil
	}
	return s.overlay(ctx, sectionID, snapshot)
}

// peekTimeout is how long a submission waits for a cache that may be down.
const peekTimeout = 200 * time.Millisecond

func (s *Service) peek(ctx context.Context, sectionID int64) (patrolcache.Snapshot, bool) {
	ctx, cancel := context.WithTimeout(ctx, peekTimeout)
	defer cancel()
	return s.cfg.Cache.Peek(ctx, sectionID)
}

// overlay corrects a snapshot by the ledger, which must be read after it. A
// snapshot's total is believed only if the patrol's version has not moved since
// before OSM was read; otherwise that read may have raced a write.
func (s *Service) overlay(ctx context.Context, sectionID int64, snapshot patrolcache.Snapshot) ([]Score, error) {
	state, err := s.cfg.Ledger.Section(ctx, sectionID)
	if err != nil {
		return nil, err
	}
	var scores []Score
	for _, p := range snapshot.Patrols {
		score, known := Score{PatrolID: p.ID, Name: p.Name, Score: p.Points}, !p.PointsUnreadable
		if record, ok := state.Patrols[p.ID]; ok && (record.Open != nil || record.Version > p.Version || !known) {
			score.Score, known = record.LastTotal, true
		}
		score.PendingDelta, score.HasPending = state.Owed[p.ID]
		if known && p.Members > 0 {
			scores = append(scores, score)
		}
	}
	return scores, nil
}

func (s SectionState) versions() map[int64]int64 {
	versions := make(map[int64]int64, len(s.Patrols))
	for id, p := range s.Patrols {
		versions[id] = p.Version
	}
	return versions
}
