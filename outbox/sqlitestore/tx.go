package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
	"slices"
	"strings"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// EachTx is [outbox.Each] for a handler that writes to the store's database. It gives f a transaction for
// each message, which has the write lock. If f returns nil, its writes, what it has enqueued in tx and the ack
// commit together, provided that the worker still has its lease. Otherwise all roll back. So f may
// run again, but its writes commit exactly once. It must not commit or roll back by itself, and
// must write only through tx, since any other writer waits for it.
func (s *Store) EachTx(f func(ctx context.Context, tx *sql.Tx, d outbox.Delivery) error) outbox.Handler {
	return driver.EachTx(s.ackIn, f)
}

// BatchTx is [Store.EachTx] with one transaction for a batch. If f names failures in
// [outbox.Results], the transaction rolls back, and f is called again without those messages. Any other error fails them all.
func (s *Store) BatchTx(f func(ctx context.Context, tx *sql.Tx, batch []outbox.Delivery) error) outbox.Handler {
	return driver.BatchTx(s.ackIn, f)
}

const (
	ackList = "'[' || substr(acked, 2) || ']'"
	ofLease = " WHERE subscription = (SELECT id FROM outbox_subscriptions WHERE topic = ?1 AND name = ?2) AND id = ?3"

	ackedOf statement = "SELECT " + ackList + " FROM outbox_leases" + ofLease
	addAcks statement = "UPDATE outbox_leases SET acked = acked || ',' || ?6" + ofLease + ` AND token = ?4 AND ended_at = 0
		AND NOT EXISTS (SELECT 1 FROM json_each(?5) WHERE instr(acked || ',', ',' || value || ',')) RETURNING ` + ackList
)

// ackIn acks first. No other transaction can come between, so a worker that has lost its lease does not even call f.
// If the ack is gone when f returns, SQLite has rolled back, of which database/sql knows nothing.
func (s *Store) ackIn(ctx context.Context, ack driver.Ack, f func(*sql.Tx) error) error {
	return log{s}.Transact(ctx, ack.Topic, ack.Subscription, driver.Deliver, func(ctx context.Context, in driver.Tx) error {
		t, places := in.(*tx), numbers(ack.Places)
		added, err := scanAll(ctx, t, itself[string], addAcks, ack.Topic, ack.Subscription, ack.Lease, ack.Token, places, strings.Trim(places, "[]"))
		if err != nil {
			return err
		} else if len(added) == 0 {
			return driver.ErrFenced
		}
		if err := f(t.in); err != nil {
			return err
		}
		kept, err := scanAll(ctx, t, itself[string], ackedOf, ack.Topic, ack.Subscription, ack.Lease)
		switch {
		case err == nil && !slices.Equal(kept, added):
			return errRolledBack
		case ctx.Err() == nil && errors.Is(err, sql.ErrTxDone):
			return driver.ErrTxEnded
		}
		return err
	})
}

// errRolledBack is permanent, since a retry would repeat the writes that have committed.
var errRolledBack = outbox.Permanent(errors.New(
	"the handler ignored an error after which SQLite rolled back its transaction, so any later write has committed by itself"))

func (t *tx) Acked(ctx context.Context, c *driver.Cursor, l *driver.Lease, leaving []int64) (places []int64, err error) {
	err = t.each(ctx, ackedOf, []any{t.topic, c.Name, l.ID}, func(rows *sql.Rows) error { return rows.Scan((*column.Numbers)(&places)) })
	if err == nil && leaving != nil {
		err = t.exec(ctx, "UPDATE outbox_leases SET acked = acked || ',' || ?3 WHERE subscription = ?1 AND id = ?2", c.ID, l.ID, strings.Trim(numbers(leaving), "[]"))
	}
	return places, err
}

// CancelTx deletes messages by id in the caller's transaction, for every subscription. Once that commits no
// worker claims them, and their ids are free again. A worker that has claimed one already may finish that attempt.
//
// It returns how many it found, whether or not they had been delivered. An unknown id is no error.
func (s *Store) CancelTx(ctx context.Context, tx *sql.Tx, ids ...string) (int, error) {
	if tx == nil {
		return 0, errors.New("cancel: the transaction is nil")
	}
	return driver.Cancel(ids, func(ids []string) (removed int, err error) {
		rows, err := tx.QueryContext(ctx, "DELETE FROM outbox_messages WHERE id IN (SELECT value FROM json_each(?)) RETURNING topic", texts(ids))
		if err != nil {
			return 0, err
		}
		defer func() { _ = rows.Close() }()
		for ; rows.Next(); removed++ {
			var topic string
			if err := rows.Scan(&topic); err != nil {
				return 0, err
			}
			s.watchers.Signal(topic) // The message may have kept back its key. The claim waits for the caller's write lock.
		}
		return removed, rows.Err()
	})
}

// Reserve has nothing to wait for, since this transaction has the write lock.
func (t *tx) Reserve(_ context.Context, seqs []int64) ([]int64, error) { return seqs, nil }
