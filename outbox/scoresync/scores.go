package scoresync

import (
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// Scores is a section as people should see it.
type Scores struct {
	// Patrols are in name order. Those whose total has never been readable are left out. So are
	// those with no members, unless they were seen with some and still have points.
	Patrols []Score
	patrolcache.Freshness
	// NotRefreshed says why OSM was not read although the request asked for a
	// refresh: ReasonRateLimited, ReasonServiceBlocked, ReasonAuthRevoked,
	// ReasonUnavailable or ReasonTooSoon. Otherwise it is empty.
	NotRefreshed Reason
}

// Score is one patrol. Score plus PendingDelta counts each accepted award
// exactly once at every instant: before, during and after its write.
type Score struct {
	PatrolID int64
	Name     string
	// Score is the total in OSM.
	Score int64
	// PendingDelta sums the awards that are owed, and takes off those being undone.
	PendingDelta int64
	// HasPending is true while any award is owed, also when they sum to 0.
	HasPending bool
}

// Scores returns a section's scores, from the cache when it can. Its errors are
// those of patrolcache.Cache.Get.
//
// What OSM shows can change the ledger: an edit, a write that has landed late and
// the end of a term are noticed here as they are by the worker, and the end of an
// outage wakes the worker.
func (s *Service) Scores(ctx context.Context, req patrolcache.Request) (Scores, error) {
	// Game teams need no login to be read. The cache refuses those of another leader, as it does any unlisted section.
	if isGame(req.SectionID) && req.SectionID == GameSection(req.UserID) {
		return s.gameScores(ctx, req.SectionID)
	}
	result, err := s.cfg.Cache.Get(ctx, req, func(ctx context.Context) (map[int64]int64, error) {
		state, err := s.startedSection(ctx, req.SectionID)
		if err != nil {
			state, err = s.section(ctx, req.SectionID) // Scores are shown even while a start cannot be stored.
		}
		return state.versions(), err
	})
	if err != nil {
		return Scores{}, err
	}
	if !result.FromCache && result.Changed {
		s.announce(ctx, req.SectionID)
	}
	state, err := s.section(ctx, req.SectionID)
	if err == nil && s.learnFrom(ctx, req.SectionID, result, state) {
		state, err = s.section(ctx, req.SectionID)
	}
	if err != nil {
		return Scores{}, err
	}
	scores := Scores{Patrols: state.overlay(result.Snapshot), Freshness: result.Freshness}
	if req.Refresh && result.FromCache {
		scores.NotRefreshed = s.whyNotRead(ctx, req.UserID, result.Stale)
	}
	return scores, nil
}

// learnFrom acts on what a snapshot shows, and reports whether state is now out
// of date. A failure is only logged: the scores are right without it, and the
// next reader tries again.
func (s *Service) learnFrom(ctx context.Context, sectionID int64, result patrolcache.Result, state SectionState) (outdated bool) {
	if s.startIsDue(state) {
		return false // The sweep records it, or else the next read of OSM does.
	}
	reading := patrolcache.Reading{RepliedAt: result.FetchedAt, Terms: result.Terms}
	for _, p := range result.Snapshot.Patrols {
		reading.Patrols = append(reading.Patrols, p.Patrol)
	}
	termErr := s.followTerm(ctx, &state, reading)
	// The versions of a snapshot from before a start or a restore may belong to a history that was lost.
	current := !result.FetchedAt.Before(latest(state.Start.At, state.RestoredAt))
	errs, settled := []error{termErr}, false
	for _, p := range result.Snapshot.Patrols {
		// The totals of a term that has ended must be saved before any is replaced.
		if state.patrol(p.ID).Version == p.Version && termErr == nil && current {
			change, err := s.reconcile(ctx, state, sighting{Patrol: p.Patrol, readAt: result.FetchedAt})
			outdated, errs = outdated || err != nil || change.Patrol != nil, append(errs, err)
			settled = settled || err != nil || len(change.Awards) > 0
		}
	}
	errs = pick.Where(errs, func(err error) bool { return !errors.Is(err, ErrStale) })
	if settled {
		s.carryOutUndos(ctx, sectionID)
	}
	if !result.FromCache && len(state.Owed) > 0 {
		errs = append(errs, s.endOutage(ctx, sectionID))
	}
	if err := errors.Join(errs...); err != nil && ctx.Err() == nil {
		s.log.WarnContext(ctx, "could not record what OSM showed", "event", "record_failed", "section_id", sectionID, "error", err)
	}
	return outdated
}

// whyNotRead explains a refresh that was answered from the cache.
func (s *Service) whyNotRead(ctx context.Context, userID int64, stale bool) Reason {
	if absent, _ := s.cfg.Credentials.NeedsSignIn(ctx, userID); absent {
		return ReasonAuthRevoked
	}
	if response, reason := classify(s.cfg.OSM.Check(ctx, userID, osmclient.EndpointPatrols)); response == wait {
		return reason
	}
	if stale {
		return ReasonUnavailable
	}
	return ReasonTooSoon
}

// CachedScores is Scores that never calls OSM and does not wait for a cache
// that is down. It returns no patrols if there is no snapshot. The caller must
// have checked the right to the section, as a successful Submit has.
func (s *Service) CachedScores(ctx context.Context, sectionID int64) ([]Score, error) {
	if isGame(sectionID) {
		scores, err := s.gameScores(ctx, sectionID)
		return scores.Patrols, err
	}
	snapshot, ok := s.peek(ctx, sectionID)
	if !ok {
		return nil, nil
	}
	state, err := s.section(ctx, sectionID)
	if err != nil {
		return nil, err
	}
	return state.overlay(snapshot), nil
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
// before OSM was read; otherwise that read may have raced a write. Nor is the
// total of a late write believed until the ledger has accounted for its awards,
// nor one that may hold owed awards because the ledger has gone back in time.
func (s SectionState) overlay(snapshot patrolcache.Snapshot) []Score {
	var scores []Score
	for _, p := range snapshot.Patrols {
		score, known := Score{PatrolID: p.ID, Name: p.Name, Score: p.Points}, !p.PointsUnreadable
		record, recorded := s.Patrols[p.ID]
		score.PendingDelta, score.HasPending = s.Owed[p.ID]
		_, late := record.landed(p.Points)
		// Quarantine leaves nothing owed that OSM may have.
		mayHoldOwed := score.HasPending && s.unchecked(record) && !record.RebasedAt.Before(s.RestoredAt)
		if recorded && (record.Open != nil || record.Version > p.Version || late || !known || mayHoldOwed) {
			score.Score, known = record.LastTotal, true
		}
		if known && s.lists(p.Patrol, score.Score) {
			scores = append(scores, score)
		}
	}
	return scores
}

// lists reports whether people are shown a patrol. One that loses its members stays until its
// points have gone too, so that they do not vanish. One that was always empty is never shown.
func (s SectionState) lists(p osmclient.Patrol, total int64) bool {
	_, listed := s.Term.Names[p.ID]
	_, owed := s.Owed[p.ID]
	return p.Members > 0 || listed && (total != 0 || owed)
}

func (s SectionState) versions() map[int64]int64 {
	versions := make(map[int64]int64, len(s.Patrols))
	for id, p := range s.Patrols {
		versions[id] = p.Version
	}
	return versions
}
