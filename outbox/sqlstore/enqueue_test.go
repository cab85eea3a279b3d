package sqlstore_test

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"fmt"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

type transaction struct {
	tx               any
	commit, rollback func() error
}

// wrapper has the shape of GORM's transaction for prepared statements.
type wrapper struct {
	Pool *sql.DB
	Tx   driver.Tx
}

func (d database) begin() transaction {
	tx, err := d.BeginTx(d.t.Context(), nil)
	require.NoError(d.t, err)
	return transaction{tx, tx.Commit, tx.Rollback}
}

func (d database) bun() *bun.DB {
	db, err := sqldb.Wrap(d.t.Context(), d.DB)
	require.NoError(d.t, err)
	return db
}

func (d database) pgx() *pgxpool.Pool {
	pool, err := pgxpool.New(d.t.Context(), d.url)
	require.NoError(d.t, err)
	d.t.Cleanup(pool.Close)
	return pool
}

// transactions returns a way to begin each kind that the database has.
func (d database) transactions() map[string]func() transaction {
	ctx := d.t.Context()
	kinds := map[string]func() transaction{
		"sql":          d.begin,
		"another pool": open(d.t, d.url).begin,
		"embedding": func() transaction {
			tx := d.begin()
			tx.tx = &struct{ *sql.Tx }{tx.tx.(*sql.Tx)}
			return tx
		},
		"wrapping": func() transaction {
			tx := d.begin()
			tx.tx = wrapper{Tx: tx.tx.(*sql.Tx), Pool: d.DB}
			return tx
		},
		"bun": func() transaction {
			tx, err := d.bun().BeginTx(ctx, nil)
			require.NoError(d.t, err)
			return transaction{tx, tx.Commit, tx.Rollback}
		},
	}
	if d.postgres() {
		pool := d.pgx()
		kinds["pgx"] = func() transaction {
			tx, err := pool.Begin(ctx)
			require.NoError(d.t, err)
			return transaction{tx, func() error { return tx.Commit(ctx) }, func() error { return tx.Rollback(ctx) }}
		}
	}
	return kinds
}

func TestAMessageExistsOnlyIfItsTransactionCommits(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, d := t.Context(), open(t, url)
		for kind, begin := range d.transactions() {
			tx := begin()
			require.NoError(t, d.store.EnqueueTx(ctx, tx.tx, message("lost"), message("lost too")))
			require.NoError(t, tx.rollback())

			tx = begin()
			require.NoError(t, d.store.EnqueueTx(ctx, tx.tx, message(kind)))
			require.ErrorIs(t, d.store.EnqueueTx(ctx, tx.tx, message(kind), message(kind+" 2")), outbox.ErrDuplicate)
			require.ErrorIs(t, d.store.EnqueueTx(ctx, tx.tx, outbox.Message{Topic: "t"}), outbox.ErrInvalidMessage)
			require.NoError(t, tx.commit())
			require.Equal(t, []string{kind, kind + " 2"}, ids(d.claim(request()).Entries))
		}
	})
}

func TestEnqueueTxRefusesWhatIsNoTransaction(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		others := []any{
			nil, d.DB, d.bun(), bun.Conn{}, bun.Tx{}, (*bun.Tx)(nil), (*sql.Tx)(nil), &sql.Conn{}, &pgx.Conn{},
			struct{ *sql.DB }{d.DB}, wrapper{Pool: d.DB},
		}
		if d.postgres() {
			others = append(others, d.pgx())
		}
		for _, other := range others {
			require.ErrorIs(t, d.store.EnqueueTx(t.Context(), other, message("a")), sqlstore.ErrNotTransaction, "%T", other)
		}
		require.Empty(t, outboxtest.Enqueued(t, d.store, "t"))
	})
}

func TestABulkEnqueueIsAtomic(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.exec("CREATE UNIQUE INDEX one_of_each_tenant ON outbox_messages (tenant_id)")
		last := 2
		if d.postgres() {
			last = 5000 // One more than fits a statement.
		}
		messages := make([]outbox.Message, last+2)
		for i := range messages {
			messages[i] = message(fmt.Sprint(i % (last + 1)))
		}
		messages[0].Tenant, messages[last].Tenant = "x", "x"
		require.ErrorContains(t, d.store.Enqueue(t.Context(), messages...), "tenant")
		require.Empty(t, outboxtest.Enqueued(t, d.store, "t"))

		messages[0].Tenant = ""
		require.Equal(t, &outbox.DuplicateError{IDs: []string{"0"}}, d.store.Enqueue(t.Context(), messages...))
		stats, err := d.store.Stats(t.Context(), "t")
		require.NoError(t, err)
		require.Equal(t, last+1, stats.Pending)
	})
}

func TestALateCommitIsNotHidden(t *testing.T) {
	d := open(t, testenv.PostgresURL(t))
	late, early := message("late"), message("early")
	late.Key, early.Key = "k", "k"
	tx := d.begin()
	require.NoError(t, d.store.EnqueueTx(t.Context(), tx.tx, late))
	require.NoError(t, d.store.Enqueue(t.Context(), early))
	lease := d.claim(request())
	require.Equal(t, []string{"early"}, ids(lease.Entries))
	require.NoError(t, d.store.Finish(t.Context(), lease, []outbox.Outcome{{Status: outbox.StatusAcked}}))
	require.NoError(t, tx.commit())
	require.Equal(t, []string{"late"}, ids(d.claim(request()).Entries))
}

func TestAClaimWaitsForNoLockedRowAndKeepsNoTransaction(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	d := open(t, testenv.PostgresURL(t))
	require.NoError(t, d.store.Enqueue(ctx, message("locked"), message("free")))
	tx, err := d.BeginTx(ctx, nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(ctx, "SELECT FROM outbox_messages WHERE id = 'locked' FOR UPDATE")
	require.NoError(t, err)
	require.Equal(t, []string{"locked", "free"}, ids(d.claim(request()).Entries))
	_, err = tx.ExecContext(ctx, "SELECT FROM outbox_messages, outbox_leases FOR UPDATE NOWAIT")
	require.NoError(t, err)
	require.NoError(t, tx.Rollback())
}

const patience = 30 * time.Second

// deliveries runs a worker that never polls, and returns the ids that it gets.
func (d database) deliveries(t *testing.T, topic string) func() string {
	t.Helper()
	got := make(chan string, 1000)
	worker, err := outbox.NewWorker(d.store, outbox.Config{
		Topic: topic, PollInterval: time.Hour, Lease: time.Hour,
		Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
			for _, delivery := range batch {
				got <- delivery.ID
			}
			return nil
		}),
	})
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- worker.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-done) })
	return func() string {
		select {
		case id := <-got:
			return id
		case <-time.After(patience):
			return "nothing"
		}
	}
}

func TestACommitWakesTheWorker(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		next := d.deliveries(t, "t")
		for kind, begin := range d.transactions() {
			for i := range 3 {
				tx, id := begin(), fmt.Sprint(kind, i)
				require.NoError(t, d.store.EnqueueTx(t.Context(), tx.tx, message(id)))
				require.NoError(t, tx.commit())
				require.Equal(t, id, next())
			}
		}
	})
}
