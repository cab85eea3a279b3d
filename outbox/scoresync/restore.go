package scoresync

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

// Quarantine makes every unsynced award a conflict, drops the snapshots of
// their sections, and returns how many awards it changed. It also records the
// time, so that a submission or undo which was first tried earlier, and which
// the backup lacks, becomes a conflict too.
//
// Call it on a ledger that is known to come from a backup, before Run and Submit.
// Without it, such awards become conflicts only where OSM's total has moved. It
// can be repeated if it is interrupted.
func (s *Service) Quarantine(ctx context.Context) (int, error) {
	s.starts.own.Store(nil)
	if _, err := s.startedSection(ctx, 0); err != nil {
		return 0, err
	}
	unsynced, err := s.oldestFirst(ctx, Filter{Statuses: UnsyncedStatuses()})
	if err != nil {
		return 0, err
	}
	unsynced = pick.Where(unsynced, Award.needsQuarantine)
	for _, sectionID := range pick.Distinct(unsynced, func(a Award) int64 { return a.SectionID }) {
		if err := s.cfg.Cache.Drop(ctx, sectionID); err != nil {
			return 0, err
		}
		if err := s.quarantineOpenWrites(ctx, sectionID); err != nil {
			return 0, err
		}
	}
	// These were not sent as one, so each gets an answer of its own.
	single := pick.Where(unsynced, func(a Award) bool { return !a.bound() })
	for i := range single {
		s.quarantine(&single[i])
	}
	if err := s.commit(ctx, Change{Awards: single, RestoredAt: s.now()}); err != nil {
		return 0, err
	}
	s.carryOutUndos(ctx)
	return len(unsynced), nil
}

// RestoredAt returns when Quarantine last finished, or the zero time if it never has.
func (s *Service) RestoredAt(ctx context.Context) (time.Time, error) {
	state, err := s.cfg.Ledger.Section(ctx, 0) // Every section's state has it, also one that does not exist.
	return state.RestoredAt, err
}

// needsQuarantine reports whether an unsynced award lacks the question that a restore raises.
// A conflict already asks it. A correction does not: it may have been put back since.
func (a Award) needsQuarantine() bool {
	return a.Status != StatusConflict || a.Reason == ReasonWentBack
}

// quarantine makes the award a conflict of its own, since OSM may have got it after the backup was taken.
func (s *Service) quarantine(a *Award) {
	a.moveTo(StatusConflict, ReasonRestored)
	a.WriteID = s.cfg.NewID()
}

func (s *Service) quarantineOpenWrites(ctx context.Context, sectionID int64) error {
	r, err := s.newRun(ctx, sectionID)
	if err != nil {
		return err
	}
	for _, patrolID := range r.patrolIDs() {
		if bound := pick.Where(r.awards, func(a *Award) bool { return a.bound() && a.PatrolID == patrolID }); len(bound) > 0 {
			if err := r.closeConflict(ctx, r.patrol(patrolID), bound, ReasonRestored, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
