// Package sqldedupe keeps consumers' marks in Postgres or SQLite, where a mark
// can commit together with its effect. Expired marks are deleted as new ones come.
// For a pgx pool, or a schema of your choice, see pgdedupe.
package sqldedupe

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox/dedupe/internal/txmark"
	"github.com/patrolsync/patrolsync/outbox/internal/sqltx"
)

// Migrate creates or updates the table of marks, as sqlstore's Migrate does too.
// Several processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error { return sqlkv.Migrate(ctx, db) }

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
// transaction: a [*sql.Tx], that of bun, sqlx or GORM, or a [pgx.Tx]. It reports whether the
// event was marked already, which does not abort the transaction.
//
// A concurrent delivery waits here until the first commits or rolls back. Above
// READ COMMITTED it may then get a serialisation failure, to be retried as usual.
func (s *Store) MarkTx(ctx context.Context, tx any, consumer, eventID string, ttl time.Duration) (already bool, err error) {
	var session sqlkv.Session
	if native, ok := tx.(pgx.Tx); ok {
		session = sqlkv.Pgx{DB: native}
	} else if standard := sqltx.Unwrap(tx); standard != nil {
		session = sqlkv.SQL{DB: standard}
	} else {
		return false, fmt.Errorf("dedupe: MarkTx needs a *sql.Tx, a struct with one in its field Tx, or a pgx.Tx, and got %T", tx)
	}
	return txmark.Mark(ctx, s.values, session, consumer, eventID, ttl)
}
