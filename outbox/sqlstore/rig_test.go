package sqlstore_test

import (
	"context"
	"database/sql"
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// A ledger is a database whose handlers record each message in the table effects, and enqueue a receipt for it.
type ledger struct {
	database
	// native, if set, gives the handlers their transactions.
	native *pgstore.Store
}

// A step runs in a handler's transaction, after it has written for these messages.
type step func(ctx context.Context, tx any, batch []outbox.Delivery) error

func succeed(context.Context, any, []outbox.Delivery) error { return nil }

func openLedger(t *testing.T, kind, url string) ledger {
	t.Helper()
	l := ledger{database: open(t, url)}
	l.exec("CREATE TABLE IF NOT EXISTS effects (id text)")
	if kind == "pgx" {
		pool, err := pgxpool.New(t.Context(), url)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		l.native, err = pgstore.New(t.Context(), pool, pgstore.Config{})
		require.NoError(t, err)
	}
	return l
}

func eachLedger(t *testing.T, test func(t *testing.T, l ledger), kinds ...string) {
	t.Helper()
	if kinds == nil {
		kinds = []string{"pgx", "sql", "sqlite"}
	}
	for _, kind := range kinds {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			newURL := testenv.PostgresURL
			if kind == "sqlite" {
				newURL = testenv.SQLiteURL
			}
			test(t, openLedger(t, kind, newURL(t)))
		})
	}
}

func (l ledger) write(ctx context.Context, tx any, then step, batch ...outbox.Delivery) (err error) {
	for _, d := range batch {
		if native, ok := tx.(pgx.Tx); ok {
			_, err = native.Exec(ctx, "INSERT INTO effects VALUES ($1)", d.ID)
		} else {
			_, err = tx.(*sql.Tx).ExecContext(ctx, "INSERT INTO effects VALUES ($1)", d.ID)
		}
		if err == nil {
			err = l.store.EnqueueTx(ctx, tx, outbox.Message{Topic: "receipts", Key: d.ID, Payload: []byte(`{}`)})
		}
		if err != nil {
			return err
		}
	}
	return then(ctx, tx, batch)
}

func (l ledger) each(then step) outbox.Handler {
	if l.native != nil {
		return l.native.EachTx(func(ctx context.Context, tx pgx.Tx, d outbox.Delivery) error { return l.write(ctx, tx, then, d) })
	}
	return l.store.EachTx(func(ctx context.Context, tx *sql.Tx, d outbox.Delivery) error { return l.write(ctx, tx, then, d) })
}

func (l ledger) batch(then step) outbox.Handler {
	if l.native != nil {
		return l.native.BatchTx(func(ctx context.Context, tx pgx.Tx, b []outbox.Delivery) error { return l.write(ctx, tx, then, b...) })
	}
	return l.store.BatchTx(func(ctx context.Context, tx *sql.Tx, b []outbox.Delivery) error { return l.write(ctx, tx, then, b...) })
}

// add enqueues messages whose keys are the first letters of their ids.
func (d database) add(ids string) {
	d.t.Helper()
	for id := range strings.FieldsSeq(ids) {
		m := message(id)
		m.Key = id[:1]
		require.NoError(d.t, d.store.Enqueue(d.t.Context(), m))
	}
}

func (d database) column(query string) string {
	d.t.Helper()
	rows, err := d.QueryContext(d.t.Context(), query)
	require.NoError(d.t, err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		values = append(values, "")
		require.NoError(d.t, rows.Scan(&values[len(values)-1]))
	}
	require.NoError(d.t, rows.Err())
	return strings.Join(values, " ")
}

// expect checks the effects and the receipts, and each message's status and spent attempts.
func (l ledger) expect(effects, statuses string) {
	l.t.Helper()
	require.Equal(l.t, effects, l.column("SELECT id FROM effects ORDER BY id"))
	require.Equal(l.t, effects, l.column("SELECT partition_key FROM outbox_messages WHERE topic = 'receipts' ORDER BY 1"))
	require.Equal(l.t, statuses, l.column("SELECT status || attempt_count FROM outbox_deliveries WHERE topic = 't' ORDER BY id"))
	if l.postgres() && !strings.Contains(statuses, "claimed") {
		require.Empty(l.t, l.column("SELECT token FROM outbox_acks"))
	}
}

// worker has a clock that stands still, so that a busy machine does not cut a batch short.
func (d database) worker(cfg outbox.Config) *outbox.Worker {
	d.t.Helper()
	now := time.Now()
	cfg.Topic, cfg.Logger, cfg.Now = "t", slog.New(slog.DiscardHandler), func() time.Time { return now }
	cfg.Backoff = func(int) time.Duration { return time.Hour }
	worker, err := outbox.NewWorker(d.store, cfg)
	require.NoError(d.t, err)
	return worker
}

func (d database) drain(cfg outbox.Config) {
	d.t.Helper()
	require.NoError(d.t, d.worker(cfg).Drain(d.t.Context()))
}

// expireLeases does what the passing of time would.
func (d database) expireLeases() {
	d.exec("UPDATE outbox_leases SET expires_at = 1 WHERE ended_at = 0")
}

func (d database) left() []string { return ids(outboxtest.Enqueued(d.t, d.store, "t")) }
