package sqlitestore

import (
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// Renew implements [outbox.Store].
func (s *Store) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	renewed, err := affected(s.prepared[stmtRenew].ExecContext(ctx, lease.Token, column.Micros(ttl)))
	if err == nil && renewed == 0 {
		return outbox.ErrLeaseLost
	}
	return err
}

// Finish implements [outbox.Store].
func (s *Store) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	if err := driver.CheckOutcomes(lease, outcomes); err != nil {
		return err
	}
	held := false
	err := s.write(ctx, lease.Topic, func(t *writeTx) error {
		var (
			leased seqList
			perKey bool
		)
		held = false
		err := t.each(ctx, stmtDropLease, lease.Token)(func(rows *sql.Rows) error {
			held = true
			return rows.Scan(&leased, &perKey)
		})
		if err != nil || !held {
			return err
		}
		if err := t.record(ctx, lease, outcomes, leased); err != nil {
			return err
		}
		return t.freeKeys(ctx, lease, perKey)
	})
	if err == nil && !held {
		return outbox.ErrLeaseLost
	}
	return err
}

// record writes each outcome that is no ack, and then acks the rest in bulk.
func (t *writeTx) record(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome, leased seqList) error {
	var acked, failed bool
	for i, o := range outcomes {
		if o.Status == outbox.StatusAcked {
			acked = true
			continue
		}
		if failed = failed || o.Error != ""; o.Status != outbox.StatusPending {
			o.Delay = 0
		}
		_, err := t.exec(ctx, stmtRecord, lease.Entries[i].ID, lease.Token, string(o.Status), o.Spent, column.Micros(o.Delay), o.Reason, o.Error, o.Code, t.now)
		if err != nil {
			return err
		}
	}
	ackedAt := column.Timestamp(time.UnixMicro(t.now))
	for _, s := range spans(leased) {
		if _, err := t.exec(ctx, stmtAck, s.first, s.last, lease.Token, t.now, ackedAt); err != nil {
			return err
		}
	}
	_, err := t.exec(ctx, stmtTouchTopic, t.topic, acked, failed, t.now)
	return err
}

// freeKeys lets the keys of a finished lease be claimed again: under PerKey at
// their next turn, and otherwise at once.
func (t *writeTx) freeKeys(ctx context.Context, lease outbox.Lease, perKey bool) error {
	free := stmtUnpark
	if perKey {
		free = stmtAwaitTurn
	}
	for i := range lease.Entries {
		if key := lease.Entries[i].Key; key != "" && (i == 0 || key != lease.Entries[i-1].Key) {
			if _, err := t.exec(ctx, free, t.topic, key); err != nil {
				return err
			}
		}
	}
	return nil
}

// PauseKey implements [outbox.Store].
func (s *Store) PauseKey(ctx context.Context, topic, key string, delay time.Duration) error {
	if err := driver.CheckTopic(topic); err != nil || key == "" {
		return err
	}
	return s.write(ctx, topic, func(t *writeTx) error {
		_, err := t.exec(ctx, stmtPause, topic, key, t.now+column.Micros(delay)+clockTick)
		return err
	})
}

// unpark makes a key compete for a claim again. Its best message is enough,
// since claiming that takes the others along.
func (t *writeTx) unpark(ctx context.Context, key string) error {
	_, err := t.exec(ctx, stmtUnpark, t.topic, key)
	return err
}

// changeKeys runs a statement that returns the key of each row, and counts the
// rows. It then runs each of the other statements once for each key.
func (t *writeTx) changeKeys(ctx context.Context, name statement, args []any, then ...statement) (count int, err error) {
	var keys []string
	err = t.each(ctx, name, args...)(func(rows *sql.Rows) error {
		var key column.Text
		err := rows.Scan(&key)
		if count++; key != "" {
			keys = append(keys, string(key))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		for _, next := range then {
			if _, err := t.exec(ctx, next, t.topic, key); err != nil {
				return 0, err
			}
		}
	}
	return count, nil
}

// changeAndUnpark runs a statement that returns the key of each row, unparks
// those keys, and counts the rows.
func (t *writeTx) changeAndUnpark(ctx context.Context, name statement, args ...any) (int, error) {
	return t.changeKeys(ctx, name, args, stmtUnpark)
}

// expire frees the leases that ended at least age ago, and counts their messages.
func (t *writeTx) expire(ctx context.Context, age time.Duration) (freed int, err error) {
	type lease struct {
		token       string
		alone       bool
		maxAttempts int
		leased      seqList
	}
	var leases []lease
	err = t.each(ctx, stmtDropExpired, t.topic, t.now-column.Micros(age))(func(rows *sql.Rows) error {
		var l lease
		err := rows.Scan(&l.token, &l.alone, &l.maxAttempts, &l.leased)
		leases = append(leases, l)
		return err
	})
	if err != nil {
		return 0, err
	}
	for _, l := range leases {
		for _, s := range spans(l.leased) {
			n, err := t.changeAndUnpark(ctx, stmtFreeExpired, s.first, s.last, l.token, l.alone, l.maxAttempts, driver.ExpiredAlone, t.now)
			if err != nil {
				return 0, err
			}
			freed += n
		}
	}
	return freed, nil
}
