package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/semaphore"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// EachTx is [outbox.Each] for a handler that writes to the store's database. It gives f a transaction
// for each message. If f returns nil, its writes, what it has enqueued in tx and the ack commit together,
// provided that the worker still has its lease. Otherwise all roll back. So f may run again, but its
// writes commit exactly once. It must not commit or roll back by itself.
//
// The transaction holds up no claim, and the store's handlers together leave one connection of the pool free,
// unless it has only one. It has the database's default isolation. After a deadlock or a serialization failure
// f runs again, with no attempt spent. The message shows as claimed until its batch ends or its lease
// expires. It is then acked, even if the reply to the commit was lost.
func (s *Store) EachTx(f func(ctx context.Context, tx pgx.Tx, d outbox.Delivery) error) outbox.Handler {
	return driver.EachTx(contending(s, s.ackInPgx), f)
}

// BatchTx is [Store.EachTx] with one transaction for a batch. If f names failures in
// [outbox.Results], the transaction rolls back, and f is called again without those messages. Any other error fails them all.
//
// Batches run side by side, and each deadlock among them costs a second. So f should update rows
// that several keys share in one order, or the worker should have a Concurrency of 1.
func (s *Store) BatchTx(f func(ctx context.Context, tx pgx.Tx, batch []outbox.Delivery) error) outbox.Handler {
	return driver.BatchTx(contending(s, s.ackInPgx), f)
}

// EachSQLTx is [Store.EachTx] for database/sql.
func (s *Store) EachSQLTx(f func(ctx context.Context, tx *sql.Tx, d outbox.Delivery) error) outbox.Handler {
	return driver.EachTx(contending(s, s.ackInSQL), f)
}

// BatchSQLTx is [Store.BatchTx] for database/sql.
func (s *Store) BatchSQLTx(f func(ctx context.Context, tx *sql.Tx, batch []outbox.Delivery) error) outbox.Handler {
	return driver.BatchTx(contending(s, s.ackInSQL), f)
}

// txSlots returns how many transactions handlers may have open. If they took the whole
// pool, those that need a second connection would wait for each other for ever.
func txSlots(p pool) *semaphore.Weighted {
	return semaphore.NewWeighted(int64(max(1, p.size()-1)))
}

// contending makes a transactor share the pool and the database's rows with other handlers. It runs a transaction
// again after a serialization failure. Above READ COMMITTED the worker itself causes one, when it gives back the rest
// of a batch while a slow handler runs. To lose to another transaction is no fault of the messages, so it spends no attempt.
func contending[T any](s *Store, transact driver.Transactor[T]) driver.Transactor[T] {
	const tries, serializationFailure, deadlock = 3, "40001", "40P01"
	return func(ctx context.Context, ack driver.Ack, f func(T) error) (err error) {
		if err := s.txSlots().Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.txSlots().Release(1)
		for range tries {
			if err = transact(ctx, ack, f); !hasState(err, serializationFailure) {
				break
			}
		}
		if hasState(err, serializationFailure) || hasState(err, deadlock) {
			return outbox.Defer(time.Second, err)
		}
		return err
	}
}

func hasState(err error, state string) bool {
	var failure interface{ SQLState() string }
	return errors.As(err, &failure) && failure.SQLState() == state
}

// ackCall has no parameters, so that it can share a round trip with the COMMIT under any pooler. Its text is all in hex.
func (d *database) ackCall(ack driver.Ack) string {
	return fmt.Sprintf(`CALL %s(E'\\x%x', E'\\x%x', %d, E'\\x%x', '%s')`,
		d.qualify("outbox_ack"), ack.Topic, ack.Subscription, ack.Lease, ack.Token, numbers(ack.Places))
}

func (s *Store) ackInPgx(ctx context.Context, ack driver.Ack, f func(pgx.Tx) error) error {
	return s.db.pool.withConn(ctx, func(conn *pgx.Conn) error {
		tx, err := conn.BeginTx(ctx, pgx.TxOptions{CommitQuery: s.db.ackCall(ack) + "; COMMIT"})
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback(ctx) }() // If this fails, pgx closes the connection.
		if err := f(tx); err != nil {
			return err
		}
		return commitError(ctx, tx.Commit(ctx))
	})
}

// ackInSQL has Postgres end the transaction if this process freezes before its COMMIT, when it keeps the lease from ending.
func (s *Store) ackInSQL(ctx context.Context, ack driver.Ack, f func(*sql.Tx) error) error {
	return s.db.pool.withSQL(func(db *sql.DB) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }()
		if err := f(tx); err != nil {
			return err
		}
		if _, err = tx.ExecContext(ctx, "SET LOCAL idle_in_transaction_session_timeout = '3s'; "+s.db.ackCall(ack)); err == nil {
			err = tx.Commit()
		}
		return commitError(ctx, err)
	})
}

func commitError(ctx context.Context, err error) error {
	const fenced = "OB001"
	switch {
	case err == nil:
		return nil
	case hasState(err, fenced):
		return driver.ErrFenced
	case ctx.Err() == nil && (errors.Is(err, sql.ErrTxDone) || errors.Is(err, pgx.ErrTxClosed)):
		return driver.ErrTxEnded
	}
	return fmt.Errorf("commit the handler's transaction: %w", err)
}

// Acked waits for a handler's transaction that is committing. That has locked the lease if its ack is the first, and otherwise the acks.
func (t *tx) Acked(ctx context.Context, c *driver.Cursor, l *driver.Lease, leaving []int64) (places []int64, err error) {
	err = t.query(ctx, c, "SELECT FROM outbox_leases WHERE subscription = @subscription AND id = @id FOR UPDATE", pgx.NamedArgs{"id": l.ID}, nil)
	if err == nil {
		err = t.query(ctx, c, "SELECT places::text FROM outbox_acks WHERE token = @token FOR UPDATE", pgx.NamedArgs{"token": l.Token}, scanInto((*column.Numbers)(&places)))
	}
	if err == nil && leaving != nil {
		err = t.query(ctx, c, `INSERT INTO outbox_acks AS old VALUES (@token, @places::smallint[])
			ON CONFLICT (token) DO UPDATE SET places = old.places || excluded.places`, pgx.NamedArgs{"token": l.Token, "places": numbers(leaving)}, nil)
	}
	return places, err
}
