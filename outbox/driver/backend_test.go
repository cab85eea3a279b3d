package driver_test

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/multitracer"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// A backend is a log on the test's clock.
type backend struct {
	driver.Log
	now time.Time
	// Either memory or db is set.
	memory   *memstore.Store
	db       *sql.DB
	postgres bool

	// gate, if set, holds every transaction back until it is closed.
	gate chan struct{}
	// budget is how many more transactions may run, so that an endless loop is an error.
	budget atomic.Int64
	// crash fails the next transaction that writes.
	crash atomic.Bool
}

// renewalSlack allows for the one time that a database reads from its own clock: that of a renewal.
const renewalSlack = 20 * time.Second

var errCrash = errors.New("the process died before its commit")

func inMemory(*testing.T) *backend {
	b := &backend{}
	b.memory = memstore.New(memstore.Config{Now: func() time.Time { return b.now }})
	b.Log = b.memory.Log()
	return b
}

func onSQLite(t *testing.T) *backend {
	db := testenv.Open(t, testenv.SQLiteURL(t))
	require.NoError(t, sqlitestore.Migrate(t.Context(), db))
	store, err := sqlitestore.New(t.Context(), db)
	require.NoError(t, err)
	return &backend{Log: store.Log(), db: db}
}

func onPostgres(t *testing.T) *backend {
	url := testenv.PostgresURL(t)
	cfg, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	cfg.ConnConfig.Tracer = &multitracer.Tracer{QueryTracers: []pgx.QueryTracer{roundTrips{}}, BatchTracers: []pgx.BatchTracer{noIdleLimit{}, roundTrips{}}}
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	require.NoError(t, pgstore.Migrate(t.Context(), pool, pgstore.Config{}))
	store, err := pgstore.New(t.Context(), pool, pgstore.Config{})
	require.NoError(t, err)
	return &backend{Log: store.Log(), db: testenv.Open(t, url), postgres: true}
}

// noIdleLimit lifts the store's limit on a pause within a transaction, so that a test may take its time between two statements.
type noIdleLimit struct{}

func (noIdleLimit) TraceBatchStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	for _, q := range data.Batch.QueuedQueries {
		if strings.Contains(q.SQL, "'idle_in_transaction_session_timeout', $1") {
			q.Arguments[0] = "0"
		}
	}
	return ctx
}

func (noIdleLimit) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (noIdleLimit) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// roundTrips calls the function that a context has under this key, before each round trip to Postgres.
type roundTrips struct{}

func (r roundTrips) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if before, ok := ctx.Value(r).(func(statement string)); ok {
		before(data.SQL)
	}
	return ctx
}

func (r roundTrips) TraceBatchStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	return r.TraceQueryStart(ctx, conn, pgx.TraceQueryStartData{SQL: data.Batch.QueuedQueries[data.Batch.Len()-1].SQL})
}

func (roundTrips) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (roundTrips) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (roundTrips) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

func (b *backend) Transact(ctx context.Context, topic, name string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	if b.gate != nil {
		<-b.gate
	}
	if b.budget.Add(-1) < 0 {
		return errors.New("the call does not end")
	}
	return b.Log.Transact(ctx, topic, name, access, func(ctx context.Context, tx driver.Tx) error { return f(ctx, timedTx{tx, b}) })
}

func (b *backend) Renew(ctx context.Context, topic, name string, id int64, token string, ttl time.Duration) (bool, error) {
	if b.db != nil {
		ttl = time.Until(b.now.Add(ttl))
	}
	return b.Log.Renew(ctx, topic, name, id, token, ttl)
}

type timedTx struct {
	driver.Tx
	b *backend
}

func (t timedTx) State(ctx context.Context, name string) (driver.State, error) {
	state, err := t.Tx.State(ctx, name)
	state.Now = t.b.now.UnixMicro()
	return state, err
}

func (t timedTx) Save(ctx context.Context, c *driver.Cursor, changes driver.Changes) error {
	if !t.b.crash.Load() {
		return t.Tx.Save(ctx, c, changes)
	}
	if t.b.db == nil { // Memory cannot roll back.
		return errCrash
	}
	return errors.Join(t.Tx.Save(ctx, c, changes), errCrash)
}

// insert stores a message. On a database it does so in plain SQL, in tx if that is set.
func (b *backend) insert(ctx context.Context, tx *sql.Tx, m *message) error {
	if b.db == nil {
		return b.memory.Enqueue(ctx, m.Message)
	}
	exec, stored := b.db.ExecContext, any(m.stored.UnixMicro())
	if tx != nil {
		exec = tx.ExecContext
	}
	if b.postgres {
		stored = m.stored
	}
	_, err := exec(ctx, `
		INSERT INTO outbox_messages (id, topic, partition_key, event_type, priority, available_at, linger_micros, payload, created_at)
		VALUES ($1, $2, nullif($3, ''), nullif($4, ''), $5, $6, $7, $8, $9)`,
		m.ID, m.Topic, m.Key, m.Type, m.Priority, m.AvailableAt.Format(time.RFC3339), m.Linger.Microseconds(), string(m.Payload), stored)
	return err
}

// stored returns the ids of the topic's messages.
func (b *backend) stored(ctx context.Context, topic string) (ids map[string]bool, err error) {
	ids = map[string]bool{}
	return ids, b.Transact(ctx, topic, "", driver.Inspect, func(ctx context.Context, tx driver.Tx) error {
		state, err := tx.State(ctx, "")
		if err != nil {
			return err
		}
		found, err := tx.Find(ctx, &state.Cursor, driver.Filter{Before: state.Head + 1, Limit: 10_000})
		for _, r := range found {
			ids[r.ID] = true
		}
		return err
	})
}
