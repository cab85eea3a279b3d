package scoresync

import (
	"errors"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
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
	case is(ErrStale):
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
