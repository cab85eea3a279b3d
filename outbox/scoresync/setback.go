package scoresync

import (
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// setbacks remembers each section's last failed run in this process.
//
// Every award has its own backoff, yet every run tries all of a section's awards.
// So a retry that falls due just after a run has tried its award takes that run's
// result, and an outage costs calls by its length, not by the number of awards.
type setbacks struct {
	mu        sync.Mutex
	bySection map[int64]setback
}

type setback struct {
	at time.Time
	// errs has the error of each award that is to be retried.
	errs map[string]error
}

func (r *run) rememberSetback() {
	last := setback{at: r.cfg.Now(), errs: map[string]error{}}
	for _, a := range r.awards {
		if err := r.obstacle(a); a.free() {
			if response, _ := classify(err); response == retry {
				last.errs[a.ID] = err
			}
		}
	}
	r.setbacks.mu.Lock()
	defer r.setbacks.mu.Unlock()
	if delete(r.setbacks.bySection, r.sectionID); len(last.errs) > 0 {
		r.setbacks.bySection[r.sectionID] = last
	}
}

// repeatSetback takes the last run's errors for this one's if the batch is all
// retries, which that run tried in the second half of their backoffs.
func (r *run) repeatSetback(batch []outbox.Delivery) bool {
	r.setbacks.mu.Lock()
	last := r.setbacks.bySection[r.sectionID]
	r.setbacks.mu.Unlock()
	errs := map[string]error{}
	for _, d := range batch {
		a := r.delivered[d.ID]
		if a == nil || !a.free() || last.errs[a.ID] == nil || d.Attempt == 1 ||
			r.cfg.Now().Sub(last.at) >= r.cfg.Worker.Backoff(d.Attempt-1)/2 {
			return false
		}
		errs[a.ID] = last.errs[a.ID]
	}
	r.awardErr = errs
	return true
}
