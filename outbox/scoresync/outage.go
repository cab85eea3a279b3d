package scoresync

import (
	"context"
	"slices"
	"time"
)

const (
	// maxOutageWait bounds the time between reads during an outage, so that
	// points flow soon after it ends.
	maxOutageWait = 5 * time.Minute
	// maxOutage is how long an award waits for OSM to be readable before it fails.
	maxOutage = 14 * 24 * time.Hour
	// maxBackoffSteps ends the search of a Backoff that has stopped growing.
	maxBackoffSteps = 64
)

// outageError is a failure that came before OSM was read. It says nothing about
// an award, so it spends none of its attempts.
type outageError struct{ error }

func (e outageError) Unwrap() error { return e.error }

// asOutage marks an error of a login or a read as an outage, unless it has a
// cause that waiting would not mend.
func asOutage(err error) error {
	if response, reason := classify(err); response == retry && reason == ReasonUnavailable {
		return outageError{err}
	}
	return err
}

func (a Award) inOutage() bool { return a.free() && !a.OutageSince.IsZero() }

// recordOutage starts the outage clock of each award that this run could not
// try for want of a read, stops that of the others, and sets the time of the
// next read. The award that has waited least decides that for the whole section.
func (r *run) recordOutage(ctx context.Context) error {
	now, shortest := r.now(), maxOutage
	var changed []Award
	for _, a := range filter(r.awards, (*Award).free) {
		next := *a
		if response, _ := classify(r.obstacle(a)); response != postpone {
			next.OutageSince = time.Time{}
		} else {
			if next.OutageSince.IsZero() {
				next.OutageSince = now
			}
			shortest = min(shortest, now.Sub(next.OutageSince))
		}
		if !next.OutageSince.Equal(a.OutageSince) {
			changed = append(changed, next)
		}
	}
	r.nextRead = r.cfg.Now().Add(r.outageWait(shortest))
	if err := r.store(ctx, Change{Awards: changed}); err != nil {
		return err
	}
	r.adopt(changed)
	return nil
}

// outageWait returns the step of the backoff that follows an outage of the given
// length. No attempts are counted, so it adds up the steps to find its place, and
// takes the nearest since each has jitter.
func (s *Service) outageWait(length time.Duration) (wait time.Duration) {
	for step := 1; step <= maxBackoffSteps; step++ {
		wait = min(s.cfg.Worker.Backoff(step), maxOutageWait)
		if wait == maxOutageWait || length < wait/2 {
			break
		}
		length -= wait
	}
	return max(wait, racePause)
}

// endOutage wakes the worker if awards wait out an outage that a read has just shown to be over.
func (s *Service) endOutage(ctx context.Context, sectionID int64) error {
	owed, err := s.cfg.Ledger.Awards(ctx, Filter{SectionIDs: []int64{sectionID}, Statuses: owedStatuses()})
	if err != nil || !slices.ContainsFunc(owed, Award.inOutage) {
		return err
	}
	var wake Change
	wake.Messages = append(wake.Messages, s.newMessage(sectionID, payload{}))
	return s.store(ctx, wake)
}
