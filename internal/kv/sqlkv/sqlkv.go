// Package sqlkv is a kv.Store on Postgres or SQLite. Expiry follows the database's clock.
package sqlkv

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"math"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/internal/migrate"
)

//go:embed migrations
var migrations embed.FS

// Schema is the table that every Store shares, in a Postgres schema if one is named.
func Schema(namespace string) migrate.Schema {
	return migrate.Schema{Name: "values", Files: migrations, Namespace: namespace}
}

// Migrate creates or updates the table.
func Migrate(ctx context.Context, db *sql.DB) error {
	dialect, err := migrate.Ask(ctx, db)
	if err != nil {
		return err
	}
	return Schema("").Migrate(ctx, db, dialect)
}

// Every sweepEvery creations, a Store deletes up to sweepRows expired rows.
const (
	sweepEvery = 128
	sweepRows  = 2 * sweepEvery
)

// Store is safe for concurrent use.
type Store struct {
	pool                               Session
	get, create, update, remove, sweep string
	created                            atomic.Uint64
}

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	dialect, err := migrate.Ask(ctx, db)
	if err != nil {
		return nil, err
	}
	if err := Schema("").Require(ctx, db, dialect); err != nil {
		return nil, err
	}
	return On(SQL{db}, dialect, ""), nil
}

// On returns a store on a pool whose [Schema] the caller has checked.
func On(pool Session, dialect migrate.Dialect, namespace string) *Store {
	table, now, lock := "patrolsync_values", dialect.NowMicros(), ""
	if namespace != "" {
		table = migrate.Quote(namespace) + "." + table
	}
	if dialect == migrate.Postgres {
		lock = "FOR UPDATE SKIP LOCKED"
	}
	return &Store{
		pool: pool,
		get:  fmt.Sprintf("SELECT value FROM %s WHERE name = $1 AND expires_at > %s", table, now),
		create: fmt.Sprintf(`INSERT INTO %s AS held (name, value, expires_at) VALUES ($1, $2, %[2]s + $3)
			ON CONFLICT (name) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at WHERE held.expires_at <= %[2]s`, table, now),
		update: fmt.Sprintf("UPDATE %s SET value = $1, expires_at = %[2]s + $2 WHERE name = $3 AND value = $4 AND expires_at > %[2]s", table, now),
		remove: fmt.Sprintf("DELETE FROM %s WHERE name = $1 AND value = $2 AND expires_at > %s", table, now),
		sweep:  fmt.Sprintf("DELETE FROM %s WHERE name IN (SELECT name FROM %[1]s WHERE expires_at <= %s LIMIT %d %s)", table, now, sweepRows, lock),
	}
}

// Get implements kv.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	return s.GetIn(ctx, s.pool, key)
}

// GetIn is Get in a session of the caller's, such as a transaction.
func (s *Store) GetIn(ctx context.Context, in Session, key string) ([]byte, error) {
	return valueOf(in.row(ctx, s.get, key))
}

// CompareAndSwap implements kv.Store.
func (s *Store) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	switch {
	case len(old) == 0 && len(next) == 0:
		value, err := s.Get(ctx, key)
		return err == nil && value == nil, err
	case len(old) == 0:
		return s.CreateIn(ctx, s.pool, key, next, ttl)
	case len(next) == 0:
		return s.pool.change(ctx, s.remove, key, old)
	default:
		return s.pool.change(ctx, s.update, next, life(ttl), key, old)
	}
}

// CreateIn stores a value unless the key has one, and reports whether it did.
func (s *Store) CreateIn(ctx context.Context, in Session, key string, value []byte, ttl time.Duration) (bool, error) {
	created, err := in.change(ctx, s.create, key, value, life(ttl))
	// The first creation sweeps too, for programs that never reach sweepEvery.
	if created && s.created.Add(1)%sweepEvery == 1 {
		_, err = in.change(ctx, s.sweep)
	}
	return created, err
}

// DeleteExpired deletes every expired row, a few at a time. A program that must not keep
// data past its time calls it now and then, since a quiet store seldom sweeps by itself.
func (s *Store) DeleteExpired(ctx context.Context) error {
	for {
		if deleted, err := s.pool.change(ctx, s.sweep); !deleted {
			return err
		}
	}
}

// life returns ttl in microseconds. For no ttl, it is thousands of years.
func life(ttl time.Duration) int64 {
	if ttl <= 0 {
		return math.MaxInt64 / 2
	}
	return ttl.Microseconds()
}
