package sqlstore

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/sqltx"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// ErrNotTransaction means that [Store.EnqueueTx] or [Store.CancelTx] was given a pool, a connection
// or anything else that would not roll the messages back with the caller's work.
var ErrNotTransaction = errors.New("the outbox needs a *sql.Tx, a struct with one in its field Tx, or a pgx.Tx")

// Enqueue implements [outbox.Enqueuer], in a transaction of its own.
func (s *Store) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return s.backend.Enqueue(ctx, messages...)
}

// EnqueueTx is [Store.Enqueue] in the caller's transaction on the store's database:
// a [*sql.Tx], a [pgx.Tx], or a struct with a *sql.Tx in its field Tx, as the transactions
// of bun, sqlx and GORM are. Neither an invalid message nor a repeated id aborts it.
func (s *Store) EnqueueTx(ctx context.Context, tx any, messages ...outbox.Message) error {
	postgres, _ := s.backend.(*pgstore.Store)
	if native, ok := tx.(pgx.Tx); ok && postgres != nil {
		return postgres.EnqueueTx(ctx, native, messages...)
	}
	if standard := sqltx.Unwrap(tx); standard != nil {
		return s.sql.in(standard).Enqueue(ctx, messages...)
	}
	return fmt.Errorf("%w, and got %T", ErrNotTransaction, tx)
}

// In returns an enqueuer that calls [Store.EnqueueTx] with tx. Code that takes
// an [outbox.Enqueuer] can then be tested with a store in memory.
func (s *Store) In(tx any) outbox.Enqueuer { return txEnqueuer{store: s, tx: tx} }

type txEnqueuer struct {
	store *Store
	tx    any
}

func (e txEnqueuer) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return e.store.EnqueueTx(ctx, e.tx, messages...)
}
