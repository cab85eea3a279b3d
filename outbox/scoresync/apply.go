package scoresync

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync/internal/pick"
)

const (
	// maxReadAge bounds the time in which an edit in OSM can be overwritten unseen.
	maxReadAge = 10 * time.Second
	// closeTimeout bounds the recording of a write's result, which outlives the run's context.
	closeTimeout = 10 * time.Second
)

// apply writes a patrol's free awards, one sum at a time.
func (r *run) apply(ctx context.Context, patrolID int64) {
	for ctx.Err() == nil && r.totals != nil && r.patrol(patrolID).Open == nil {
		awards := r.nextSum(ctx, patrolID)
		if len(awards) == 0 {
			return
		}
		writer := awards[0].UserID
		// After a dead token Do calls again, which is a new write with its own intent.
		err := r.cfg.Credentials.Do(ctx, writer, func(auth osmclient.Auth) error { return r.write(ctx, auth, awards) })
		switch {
		case err == nil:
		case personal(err):
			r.leaderErr[writer] = err
		default:
			for _, a := range awards {
				r.awardErr[a.ID] = err
			}
			if errors.Is(err, osmclient.ErrUnavailable) {
				r.writeErr = err
			}
		}
	}
}

// nextSum picks the free awards of a patrol that will share one write.
func (r *run) nextSum(ctx context.Context, patrolID int64) []*Award {
	awards := pick.Where(r.awards, func(a *Award) bool {
		return a.PatrolID == patrolID && a.free() && !a.Undo.Waiting && !r.gathers(a) && r.awardErr[a.ID] == nil
	})
	var leaders []int64
	for _, userID := range pick.Distinct(awards, userOf) {
		if !r.paced(userID) && r.ready(ctx, userID, osmclient.EndpointSetPoints) {
			leaders = append(leaders, userID)
			if r.cfg.Coalesce != CoalesceSection {
				break
			}
		}
	}
	return pick.Where(awards, func(a *Award) bool { return slices.Contains(leaders, a.UserID) })
}

// write commits the intent, sends the new total once, and records what is known of the result.
func (r *run) write(ctx context.Context, auth osmclient.Auth, awards []*Award) error {
	patrolID := awards[0].PatrolID
	before, err := r.startingTotal(ctx, awards[0])
	if err != nil {
		return err
	}
	if err := r.askAboutGap(ctx, patrolID); err != nil {
		return err
	}
	if slices.ContainsFunc(awards, func(a *Award) bool { return !a.free() }) {
		return ErrStale // A read in the middle of the run has settled one of them.
	}
	target := before
	for _, a := range awards {
		target += a.Points
	}
	if err := r.askBelowZero(ctx, awards, target < min(before, 0)); err != nil {
		return err
	}
	if target == before {
		return r.closeApplied(ctx, r.patrol(patrolID), awards, before, target)
	}

	// The deadline starts before the commit and SettleAt is reckoned from no
	// earlier than it, so no request can leave near or after SettleAt.
	deadline := r.cfg.Now().Add(r.cfg.Timeout)
	sendCtx, cancel := context.WithTimeout(context.WithoutCancel(ctx), r.cfg.Timeout)
	defer cancel()
	write := Write{ID: r.cfg.NewID(), Target: target, SettleAt: r.ledger.Now.Add(r.cfg.Now().Sub(r.askedAt) + r.cfg.Settle)}
	if err := r.intend(sendCtx, awards, before, write); err != nil {
		return err
	}

	// A process that was paused may get here before the context's timer fires.
	err = &osmclient.Error{Endpoint: osmclient.EndpointSetPoints, Kind: osmclient.ErrUnavailable, Unsent: true, Detail: "its deadline passed before it could be sent"}
	if r.cfg.Now().Before(deadline) {
		_, err = r.cfg.OSM.SetPoints(sendCtx, auth, r.sectionID, patrolID, target)
	}
	return r.record(ctx, awards, before, write, err)
}

// startingTotal returns the total of the first award's patrol, from a recent enough read.
func (r *run) startingTotal(ctx context.Context, first *Award) (int64, error) {
	if err := ctx.Err(); err != nil {
		return 0, err
	}
	if r.readIsOld() {
		if !r.read(ctx) {
			return 0, cmp.Or(r.sectionErr, ErrStale)
		}
		// Every patrol is observed, or a screen could record an edit just as this run comes to write over it.
		if _ = r.observe(ctx); r.awardErr[first.ID] != nil {
			return 0, r.awardErr[first.ID]
		}
	}
	seen, ok := r.totals[first.PatrolID]
	switch {
	case r.patrol(first.PatrolID).Open != nil:
		return 0, errOpenWrite
	case !ok:
		return 0, errPatrolGone
	case seen.PointsUnreadable:
		return 0, errUnreadable
	}
	return seen.Points, nil
}

// intend opens the write and binds the awards to it. It fails if anyone has
// touched the patrol since before OSM was read.
func (r *run) intend(ctx context.Context, awards []*Award, before int64, write Write) error {
	patrol := r.patrol(awards[0].PatrolID)
	err := r.change(ctx, patrol.next(before, &write), awards, func(awards []Award) {
		for i := range awards {
			awards[i].moveTo(StatusPending, "")
			awards[i].WriteID = write.ID
		}
	})
	if err != nil {
		return err
	}
	r.sent[write.ID] = true
	r.writesSinceRead++
	return nil
}

// record closes the write if sendErr proves its result, and otherwise leaves it open.
func (r *run) record(ctx context.Context, awards []*Award, before int64, write Write, sendErr error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
	defer cancel()
	patrol := r.patrol(awards[0].PatrolID)
	switch {
	case sendErr == nil:
		return r.closeApplied(ctx, patrol, awards, before, write.Target)
	case osmclient.NotApplied(sendErr):
		return cmp.Or(r.closeNotApplied(ctx, patrol, awards, sendErr), sendErr)
	}

	r.log.WarnContext(ctx, "OSM did not confirm a write", "event", "write_in_doubt",
		"patrol_id", patrol.PatrolID, "write_id", write.ID, "error", sendErr)
	notify(r.cfg.Observer.Doubted, r.sectionID)
	if errors.Is(sendErr, osmclient.ErrRefused) {
		write.Refused = true
		return cmp.Or(r.change(ctx, patrol.next(before, &write), nil, func([]Award) {}), errOpenWrite)
	}
	return errOpenWrite
}

// closeApplied records that the awards took the patrol from before to after.
func (r *run) closeApplied(ctx context.Context, patrol PatrolState, awards []*Award, before, after int64) error {
	err := r.change(ctx, patrol.next(after, nil), awards, func(awards []Award) { markApplied(awards, &before, r.now()) })
	if err != nil {
		return err
	}
	seen := r.totals[patrol.PatrolID]
	seen.Points = after
	r.totals[patrol.PatrolID] = seen
	return nil
}

// closeNotApplied frees the awards of a write that is not in OSM's total.
func (r *run) closeNotApplied(ctx context.Context, patrol PatrolState, awards []*Award, cause error) error {
	status, reason := StatusPending, Reason("")
	// One leader's lack of rights must not fail the others' awards in a shared write.
	if response, why := classify(cause); response == fail && !personal(cause) {
		status, reason = StatusFailed, why
	}
	return r.change(ctx, patrol.next(patrol.LastTotal, nil), awards, func(awards []Award) {
		for i := range awards {
			awards[i].moveTo(status, reason)
		}
	})
}

// markApplied marks the awards applied, with running totals that start at
// before. That is nil if the totals are not known.
func markApplied(awards []Award, before *int64, now time.Time) {
	for i := range awards {
		a := &awards[i]
		a.moveTo(StatusApplied, "")
		a.AppliedAt = now
		if before != nil {
			a.Before, a.After = before, new(*before+a.Points)
			before = a.After
		}
	}
}
