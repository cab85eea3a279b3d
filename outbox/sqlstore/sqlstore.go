package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// Open connects to postgres://…, postgresql://… or sqlite:<path>, with settings
// that suit an outbox. A Postgres pool speaks UTF-8, works behind PgBouncer, and
// replaces connections that have gone silent or read-only. A SQLite pool has one
// connection, so code that holds a transaction or open rows must not use the
// pool until it lets go of them.
//
// A pool opened in another way works too. On SQLite it needs a busy timeout.
func Open(ctx context.Context, url string) (*sql.DB, error) { return sqldb.OpenUnbounded(ctx, url) }

// NewLocker returns a locker that every process on the database shares. The
// database needs [Migrate].
func NewLocker(ctx context.Context, db *sql.DB) (outbox.Locker, error) {
	values, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return kv.NewLocker(values), nil
}

// backend is what the two stores have in common.
type backend interface {
	outbox.Store
	outbox.Enqueuer
	outbox.Admin
	Use(middleware ...outbox.EnqueueMiddleware)
}

// Store is an [outbox.Store], an [outbox.Enqueuer] and an [outbox.Admin].
// It is safe for concurrent use, and needs no closing
// beyond that of its pool.
type Store struct {
	backend backend
	inSQL   func(*sql.Tx) outbox.Enqueuer
}

var _ backend = (*Store)(nil)

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	dialect, err := sqldb.DialectOf(ctx, db)
	if err != nil {
		return nil, err
	}
	if dialect == migrate.Postgres {
		store, err := pgstore.New(ctx, db, pgstore.Config{})
		if err != nil {
			return nil, err
		}
		return &Store{store, store.InSQL}, nil
	}
	store, err := sqlitestore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Store{store, store.In}, nil
}

// VacuumHorizon is [pgstore.Store.VacuumHorizon]. On SQLite its error wraps [outbox.ErrUnsupported].
func (s *Store) VacuumHorizon(ctx context.Context) (pgstore.VacuumHorizon, error) {
	if store, ok := s.backend.(*pgstore.Store); ok {
		return store.VacuumHorizon(ctx)
	}
	return pgstore.VacuumHorizon{}, fmt.Errorf("%w: only Postgres has a vacuum horizon", outbox.ErrUnsupported)
}

// Use adds middleware that sees every enqueue, in any transaction or none.
func (s *Store) Use(middleware ...outbox.EnqueueMiddleware) { s.backend.Use(middleware...) }

// Claim implements [outbox.Store].
func (s *Store) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	return s.backend.Claim(ctx, req)
}

// Renew implements [outbox.Store].
func (s *Store) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	return s.backend.Renew(ctx, lease, ttl)
}

// Finish implements [outbox.Store].
func (s *Store) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	return s.backend.Finish(ctx, lease, outcomes)
}

// Watch implements [outbox.Store].
func (s *Store) Watch(ctx context.Context, topic string, wake func()) error {
	return s.backend.Watch(ctx, topic, wake)
}

// PauseKey implements [outbox.Store].
func (s *Store) PauseKey(ctx context.Context, topic, key string, delay time.Duration) error {
	return s.backend.PauseKey(ctx, topic, key, delay)
}

// Topics implements [outbox.Admin].
func (s *Store) Topics(ctx context.Context) ([]string, error) {
	return s.backend.Topics(ctx)
}

// Stats implements [outbox.Admin].
func (s *Store) Stats(ctx context.Context, topic string) (outbox.Stats, error) {
	return s.backend.Stats(ctx, topic)
}

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, topic string, query outbox.Query) (outbox.Page, error) {
	return s.backend.List(ctx, topic, query)
}

// Lookup implements [outbox.Admin].
func (s *Store) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	return s.backend.Lookup(ctx, topic, ids...)
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	return s.backend.Release(ctx, topic, reason)
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.backend.Redrive(ctx, topic, ids...)
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.backend.RedriveAll(ctx, topic)
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.backend.Discard(ctx, topic, ids...)
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.backend.UnclaimStuck(ctx, topic, olderThan)
}

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (int, error) {
	return s.backend.Cleanup(ctx, topic, keep)
}

// Edit implements [outbox.Admin].
func (s *Store) Edit(ctx context.Context, topic string, action outbox.Action, ids ...string) (int, error) {
	return s.backend.Edit(ctx, topic, action, ids...)
}
