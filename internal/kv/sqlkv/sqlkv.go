// Package sqlkv is a kv.Store on Postgres or SQLite. Expiry follows the database's clock.
package sqlkv

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

//go:embed migrations
var migrations embed.FS

// Schema is the table that every Store shares.
var Schema = sqldb.Schema{Name: "values", Files: migrations}

// Every sweepEvery creations, a Store deletes up to sweepRows expired rows.
const (
	sweepEvery = 128
	sweepRows  = 2 * sweepEvery
)

// Store is safe for concurrent use.
type Store struct {
	db      *bun.DB
	now     bun.Safe
	created atomic.Uint64
}

// New returns a store on a database that has Schema.
func New(ctx context.Context, pool *sql.DB) (*Store, error) {
	if err := Schema.Require(ctx, pool); err != nil {
		return nil, err
	}
	db, err := sqldb.Wrap(ctx, pool)
	if err != nil {
		return nil, err
	}
	return &Store{db: db, now: sqldb.NowMicros(db)}, nil
}

// Get implements kv.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	var value []byte
	err := s.db.QueryRowContext(ctx,
		"SELECT value FROM patrolsync_values WHERE name = ? AND expires_at > ?", key, s.now).Scan(&value)
	if errors.Is(err, sql.ErrNoRows) {
		return nil, nil
	}
	return value, err
}

// CompareAndSwap implements kv.Store.
func (s *Store) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	switch {
	case len(old) == 0 && len(next) == 0:
		value, err := s.Get(ctx, key)
		return err == nil && value == nil, err
	case len(old) == 0:
		return s.Create(s.inPool(ctx), key, next, ttl)
	case len(next) == 0:
		return sqldb.Changed(s.db.ExecContext(ctx,
			"DELETE FROM patrolsync_values WHERE name = ? AND value = ? AND expires_at > ?", key, old, s.now))
	default:
		return sqldb.Changed(s.db.ExecContext(ctx,
			"UPDATE patrolsync_values SET value = ?, expires_at = ? + ? WHERE name = ? AND value = ? AND expires_at > ?",
			next, s.now, life(ttl), key, old, s.now))
	}
}

// Exec runs a statement whose placeholders are $1 and so on, and reports whether it changed any row.
type Exec func(query string, args ...any) (bool, error)

func (s *Store) inPool(ctx context.Context) Exec {
	return func(query string, args ...any) (bool, error) {
		return sqldb.Changed(s.db.DB.ExecContext(ctx, query, args...))
	}
}

// Create stores a value unless the key has one, and reports whether it did. It
// works through exec, so that it can be part of a caller's transaction.
func (s *Store) Create(exec Exec, key string, value []byte, ttl time.Duration) (bool, error) {
	created, err := exec(fmt.Sprintf(`
		INSERT INTO patrolsync_values (name, value, expires_at) VALUES ($1, $2, %[1]s + $3)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
		WHERE patrolsync_values.expires_at <= %[1]s`, s.now), key, value, life(ttl))
	// The first creation sweeps too, for programs that never reach sweepEvery.
	if created && s.created.Add(1)%sweepEvery == 1 {
		_, err = s.sweep(exec)
	}
	return created, err
}

// DeleteExpired deletes every expired row, a few at a time. A program that must not keep
// data past its time calls it now and then, since a quiet store seldom sweeps by itself.
func (s *Store) DeleteExpired(ctx context.Context) error {
	for {
		if deleted, err := s.sweep(s.inPool(ctx)); !deleted {
			return err
		}
	}
}

func (s *Store) sweep(exec Exec) (deleted bool, err error) {
	var lock string
	if sqldb.IsPostgres(s.db) {
		lock = "FOR UPDATE SKIP LOCKED"
	}
	return exec(fmt.Sprintf(`
		DELETE FROM patrolsync_values WHERE name IN (
			SELECT name FROM patrolsync_values WHERE expires_at <= %s LIMIT %d %s)`, s.now, sweepRows, lock))
}

// life returns ttl in microseconds. For no ttl, it is thousands of years.
func life(ttl time.Duration) int64 {
	if ttl <= 0 {
		return math.MaxInt64 / 2
	}
	return ttl.Microseconds()
}
