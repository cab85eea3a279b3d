package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// ErrNotTransaction means that [Store.EnqueueTx] was given a pool, a connection
// or anything else that would not roll the messages back with the caller's work.
var ErrNotTransaction = errors.New("EnqueueTx needs a *sql.Tx, a transaction that wraps one, or a pgx.Tx")

// Enqueue implements [outbox.Enqueuer], in a transaction of its own.
func (s *Store) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return s.backend.Enqueue(ctx, messages...)
}

// EnqueueTx is [Store.Enqueue] in the caller's transaction on the store's database:
// a [*sql.Tx], a [pgx.Tx], or the transaction of a library that wraps a *sql.Tx, as
// bun's and sqlx's do. Neither an invalid message nor a repeated id aborts it.
func (s *Store) EnqueueTx(ctx context.Context, tx any, messages ...outbox.Message) error {
	postgres, _ := s.backend.(*pgstore.Store)
	if native, ok := tx.(pgx.Tx); ok && postgres != nil {
		return postgres.EnqueueTx(ctx, native, messages...)
	}
	if standard := unwrap(reflect.ValueOf(tx), maxWrappers); standard != nil {
		return s.inSQL(standard).Enqueue(ctx, messages...)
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

// maxWrappers ends the search in a value that refers to itself.
const maxWrappers = 8

type transaction interface {
	Commit() error
	Rollback() error
}

// unwrap returns the *sql.Tx inside a transaction, or nil. It follows only what can
// commit and roll back, so it finds nothing in a pool. A wrapper's own query methods
// will not do, since some rewrite placeholders, as bun's do.
func unwrap(v reflect.Value, depth int) *sql.Tx {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if !v.IsValid() || depth == 0 {
		return nil
	}
	if v.Type() == reflect.TypeFor[*sql.Tx]() {
		return (*sql.Tx)(v.UnsafePointer()) // Interface would refuse an unexported field.
	}
	isTx := v.Type().Implements(reflect.TypeFor[transaction]())
	if v = reflect.Indirect(v); !isTx || v.Kind() != reflect.Struct {
		return nil
	}
	for i := range v.NumField() {
		if tx := unwrap(v.Field(i), depth-1); tx != nil {
			return tx
		}
	}
	return nil
}
