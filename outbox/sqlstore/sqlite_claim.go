package sqlstore

import (
	"context"
	"database/sql"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

type candidate struct {
	seq      int64
	expiries int
	lead     bool // It is the first of its key in the batch.
}

// span is messages with consecutive numbers, of which only the first may be a lead.
type span struct {
	first, last int64
	lead        bool
}

// spans lets one statement cover many messages: a batch is often a single span.
func spans(candidates []candidate) (all []span) {
	for _, c := range candidates {
		if n := len(all); n > 0 && all[n-1].last+1 == c.seq && !c.lead {
			all[n-1].last++
		} else {
			all = append(all, span{first: c.seq, last: c.seq, lead: c.lead})
		}
	}
	return all
}

// selection is what a claim makes of the ready messages that it meets.
type selection struct {
	batch, parked, blocked []candidate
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
		claim.Lease.Entries, err = t.lease(ctx, req, token, picked.batch, claim.Alone)
		return err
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
	met, taken := 0, map[nullText]bool{}
	err = t.each(ctx, stmtReady, t.topic)(func(rows *sql.Rows) error {
		var (
			next candidate
			key  nullText
		)
		if err := rows.Scan(&next.seq, &next.expiries, &key); err != nil {
			return err
		}
		if key == "" {
			s.batch = append(s.batch, next)
		} else if !taken[key] {
			if taken[key], err = t.takeKey(ctx, req, string(key), next, &s); err != nil {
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
	err := t.each(ctx, query, t.topic, key)(func(rows *sql.Rows) error {
		var (
			c   candidate
			due bool
		)
		if err := rows.Scan(&c.seq, &c.expiries, &due); err != nil {
			return err
		}
		if !due || len(s.batch) == req.Limit {
			return errEnough
		}
		s.batch = append(s.batch, c)
		return nil
	})
	if len(s.batch) == before {
		s.blocked = append(s.blocked, next)
		return false, err
	}
	s.batch[before].lead = true
	return true, err
}

func (t *sqliteTx) lease(ctx context.Context, req outbox.ClaimRequest, token string, batch []candidate, alone bool) ([]outbox.Entry, error) {
	first, last := batch[0].seq, batch[0].seq
	for _, c := range batch {
		first, last = min(first, c.seq), max(last, c.seq)
	}
	if _, err := t.exec(ctx, stmtAddLease, token, t.topic, t.now+micros(req.TTL), alone, req.MaxAttempts, first, last); err != nil {
		return nil, err
	}
	var entry outbox.Entry
	entries, targets := make([]outbox.Entry, 0, len(batch)), contentTargets(&entry)
	for _, s := range spans(batch) {
		if _, err := t.exec(ctx, stmtClaim, s.first, s.last, token, req.Owner, t.now, s.lead); err != nil {
			return nil, err
		}
		err := t.each(ctx, stmtContent, s.first, s.last)(func(rows *sql.Rows) error {
			entry = outbox.Entry{Message: outbox.Message{Topic: t.topic}}
			err := rows.Scan(targets...)
			entries = append(entries, entry)
			return err
		})
		if err != nil {
			return nil, err
		}
	}
	return entries, nil
}
