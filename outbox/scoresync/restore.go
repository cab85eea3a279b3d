package scoresync

import "context"

// Quarantine makes every unsynced award a conflict, drops the snapshots of
// their sections, and returns how many awards it changed.
//
// Call it on a ledger restored from a backup, before Run and Submit: what the
// backup holds as owed or failed may have been applied since. It can be
// repeated if it is interrupted.
func (s *Service) Quarantine(ctx context.Context) (int, error) {
	unsynced, err := s.oldestFirst(ctx, Filter{Statuses: append(owedStatuses(), StatusFailed)})
	if err != nil {
		return 0, err
	}
	for _, sectionID := range distinct(unsynced, func(a Award) int64 { return a.SectionID }) {
		if err := s.cfg.Cache.Drop(ctx, sectionID); err != nil {
			return 0, err
		}
		if err := s.quarantineOpenWrites(ctx, sectionID); err != nil {
			return 0, err
		}
	}
	// These were not sent as one, so each gets an answer of its own.
	single := filter(unsynced, func(a Award) bool { return !a.bound() })
	for i := range single {
		single[i].moveTo(StatusConflict, ReasonRestored)
		single[i].WriteID = s.cfg.NewID()
	}
	if err := s.commit(ctx, Change{Awards: single}); err != nil {
		return 0, err
	}
	return len(unsynced), nil
}

func (s *Service) quarantineOpenWrites(ctx context.Context, sectionID int64) error {
	r, err := s.newRun(ctx, sectionID)
	if err != nil {
		return err
	}
	for _, patrolID := range r.patrolIDs() {
		if bound := filter(r.awards, func(a *Award) bool { return a.bound() && a.PatrolID == patrolID }); len(bound) > 0 {
			if err := r.closeConflict(ctx, bound, ReasonRestored, nil); err != nil {
				return err
			}
		}
	}
	return nil
}
