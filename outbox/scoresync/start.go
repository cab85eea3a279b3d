package scoresync

import (
	"context"
	"errors"
	"math"
	"slices"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/internal/keyed"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/highwater"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// A database can be put back to an earlier state and leave no trace. It then owes
// awards that OSM already has. This file keeps those from being added again:
//
//  1. Each moment at which that could have happened is recorded as a Start.
//  2. A patrol is unchecked after a start, until OSM has been read.
//  3. If an unchecked patrol's total is not the ledger's, its history has a gap.
//     Each of its awards that is older than the start becomes a conflict.
//
// After a plain restart the totals agree, and nobody is asked anything.

const (
	// clockJump is how far the clock may move, beyond the time that has passed, before that counts as a start.
	clockJump = 30 * time.Second
	// stalled is how long a request must have taken before its client may have sent it again.
	stalled = time.Second
	// startGroup is where the version of the Start is kept among the marks of sections.
	startGroup = math.MinInt64
)

// Start is the latest moment at which the ledger may have gone back in time: a
// service or its database began to run, the clock jumped, or versions were seen to
// fall. Ledgers store it as JSON.
type Start struct {
	// Version counts starts. It is 0 if there has been none.
	Version int64     `json:"version"`
	At      time.Time `json:"at"`
	// Horizon is At, or later if the clock was then behind the ledger's awards. Every
	// award from before the start was first sent before it, and no later award was.
	Horizon time.Time `json:"horizon"`
	// Database is what SectionState.Database was.
	Database string `json:"database,omitempty"`
}

// starts is what a service remembers, to tell when it must record a Start.
type starts struct {
	marks     highwater.Marks
	recording keyed.Mutex[struct{}]
	// own is nil until the service has recorded a start.
	own atomic.Pointer[ownStart]
}

// ownStart has the generation of the marks, the configured clock and the monotonic one, as they were at a start.
type ownStart struct {
	generation       int64
	clock, monotonic time.Time
}

// readSection reads a section's state, and checks it against what this process has seen before.
func (s *Service) readSection(ctx context.Context, sectionID int64) (SectionState, error) {
	patrols, start := s.starts.marks.Before(sectionID), s.starts.marks.Before(startGroup)
	state, err := s.cfg.Ledger.Section(ctx, sectionID)
	if err == nil && (patrols.Read(state.versions()) || start.Read(map[int64]int64{0: state.Start.Version})) {
		s.log.WarnContext(ctx, "the ledger has gone back in time", "event", "ledger_went_back", "section_id", sectionID)
	}
	return state, err
}

// startIsDue reports whether a start must be recorded before anything is done on the strength of state.
func (s *Service) startIsDue(state SectionState) bool {
	own := s.starts.own.Load()
	if own == nil || own.generation != s.starts.marks.Generation() || state.Start.Database != state.Database {
		return true
	}
	// A machine that is resumed from an image has its memory put back too, and only its clock tells.
	return (s.now().Sub(own.clock) - time.Since(own.monotonic)).Abs() > clockJump
}

// startedSection is section for a caller that will act on the state. It records a start first if one is due.
func (s *Service) startedSection(ctx context.Context, sectionID int64) (SectionState, error) {
	state, err := s.section(ctx, sectionID)
	if err != nil || !s.startIsDue(state) {
		return state, err
	}
	unlock, err := s.starts.recording.Lock(ctx, struct{}{})
	if err != nil {
		return state, err
	}
	defer unlock()
	for {
		own := &ownStart{generation: s.starts.marks.Generation(), clock: s.now(), monotonic: time.Now()}
		if state, err = s.section(ctx, sectionID); err != nil || !s.startIsDue(state) {
			return state, err
		}
		if err = s.recordStart(ctx, state); err == nil {
			s.starts.own.Store(own)
		} else if !errors.Is(err, ErrStale) {
			return state, err
		}
	}
}

// recordStart commits the start that follows the one in state.
func (s *Service) recordStart(ctx context.Context, state SectionState) error {
	unsynced, err := s.cfg.Ledger.Awards(ctx, Filter{Statuses: UnsyncedStatuses()})
	if err != nil {
		return err
	}
	newest, err := s.cfg.Ledger.Awards(ctx, Filter{Limit: 1})
	if err != nil {
		return err
	}
	now := s.now()
	start := Start{Version: state.Start.Version + 1, At: now, Horizon: now, Database: state.Database}
	for _, a := range unsynced {
		start.Horizon = latest(start.Horizon, a.firstSent().Add(time.Microsecond))
	}
	for _, a := range newest {
		start.Horizon = latest(start.Horizon, a.CreatedAt.Add(time.Microsecond))
	}
	return s.store(ctx, Change{Start: &start, Database: state.Database})
}

// unchecked reports whether OSM's total for the patrol may hold writes that the ledger has lost.
func (s SectionState) unchecked(p PatrolState) bool { return p.CheckedIn != s.Start.Version }

// inGap reports whether the award may have been sent to OSM in a part of its patrol's history that was lost.
func (s SectionState) inGap(a Award) bool {
	return a.firstSent().Before(s.Patrols[a.PatrolID].GapUntil) && a.firstSent().Before(s.Start.Horizon)
}

// mayHaveTwin reports whether another attempt at a request may have reached OSM in a history that was lost.
// It may if this is a resend, or a first attempt that has stalled. Any other is newer than the start that it meets.
func (s *Service) mayHaveTwin(firstSent time.Time, resent bool) bool {
	return resent || s.now().Sub(firstSent) >= stalled
}

// firstSent returns the time since which OSM may have had the award, for all that the ledger knows.
func (a Award) firstSent() time.Time {
	if a.FirstSentAt.IsZero() {
		return a.CreatedAt
	}
	return a.FirstSentAt
}

// noteGap adds to the change, which takes an unchecked patrol from one total to
// another that the ledger cannot explain, a question about each award that may be
// part of the difference. It reports whether there is any.
func (s *Service) noteGap(ctx context.Context, state SectionState, change *Change, from int64) (asked bool, err error) {
	patrol := change.Patrol
	patrol.GapUntil = state.Start.Horizon
	awards, err := s.oldestFirst(ctx, Filter{
		SectionIDs: []int64{patrol.SectionID}, PatrolID: patrol.PatrolID,
		Statuses: append(UnsyncedStatuses(), StatusDiscarded),
	})
	awards = pick.Where(awards, func(a Award) bool {
		switch {
		case a.bound() || slices.ContainsFunc(change.Awards, func(changed Award) bool { return changed.ID == a.ID }):
			return false
		case a.Status == StatusDiscarded:
			return a.DiscardedIn > patrol.CheckedIn
		}
		return a.firstSent().Before(patrol.GapUntil) && a.needsQuarantine()
	})
	for _, a := range awards {
		if a.Status == StatusDiscarded && a.Undo.ID != "" && !a.Undo.Waiting {
			// The undo took the award to be in no total, and must wait for the answer after all.
			a.Undo.Waiting = true
			change.setUndo(a.ID, a.Undo)
		}
		s.quarantine(&a)
		a.Before, a.Seen = &from, new(patrol.LastTotal)
		change.Awards = append(change.Awards, a)
	}
	return len(awards) > 0, err
}

// discard lets go of an award that the ledger takes to be in no total. If a gap
// in the history makes that doubtful, it makes the award a conflict instead.
func (s *Service) discard(ctx context.Context, a *Award, reason Reason) error {
	state, err := s.startedSection(ctx, a.SectionID)
	if state.inGap(*a) {
		s.quarantine(a)
		return err
	}
	if a.moveTo(StatusDiscarded, reason); a.firstSent().Before(state.Start.Horizon) {
		a.DiscardedIn = state.Start.Version
	}
	return err
}

// askAboutGap makes conflicts of a patrol's free awards that are in a gap. Those are
// resends that were being accepted just as the gap was found.
func (r *run) askAboutGap(ctx context.Context, patrolID int64) error {
	doubtful := pick.Where(r.awards, func(a *Award) bool { return a.PatrolID == patrolID && a.free() && r.ledger.inGap(*a) })
	return r.change(ctx, nil, doubtful, func(awards []Award) {
		for i := range awards {
			r.quarantine(&awards[i])
		}
	})
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
