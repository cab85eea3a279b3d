package scoresync

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
	"github.com/patrolsync/patrolsync/patrolcache"
)

var (
	errPatrolGone = errors.New("the patrol is not in OSM's reply")
	errUnreadable = errors.New("OSM has no readable total for the patrol")
	errRefused    = errors.New("OSM reported an error and did not apply the write")
	errLost       = errors.New("the write never reached OSM's total")
	errOpenWrite  = errors.New("the patrol has a write that OSM has not confirmed")
)

// response is what becomes of an award after an error.
type response int

const (
	// retry backs off and spends an attempt.
	retry response = iota
	// wait tries again at a known time, and spends none.
	wait
	// postpone backs off during an outage, and spends none.
	postpone
	// hold waits for the leader to sign in.
	hold
	// fail gives up at once.
	fail
)

// classify says what an error means for an award, and what its leader is told.
func classify(err error) (response, Reason) {
	if _, ok := errors.AsType[outageError](err); ok {
		return postpone, ReasonUnavailable
	}
	is := func(target error) bool { return errors.Is(err, target) }
	switch {
	case is(errOpenWrite):
		return wait, ReasonConfirming
	case is(osmclient.ErrRateLimited):
		return wait, ReasonRateLimited
	case is(osmclient.ErrBlocked):
		return wait, ReasonServiceBlocked
	case is(ErrStale), is(errPaced), is(errGathering):
		return wait, ""
	case is(osmclient.ErrRevoked), is(credentials.ErrUndecryptable):
		return hold, ReasonAuthRevoked
	case is(errPatrolGone):
		return fail, ReasonPatrolGone
	case is(errUnreadable):
		return retry, ReasonUnreadable
	case is(patrolcache.ErrNotInTerm):
		return retry, ReasonNoTerm
	case is(patrolcache.ErrNoAccess):
		return fail, ReasonForbidden
	case is(errRefused):
		return fail, ReasonRefused
	case is(osmclient.ErrInvalidClient):
		return retry, ReasonMisconfigured
	case is(errLost):
		return retry, ReasonUnavailable
	}

	failure, ok := errors.AsType[*osmclient.Error](err)
	switch {
	case !ok:
		return retry, ReasonInternal
	case failure.Endpoint == osmclient.EndpointToken:
		// Whatever went wrong with a login, it says nothing about the award.
		return retry, ReasonUnavailable
	case is(osmclient.ErrForbidden):
		return fail, ReasonForbidden
	case is(osmclient.ErrInvalidRequest), is(osmclient.ErrGone):
		return fail, ReasonRefused
	}
	return retry, ReasonUnavailable
}

// personal reports whether err stops one leader's login, so that another's may still work.
func personal(err error) bool {
	if failure, ok := errors.AsType[*osmclient.Error](err); ok && failure.Endpoint == osmclient.EndpointToken {
		return true
	}
	for _, kind := range []error{
		osmclient.ErrRateLimited, osmclient.ErrRevoked, osmclient.ErrTokenDead, osmclient.ErrForbidden,
		credentials.ErrUndecryptable, patrolcache.ErrNoAccess,
	} {
		if errors.Is(err, kind) {
			return true
		}
	}
	return false
}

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
	for _, a := range pick.Where(r.awards, (*Award).free) {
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
	for _, a := range pick.Where(r.awards, (*Award).free) {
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
