// Package pgdedupe keeps consumers' marks in Postgres through a pgx pool, where a mark can commit
// together with its effect. It uses the table of sqldedupe. Expired marks are deleted as new ones come.
package pgdedupe

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/pgpool"
	"github.com/patrolsync/patrolsync/outbox/dedupe/internal/txmark"
)

// Config says where the marks are. Its zero value works.
type Config struct {
	// Schema is the Postgres schema that holds their table, which then need not be on the
	// search path. It is taken as written, so its case counts. By default the search path decides.
	Schema string
}

// Store is a dedupe.Store that can also mark inside a transaction. It is safe for concurrent use.
type Store struct {
	values  *sqlkv.Store
	pool    *pgxpool.Pool
	options []any
}

// Migrate creates or updates the table of marks, and the schema if cfg names one. Several processes may call it at once.
func Migrate(ctx context.Context, pool *pgxpool.Pool, cfg Config) error {
	schema, err := schemaFor(ctx, pool, cfg)
	if err != nil {
		return err
	}
	db := stdlib.OpenDBFromPool(pool)
	return errors.Join(schema.Migrate(ctx, db, migrate.Postgres), db.Close())
}

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, pool *pgxpool.Pool, cfg Config) (*Store, error) {
	schema, err := schemaFor(ctx, pool, cfg)
	if err != nil {
		return nil, err
	}
	db := stdlib.OpenDBFromPool(pool)
	if err := errors.Join(schema.Require(ctx, db, migrate.Postgres), db.Close()); err != nil {
		return nil, err
	}
	values := sqlkv.On(sqlkv.Pgx{DB: pool, Options: schema.QueryOptions}, migrate.Postgres, cfg.Schema)
	return &Store{values: values, pool: pool, options: schema.QueryOptions}, nil
}

// schemaFor describes the table, with the query options that a pooler in front of the database would need.
func schemaFor(ctx context.Context, pool *pgxpool.Pool, cfg Config) (migrate.Schema, error) {
	schema := sqlkv.Schema(cfg.Schema)
	if err := migrate.CheckNamespace(cfg.Schema); err != nil {
		return schema, err
	}
	if pool == nil {
		return schema, errors.New("dedupe: the pool is nil")
	}
	err := pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error {
		mode, err := pgpool.ExecMode(ctx, conn.Conn())
		schema.QueryOptions = []any{mode}
		return err
	})
	return schema, err
}

// OnceTx runs fn in a transaction that also marks the event for 168 h, unless
// it was processed already. So what fn writes through tx happens exactly once.
// An error or a panic rolls both back.
func (s *Store) OnceTx(ctx context.Context, consumer, eventID string, fn func(tx pgx.Tx) error) (already bool, err error) {
	err = pgx.BeginFunc(ctx, s.pool, func(tx pgx.Tx) (err error) {
		if already, err = s.MarkTx(ctx, tx, consumer, eventID, 0); already || err != nil {
			return err
		}
		return fn(tx)
	})
	return already, err
}

// MarkTx marks the event for ttl, or 168 h if that is 0, in the caller's transaction. It reports whether
// the event was marked already, which does not abort the transaction.
//
// A concurrent delivery waits here until the first commits or rolls back. Above
// READ COMMITTED it may then get a serialisation failure, to be retried as usual.
func (s *Store) MarkTx(ctx context.Context, tx pgx.Tx, consumer, eventID string, ttl time.Duration) (already bool, err error) {
	if tx == nil {
		return false, fmt.Errorf("dedupe: mark %q: the transaction is nil", eventID)
	}
	return txmark.Mark(ctx, s.values, sqlkv.Pgx{DB: tx, Options: s.options}, consumer, eventID, ttl)
}

// Get implements dedupe.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) { return s.values.Get(ctx, key) }

// CompareAndSwap implements dedupe.Store.
func (s *Store) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	return s.values.CompareAndSwap(ctx, key, old, next, ttl)
}
