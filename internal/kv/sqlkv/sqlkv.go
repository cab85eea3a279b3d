// Package sqlkv is a kv.Store on Postgres or SQLite. Expiry follows the database's clock.
package sqlkv

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/schema"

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
		return s.create(ctx, key, next, ttl)
	case len(next) == 0:
		return sqldb.Changed(s.db.ExecContext(ctx,
			"DELETE FROM patrolsync_values WHERE name = ? AND value = ? AND expires_at > ?", key, old, s.now))
	default:
		return sqldb.Changed(s.db.ExecContext(ctx,
			"UPDATE patrolsync_values SET value = ?, expires_at = ? WHERE name = ? AND value = ? AND expires_at > ?",
			next, s.expiry(ttl), key, old, s.now))
	}
}

func (s *Store) create(ctx context.Context, key string, value []byte, ttl time.Duration) (bool, error) {
	// The first creation sweeps too, for programs that never reach sweepEvery.
	if s.created.Add(1)%sweepEvery == 1 {
		if _, err := s.sweep(ctx); err != nil {
			return false, err
		}
	}
	return sqldb.Changed(s.db.ExecContext(ctx, `
		INSERT INTO patrolsync_values (name, value, expires_at) VALUES (?, ?, ?)
		ON CONFLICT (name) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at
		WHERE patrolsync_values.expires_at <= ?`, key, value, s.expiry(ttl), s.now))
}

// DeleteExpired deletes every expired row, a few at a time. A program that must not keep
// data past its time calls it now and then, since a quiet store seldom sweeps by itself.
func (s *Store) DeleteExpired(ctx context.Context) error {
	for {
		if deleted, err := s.sweep(ctx); err != nil || deleted < sweepRows {
			return err
		}
	}
}

func (s *Store) sweep(ctx context.Context) (deleted int64, err error) {
	var lock bun.Safe
	if sqldb.IsPostgres(s.db) {
		lock = "FOR UPDATE SKIP LOCKED"
	}
	result, err := s.db.ExecContext(ctx, `
		DELETE FROM patrolsync_values WHERE name IN (
			SELECT name FROM patrolsync_values WHERE expires_at <= ? LIMIT ? ?)`, s.now, sweepRows, lock)
	if err != nil {
		return 0, err
	}
	return result.RowsAffected()
}

func (s *Store) expiry(ttl time.Duration) schema.QueryAppender {
	if ttl <= 0 {
		return bun.SafeQuery("?", int64(math.MaxInt64))
	}
	return bun.SafeQuery("? + ?", s.now, ttl.Microseconds())
}
