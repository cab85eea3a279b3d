package sqlstore

import (
	"context"
	"database/sql"
	"strconv"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

type candidate struct {
	seq      int64
	expiries int
}

// selection is what a claim makes of the ready messages that it meets.
type selection struct {
	batch, leads, parked, blocked []candidate
}

func (s *sqlite) claim(ctx context.Context, req outbox.ClaimRequest, token string) (claim outbox.Claim, again bool, err error) {
	err = s.write(ctx, req.Topic, func(t *sqliteTx) error {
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
		claim.Lease.Entries, err = t.lease(ctx, req, token, picked, claim.Alone)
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
		_, err = t.updateAndUnpark(ctx, stmtPromote, t.topic, t.now, chunk)
	}
	if err == nil && blocked && !ordered {
		changed = true
		_, err = t.exec(ctx, stmtUnblock, t.topic, chunk)
	}
	if wait = expiry; !wait.Valid || timer.Valid && timer.Int64 < wait.Int64 {
		wait = timer
	}
	wait.Int64 -= t.now
	return wait, changed, err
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
	if err == nil && len(s.parked) > 0 {
		_, err = t.exec(ctx, stmtPark, jsonArray(s.parked), "parked")
	}
	if err == nil && len(s.blocked) > 0 {
		_, err = t.exec(ctx, stmtPark, jsonArray(s.blocked), "blocked")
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
	s.leads = append(s.leads, s.batch[before])
	return true, err
}

func (t *sqliteTx) lease(ctx context.Context, req outbox.ClaimRequest, token string, s selection, alone bool) ([]outbox.Entry, error) {
	if _, err := t.exec(ctx, stmtAddLease, token, t.topic, t.now+micros(req.TTL), alone, req.MaxAttempts); err != nil {
		return nil, err
	}
	batch := jsonArray(s.batch)
	if _, err := t.exec(ctx, stmtClaim, batch, jsonArray(s.leads), token, req.Owner, t.now); err != nil {
		return nil, err
	}
	var entry outbox.Entry
	entries, targets := make([]outbox.Entry, 0, len(s.batch)), contentTargets(&entry)
	err := t.each(ctx, stmtContent, batch)(func(rows *sql.Rows) error {
		entry = outbox.Entry{Message: outbox.Message{Topic: t.topic}}
		err := rows.Scan(targets...)
		entries = append(entries, entry)
		return err
	})
	return entries, err
}

func jsonArray(candidates []candidate) string {
	text := []byte{'['}
	for i, c := range candidates {
		if i > 0 {
			text = append(text, ',')
		}
		text = strconv.AppendInt(text, c.seq, 10)
	}
	return string(append(text, ']'))
}
