package scoresync

import (
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// lastFailures remembers each section's last failed run in this process.
//
// Every award has its own backoff, yet every run tries all of a section's awards.
// So a retry that falls due just after a run has tried its award takes that run's
// result, and a fault costs calls by its length, not by the number of awards.
type lastFailures struct {
	mu        sync.Mutex
	bySection map[int64]failedRun
}

type failedRun struct {
	at time.Time
	// errs has, by id, the error of each award that is to be tried again.
	errs map[string]error
	// nextRead is when to try OSM again, if the run met an outage.
	nextRead time.Time
}

// rememberFailure keeps the run's errors for reuseFailure, or forgets the section if there were none.
func (r *run) rememberFailure() {
	last := failedRun{at: r.cfg.Now(), errs: map[string]error{}, nextRead: r.nextRead}
	for _, a := range filter(r.awards, (*Award).free) {
		err := r.obstacle(a)
		if response, _ := classify(err); response == retry || response == postpone {
			last.errs[a.ID] = err
		}
	}
	r.failures.mu.Lock()
	defer r.failures.mu.Unlock()
	if delete(r.failures.bySection, r.sectionID); len(last.errs) > 0 {
		r.failures.bySection[r.sectionID] = last
	}
}

// reuseFailure takes the last run's errors for this one's, and reports that it
// did, if that run tried every award of the batch recently enough.
func (r *run) reuseFailure(batch []outbox.Delivery) bool {
	r.failures.mu.Lock()
	last := r.failures.bySection[r.sectionID]
	r.failures.mu.Unlock()
	for _, d := range batch {
		a := r.delivered[d.ID]
		if a == nil || !a.free() || last.errs[a.ID] == nil || !r.stillCurrent(last, a, d.Attempt) {
			return false
		}
	}
	for _, d := range batch {
		a := r.delivered[d.ID]
		r.awardErr[a.ID] = last.errs[a.ID]
	}
	r.nextRead = last.nextRead
	return true
}

// stillCurrent reports whether the failed run can stand for a new try of the
// award. An outage stands until the next read is due. Any other failure stands
// if it came in the second half of the award's backoff.
func (r *run) stillCurrent(last failedRun, a *Award, attempt int) bool {
	if response, _ := classify(last.errs[a.ID]); response == postpone {
		return !a.OutageSince.IsZero() && r.cfg.Now().Before(last.nextRead)
	}
	return attempt > 1 && r.cfg.Now().Sub(last.at) < r.cfg.Worker.Backoff(attempt-1)/2
}
