// Package sqldedupe keeps consumers' marks in Postgres or SQLite, where a mark
// can commit together with its effect. Expired marks are deleted as new ones come.
package sqldedupe

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/internal/mark"
)

// Migrate creates or updates the table of marks, as sqlstore's Migrate does too.
// Several processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error { return sqlkv.Schema.Migrate(ctx, db) }

// Store is a [dedupe.Store] that can also mark inside a transaction. It is safe
// for concurrent use.
type Store struct {
	values *sqlkv.Store
	db     *sql.DB
}

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	values, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Store{values: values, db: db}, nil
}

// OnceTx runs fn in a transaction that also marks the event for 168 h, unless
// it was processed already. So what fn writes through tx happens exactly once.
// An error or a panic rolls both back.
func (s *Store) OnceTx(ctx context.Context, consumer, eventID string, fn func(tx *sql.Tx) error) (already bool, err error) {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return false, fmt.Errorf("dedupe: %w", err)
	}
	defer func() { _ = tx.Rollback() }()
	if already, err := s.MarkTx(ctx, tx, consumer, eventID, 0); already || err != nil {
		return already, err
	}
	if err := fn(tx); err != nil {
		return false, err
	}
	return false, tx.Commit()
}

// Get implements [dedupe.Store].
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) { return s.values.Get(ctx, key) }

// CompareAndSwap implements [dedupe.Store].
func (s *Store) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	return s.values.CompareAndSwap(ctx, key, old, next, ttl)
}

// MarkTx marks the event for ttl, or 168 h if that is 0, in the caller's
// transaction: a [bun.Tx], a [*sql.Tx] or a [pgx.Tx]. It reports whether the
// event was marked already, which does not abort the transaction.
//
// A concurrent delivery waits here until the first commits or rolls back. Above
// READ COMMITTED it may then get a serialisation failure, to be retried as usual.
func (s *Store) MarkTx(ctx context.Context, tx any, consumer, eventID string, ttl time.Duration) (already bool, err error) {
	query := valueQuery(ctx, tx)
	if query == nil {
		return false, fmt.Errorf("dedupe: MarkTx needs a bun.Tx, a *sql.Tx or a pgx.Tx, and got %T", tx)
	}
	key, err := mark.Key(consumer, eventID)
	if err != nil {
		return false, err
	}
	if ttl, err = mark.TTL(ttl, mark.DefaultTTL); err != nil {
		return false, err
	}
	created, err := s.values.Create(func(statement string, args ...any) (bool, error) {
		value, err := query(statement+" RETURNING value", args...)
		return value != nil, err
	}, key, []byte(mark.Done), ttl)
	var held []byte
	if err == nil && !created {
		held, err = query("SELECT value FROM patrolsync_values WHERE name = $1", key)
	}
	switch {
	case err != nil:
		return false, fmt.Errorf("dedupe: %w", err)
	case !created && string(held) != mark.Done:
		return false, dedupe.ErrInProgress
	}
	return !created, nil
}

// valueQuery returns a function that runs a statement in tx and returns its
// first value, if it has one. It returns nil if tx is no transaction.
func valueQuery(ctx context.Context, tx any) func(query string, args ...any) ([]byte, error) {
	switch tx := tx.(type) {
	case bun.Tx:
		return valueQuery(ctx, tx.Tx)
	case *bun.Tx:
		if tx != nil {
			return valueQuery(ctx, tx.Tx)
		}
	case *sql.Tx:
		if tx != nil {
			return func(query string, args ...any) ([]byte, error) { return scan(tx.QueryRowContext(ctx, query, args...)) }
		}
	case pgx.Tx:
		return func(query string, args ...any) ([]byte, error) { return scan(tx.QueryRow(ctx, query, args...)) }
	}
	return nil
}

func scan(row pgx.Row) (value []byte, err error) {
	if err := row.Scan(&value); !errors.Is(err, sql.ErrNoRows) {
		return value, err
	}
	return nil, nil
}
