package scoresync

import (
	"cmp"
	"context"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

const (
	// undecidedAfter is how long a write may stay open past its SettleAt.
	undecidedAfter = 24 * time.Hour
	// firstCheck and lastCheck bound the pause between checks of an open write.
	firstCheck, lastCheck = time.Second, time.Minute
)

// decide closes a patrol's open write if what OSM showed is proof of its result.
// Before SettleAt only the target is proof, since the request may yet land.
// Any other verdict is a judgement, so the write goes on the patrol's watchlist.
func (r *run) decide(ctx context.Context, patrolID int64, read bool) error {
	patrol := r.patrol(patrolID)
	if patrol.Open == nil {
		return nil
	}
	write, before := *patrol.Open, patrol.LastTotal
	awards := filter(r.awards, func(a *Award) bool { return a.bound() && a.WriteID == write.ID })
	if len(awards) == 0 {
		return nil // Another worker opened it after this run began.
	}
	seen, listed := r.totals[patrolID]
	known := listed && !seen.PointsUnreadable
	// The ledger's clock was read before OSM was, so this is when the read began at the earliest.
	overdue := r.ledger.Now.Sub(write.SettleAt)
	_, earlierWrite := patrol.Watchlist.find(seen.Points)
	watching := patrol.watching(awards, r.now(), false)

	switch {
	case known && seen.Points == write.Target && earlierWrite:
		// Either write may be the one that landed, and the other may yet.
		return r.closeApplied(ctx, watching, awards, before, write.Target)
	case known && seen.Points == write.Target:
		return r.closeApplied(ctx, patrol, awards, before, write.Target)
	case read && !listed:
		return r.closeConflict(ctx, watching, awards, ReasonPatrolGone, nil)
	case overdue < 0:
		return nil
	case known && (seen.Points == before || earlierWrite):
		// If an earlier write has landed, it has replaced whatever this one did.
		cause := errLost
		if write.Refused {
			cause = errRefused
		}
		for _, a := range awards {
			r.awardErr[a.ID] = cause
		}
		return r.closeNotApplied(ctx, watching, awards, cause)
	case known:
		return r.closeConflict(ctx, patrol.watching(awards, r.now(), true), awards, ReasonEdited, &seen.Points)
	case overdue >= undecidedAfter:
		return r.closeConflict(ctx, watching, awards, ReasonUndecided, nil)
	}
	return nil
}

// closeConflict hands the open write to the leaders, and frees the patrol.
func (r *run) closeConflict(ctx context.Context, patrol PatrolState, awards []*Award, reason Reason, seen *int64) error {
	write, before := *patrol.Open, patrol.LastTotal
	change := Change{Patrol: patrol.next(*cmp.Or(seen, &before), nil)}
	if seen != nil {
		// The row takes the write's id, by which markCounted finds it.
		r.addSeen(&change, write.ID, patrol, r.sighting(patrol.PatrolID))
	}
	return r.changeWith(ctx, change, awards, func(awards []Award) {
		for i := range awards {
			a := &awards[i]
			a.moveTo(StatusConflict, reason)
			a.WriteID, a.Before, a.Target, a.Seen = write.ID, &before, &write.Target, seen
		}
	})
}

// nextCheck returns how long to leave the patrol's open write: a moment after
// sending it, then until it has settled, then ever longer while OSM cannot be read.
func (r *run) nextCheck(patrolID int64) time.Duration {
	soon := min(firstCheck, r.cfg.Settle/4+1)
	write := r.patrol(patrolID).Open
	if write == nil || r.sent[write.ID] {
		return soon
	}
	next := write.SettleAt
	if overdue := r.ledger.Now.Sub(write.SettleAt); overdue >= 0 {
		// The time is rounded up to a multiple of the step, so that awards which
		// began to wait at different times fall due together and share one read.
		steps, step := outbox.Exponential{Initial: soon, Cap: lastCheck, Rand: noJitter}, soon
		for n := 2; step < min(overdue, lastCheck); n++ {
			step = steps.Delay(n)
		}
		next = r.ledger.Now.Truncate(step).Add(step)
	}
	return max(0, next.Sub(r.ledger.Now)-r.cfg.Now().Sub(r.notedAt))
}
