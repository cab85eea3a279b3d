package sqlstore

import (
	"context"
	"database/sql"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// selection is what a claim makes of the ready messages that it meets.
type selection struct {
	batch, parked, blocked []candidate
	// entries are the contents of batch.
	entries []outbox.Entry
}

// offer scans the columns that sqliteOffer lists.
type offer struct {
	candidate
	due     nullInt
	entry   outbox.Entry
	targets []any
}

func (o *offer) scan(rows *sql.Rows, topic string) error {
	if o.targets == nil {
		o.targets = append([]any{&o.seq, (*nullInt)(&o.expiries), &o.due}, contentTargets(&o.entry)...)
	}
	o.entry = outbox.Entry{Message: outbox.Message{Topic: topic}}
	return rows.Scan(o.targets...)
}

func (s *selection) take(o *offer) {
	s.batch, s.entries = append(s.batch, o.candidate), append(s.entries, o.entry)
}

func (s *sqlite) claim(ctx context.Context, req outbox.ClaimRequest, token string) (claim outbox.Claim, again bool, err error) {
	err = s.write(ctx, req.Topic, func(t *sqliteTx) error {
		claim, again = outbox.Claim{}, false
		wait, changed, err := t.catchUp(ctx, req.Ordered)
		if err != nil {
			return err
		}
		picked, err := t.pick(ctx, req)
		if err != nil {
			return err
		}
		picked.batch, claim.Alone = backend.Isolate(picked.batch, req.Idle, func(c candidate) int { return c.expiries })
		if len(picked.batch) == 0 {
			again = !claim.Alone && (changed || len(picked.parked)+len(picked.blocked) > 0)
			claim.NextDue = nextDue(wait)
			return nil
		}
		claim.Lease.Entries = picked.entries[:len(picked.batch)]
		return t.lease(ctx, req, token, picked.batch, claim.Alone)
	})
	return claim, again, err
}

// catchUp frees expired leases and opens the gates whose time has come. Unless
// it changed something, wait is the microseconds until there is more of that to do.
func (t *sqliteTx) catchUp(ctx context.Context, ordered bool) (wait sql.NullInt64, changed bool, err error) {
	var (
		expiry, timer sql.NullInt64
		blocked       bool
	)
	if err := t.stmt(ctx, stmtTimes).QueryRowContext(ctx, t.topic).Scan(&expiry, &timer, &blocked); err != nil {
		return wait, false, err
	}
	if expiry.Valid && expiry.Int64 <= t.now {
		changed = true
		_, err = t.expire(ctx, 0)
	}
	if err == nil && timer.Valid && timer.Int64 <= t.now {
		changed = true
		err = t.promote(ctx)
	}
	if err == nil && blocked && !ordered {
		changed = true
		err = t.unblock(ctx)
	}
	if wait = expiry; !wait.Valid || timer.Valid && timer.Int64 < wait.Int64 {
		wait = timer
	}
	wait.Int64 -= t.now
	return wait, changed, err
}

func (t *sqliteTx) candidates(ctx context.Context, name statement, args ...any) (found []candidate, err error) {
	err = t.each(ctx, name, args...)(func(rows *sql.Rows) error {
		found = append(found, candidate{})
		return rows.Scan(&found[len(found)-1].seq)
	})
	return found, err
}

func (t *sqliteTx) promote(ctx context.Context) error {
	due, err := t.candidates(ctx, stmtDueTimers, t.topic, t.now, chunk)
	if err != nil {
		return err
	}
	for _, s := range spans(due) {
		if _, err := t.updateAndUnpark(ctx, stmtPromote, s.first, s.last, t.now); err != nil {
			return err
		}
	}
	return nil
}

func (t *sqliteTx) unblock(ctx context.Context) error {
	blocked, err := t.candidates(ctx, stmtBlocked, t.topic, chunk)
	if err != nil {
		return err
	}
	return t.setGate(ctx, blocked, "ready")
}

func (t *sqliteTx) setGate(ctx context.Context, messages []candidate, gate string) error {
	for _, s := range spans(messages) {
		if _, err := t.exec(ctx, stmtSetGate, s.first, s.last, gate); err != nil {
			return err
		}
	}
	return nil
}

// pick chooses a batch, and parks about a chunk of the messages that it cannot take.
func (t *sqliteTx) pick(ctx context.Context, req outbox.ClaimRequest) (s selection, err error) {
	var next offer
	met, taken := 0, map[string]bool{}
	s.entries = make([]outbox.Entry, 0, min(req.Limit, usualBatch))
	err = t.each(ctx, stmtReady, t.topic)(func(rows *sql.Rows) error {
		if err := next.scan(rows, t.topic); err != nil {
			return err
		}
		if key := next.entry.Key; key == "" {
			s.take(&next)
		} else if !taken[key] {
			if taken[key], err = t.takeKey(ctx, req, key, next.candidate, &s); err != nil {
				return err
			}
		}
		if met++; len(s.batch) >= req.Limit || req.PerKey && len(s.batch) > 0 || met >= req.Limit+chunk {
			return errEnough
		}
		return nil
	})
	if err == nil {
		err = t.setGate(ctx, s.parked, "parked")
	}
	if err == nil {
		err = t.setGate(ctx, s.blocked, "blocked")
	}
	return s, err
}

// takeKey adds the key's due messages to the batch, or else sets next aside.
func (t *sqliteTx) takeKey(ctx context.Context, req outbox.ClaimRequest, key string, next candidate, s *selection) (bool, error) {
	var busy bool
	if err := t.stmt(ctx, stmtKeyBusy).QueryRowContext(ctx, t.topic, key).Scan(&busy); err != nil || busy {
		s.parked = append(s.parked, next)
		return false, err
	}
	query, before := stmtKeyDue, len(s.batch)
	if req.Ordered {
		query = stmtKeyInOrder
	}
	var o offer
	err := t.each(ctx, query, t.topic, key)(func(rows *sql.Rows) error {
		if err := o.scan(rows, t.topic); err != nil {
			return err
		}
		if o.due != 0 {
			s.take(&o)
		}
		if o.due == 0 || len(s.batch) == req.Limit {
			return errEnough
		}
		return nil
	})
	if len(s.batch) == before {
		s.blocked = append(s.blocked, next)
		return false, err
	}
	s.batch[before].lead = true
	return true, err
}

func (t *sqliteTx) lease(ctx context.Context, req outbox.ClaimRequest, token string, batch []candidate, alone bool) error {
	for _, s := range spans(batch) {
		if _, err := t.exec(ctx, stmtClaim, s.first, s.last, token, req.Owner, t.now, s.lead); err != nil {
			return err
		}
	}
	_, err := t.exec(ctx, stmtAddLease, token, t.topic, t.now+micros(req.TTL), alone, req.MaxAttempts, seqList(batch))
	return err
}
