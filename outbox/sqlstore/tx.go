package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/sqltx"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// EachTx is [pgstore.Store.EachTx] on either database.
func (s *Store) EachTx(f func(ctx context.Context, tx *sql.Tx, d outbox.Delivery) error) outbox.Handler {
	return s.sql.each(f)
}

// BatchTx is [pgstore.Store.BatchTx] on either database.
func (s *Store) BatchTx(f func(ctx context.Context, tx *sql.Tx, batch []outbox.Delivery) error) outbox.Handler {
	return s.sql.batch(f)
}

// CancelTx is [pgstore.Store.CancelTx], in any transaction that [Store.EnqueueTx] takes.
func (s *Store) CancelTx(ctx context.Context, tx any, ids ...string) (int, error) {
	postgres, _ := s.backend.(*pgstore.Store)
	if native, ok := tx.(pgx.Tx); ok && postgres != nil {
		return postgres.CancelTx(ctx, native, ids...)
	}
	if standard := sqltx.Unwrap(tx); standard != nil {
		return s.sql.cancel(ctx, standard, ids...)
	}
	return 0, fmt.Errorf("%w, and got %T", ErrNotTransaction, tx)
}
