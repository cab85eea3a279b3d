package pgstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// EachTx is [outbox.Each] for a handler that writes to the store's database. It gives f a transaction
// for each message. If f returns nil, its writes, what it has enqueued in tx and the ack commit together,
// provided that the worker still has its lease. Otherwise all roll back. So f may run again, but its
// writes commit exactly once. It must not commit or roll back by itself.
func (s *Store) EachTx(f func(ctx context.Context, tx pgx.Tx, d outbox.Delivery) error) outbox.Handler {
	return driver.EachTx(s.ackInPgx, f)
}

// BatchTx is [Store.EachTx] with one transaction for a batch. If f names failures in
// [outbox.Results], the transaction rolls back, and f is called again without those messages.
func (s *Store) BatchTx(f func(ctx context.Context, tx pgx.Tx, batch []outbox.Delivery) error) outbox.Handler {
	return driver.BatchTx(s.ackInPgx, f)
}

// EachSQLTx is [Store.EachTx] for database/sql.
func (s *Store) EachSQLTx(f func(ctx context.Context, tx *sql.Tx, d outbox.Delivery) error) outbox.Handler {
	return driver.EachTx(s.ackInSQL, f)
}

// BatchSQLTx is [Store.BatchTx] for database/sql.
func (s *Store) BatchSQLTx(f func(ctx context.Context, tx *sql.Tx, batch []outbox.Delivery) error) outbox.Handler {
	return driver.BatchTx(s.ackInSQL, f)
}

// ackCall has no parameters, so that it can share a round trip with the COMMIT under any pooler. Its text is all in hex.
func (d *database) ackCall(ack driver.Ack) string {
	return fmt.Sprintf(`SELECT %s(E'\\x%x', E'\\x%x', %d::bigint, E'\\x%x', '%s')`,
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

// ackInSQL has Postgres end the transaction if this process freezes before its COMMIT, when it has the lease's row locked.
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
		if _, err = tx.ExecContext(ctx, s.db.ackCall(ack)+", set_config('idle_in_transaction_session_timeout', '3s', true)"); err == nil {
			err = tx.Commit()
		}
		return commitError(ctx, err)
	})
}

func commitError(ctx context.Context, err error) error {
	const fenced = "OB001"
	var failure interface{ SQLState() string }
	switch {
	case err == nil:
		return nil
	case errors.As(err, &failure) && failure.SQLState() == fenced:
		return driver.ErrFenced
	case ctx.Err() == nil && (errors.Is(err, sql.ErrTxDone) || errors.Is(err, pgx.ErrTxClosed)):
		return driver.ErrTxEnded
	}
	return fmt.Errorf("commit the handler's transaction: %w", err)
}

// Acked waits for a handler's transaction that is committing.
func (t *tx) Acked(ctx context.Context, c *driver.Cursor, id int64) (places []int64, err error) {
	err = t.query(ctx, c, "SELECT acked::text FROM outbox_leases WHERE subscription = @subscription AND id = @id FOR UPDATE",
		pgx.NamedArgs{"id": id}, scanInto((*column.Numbers)(&places)))
	return places, err
}
