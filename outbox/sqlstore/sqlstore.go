package sqlstore

import (
	"context"
	"database/sql"
	"fmt"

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

// backend is what the two stores have besides delivery.
type backend interface {
	outbox.Enqueuer
	Use(middleware ...outbox.EnqueueMiddleware)
}

// sqlMethods are those that take a *sql.Tx, which the two stores name differently.
type sqlMethods struct {
	in     func(*sql.Tx) outbox.Enqueuer
	cancel func(context.Context, *sql.Tx, ...string) (int, error)
	each   func(func(context.Context, *sql.Tx, outbox.Delivery) error) outbox.Handler
	batch  func(func(context.Context, *sql.Tx, []outbox.Delivery) error) outbox.Handler
}

// Store is an [outbox.Store], an [outbox.Enqueuer] and an [outbox.Admin]. It is
// safe for concurrent use, and needs no closing beyond that of its pool.
type Store struct {
	outbox.Store
	outbox.Admin
	backend backend
	sql     sqlMethods
}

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
		return &Store{store, store, store, sqlMethods{store.InSQL, store.CancelSQLTx, store.EachSQLTx, store.BatchSQLTx}}, nil
	}
	store, err := sqlitestore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Store{store, store, store, sqlMethods{store.In, store.CancelTx, store.EachTx, store.BatchTx}}, nil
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
