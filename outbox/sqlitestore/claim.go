package sqlitestore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// defaultPatience is how long a claim sets aside messages that it cannot take before
// it also looks at the newest. A great backlog behind dead messages takes many
// seconds to set aside, and new messages of other keys should not wait for that.
const defaultPatience = 200 * time.Millisecond

// Claim implements [outbox.Store].
//
// The logic is in Go rather than SQL. With one writer at a time and no network,
// many small statements in a transaction cost little and cannot race.
func (s *Store) Claim(ctx context.Context, req outbox.ClaimRequest) (claim outbox.Claim, err error) {
	if err := driver.CheckClaim(req); err != nil {
		return claim, err
	}
	began := time.Now()
	for next, sawNewest := lookAtOldest, began; ; {
		again := false
		err := s.write(ctx, req.Topic, func(t *writeTx) (err error) {
			claim, again, err = t.claim(ctx, req, next)
			return err
		})
		if err != nil {
			return outbox.Claim{}, fmt.Errorf("claim from %s: %w", req.Topic, err)
		}
		if len(claim.Lease.Entries) > 0 || !again && next != lookAtNewest {
			return claim, nil
		}
		if driver.ShortOfTime(ctx, began) {
			return outbox.Claim{More: true}, nil
		}
		if next == lookAtNewest {
			next, sawNewest = lookAgain, time.Now()
		} else if next = lookAgain; time.Since(sawNewest) >= s.patience {
			next = lookAtNewest
		}
	}
}

// look is how one transaction of a claim searches.
type look int

const (
	lookAtOldest look = iota
	// lookAgain follows a look that found nothing to take, and so expects more of the same.
	lookAgain
	lookAtNewest
)

// claim reports again if it claimed nothing but has more to look through.
func (t *writeTx) claim(ctx context.Context, req outbox.ClaimRequest, how look) (claim outbox.Claim, again bool, err error) {
	among := stmtReady
	if how == lookAtNewest {
		among = stmtNewest
	} else if how == lookAgain && req.Ordered {
		// One statement finds stuck messages several times faster than the picker does.
		stuck, err := t.candidates(ctx, stmtStuck, t.topic, chunk)
		if err = errors.Join(err, t.setGate(ctx, stuck, gateBlocked)); err != nil || len(stuck) == chunk {
			return claim, true, err
		}
	}
	wait, changed, err := t.catchUp(ctx, req)
	if err != nil {
		return claim, false, err
	}
	p := newPicker(t, req)
	if err := p.pick(ctx, among); err != nil {
		return claim, false, err
	}
	batch, alone := driver.Isolate(p.batch, req, func(c candidate) int { return c.expiries })
	if len(batch) == 0 {
		return outbox.Claim{Alone: alone, NextDue: wait}, !alone && (changed || p.changed), nil
	}
	claim = outbox.Claim{Alone: alone, Lease: outbox.Lease{Topic: req.Topic, Token: rand.Text(), Entries: p.entries[:len(batch)]}}
	return claim, false, t.lease(ctx, req, claim, batch)
}

// catchUp does what the passing of time calls for, and undoes what claims with
// other settings left behind. Unless it changed something, wait is the time
// until there is more to do, or 0 if there will be none.
func (t *writeTx) catchUp(ctx context.Context, req outbox.ClaimRequest) (wait time.Duration, changed bool, err error) {
	var (
		expiry, timer, pause sql.NullInt64
		anyBlocked, anyTurns bool
	)
	if err := t.row(ctx, stmtTimes, t.topic).Scan(&expiry, &timer, &pause, &anyBlocked, &anyTurns); err != nil {
		return 0, false, err
	}
	passed := func(at sql.NullInt64) bool {
		if left := column.FromMicros(at.Int64 - t.now); left > 0 && (wait == 0 || left < wait) {
			wait = left
		}
		return at.Valid && at.Int64 <= t.now
	}
	for _, step := range []struct {
		needed bool
		run    func() (int, error)
	}{
		{passed(expiry), func() (int, error) { return t.expire(ctx, 0) }},
		{passed(timer), func() (int, error) { return 0, t.promote(ctx) }},
		{passed(pause), func() (int, error) { return t.changeAndUnpark(ctx, stmtEndPauses, t.topic, t.now, chunk) }},
		{anyBlocked && !req.Ordered, func() (int, error) { return 0, t.unblock(ctx) }},
		{anyTurns && !req.PerKey, func() (int, error) { return t.changeAndUnpark(ctx, stmtEndTurns, t.topic, chunk) }},
	} {
		if step.needed {
			changed = true
			if _, err := step.run(); err != nil {
				return 0, false, err
			}
		}
	}
	return wait, changed, nil
}

// promote opens the gates of a chunk of the messages whose time has come.
func (t *writeTx) promote(ctx context.Context) error {
	due, err := t.candidates(ctx, stmtDueTimers, t.topic, t.now, chunk)
	if err != nil {
		return err
	}
	for _, s := range spans(due) {
		if _, err := t.changeAndUnpark(ctx, stmtPromote, s.first, s.last, t.now); err != nil {
			return err
		}
	}
	return nil
}

// unblock readies a chunk of the messages that were kept back for the sake of order.
func (t *writeTx) unblock(ctx context.Context) error {
	found, err := t.candidates(ctx, stmtBlocked, t.topic, chunk)
	if err != nil {
		return err
	}
	return t.setGate(ctx, found, gateReady)
}

func (t *writeTx) candidates(ctx context.Context, name statement, args ...any) (found []candidate, err error) {
	err = t.each(ctx, name, args...)(func(rows *sql.Rows) error {
		found = append(found, candidate{})
		return rows.Scan(&found[len(found)-1].seq)
	})
	return found, err
}

func (t *writeTx) setGate(ctx context.Context, messages []candidate, gate string) error {
	for _, s := range spans(messages) {
		if _, err := t.exec(ctx, stmtSetGate, s.first, s.last, gate); err != nil {
			return err
		}
	}
	return nil
}

func (t *writeTx) lease(ctx context.Context, req outbox.ClaimRequest, claim outbox.Claim, batch []candidate) error {
	token := claim.Lease.Token
	for _, s := range spans(batch) {
		if _, err := t.exec(ctx, stmtClaim, s.first, s.last, token, req.Owner, t.now, s.lead); err != nil {
			return err
		}
	}
	if key := claim.Lease.Entries[0].Key; req.PerKey && key != "" {
		if _, err := t.exec(ctx, stmtEndTurn, t.topic, key); err != nil {
			return err
		}
	}
	_, err := t.exec(ctx, stmtAddLease, token, t.topic, t.now+column.Micros(req.TTL), claim.Alone && len(batch) == 1, req.MaxAttempts, seqList(batch), req.PerKey)
	return err
}
