package pgstore_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"runtime/pprof"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// run runs a worker until the test ends, and returns the ids that it gets. Unless cfg says otherwise, it never polls.
func (d database) run(t *testing.T, cfg outbox.Config) <-chan string {
	t.Helper()
	got := make(chan string, 100)
	d.runInto(t, cfg, got)
	return got
}

func (d database) runInto(t *testing.T, cfg outbox.Config, got chan<- string) {
	t.Helper()
	if cfg.PollInterval == 0 {
		cfg.PollInterval, cfg.Lease = time.Hour, time.Hour
	}
	cfg.Logger = slog.New(slog.NewTextHandler(t.Output(), nil))
	cfg.Handler = outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
		for _, delivery := range batch {
			got <- delivery.ID
		}
		return nil
	})
	worker, err := outbox.NewWorker(d.store, cfg)
	require.NoError(t, err)
	done := make(chan error)
	go func() { done <- worker.Run(t.Context()) }()
	t.Cleanup(func() { require.NoError(t, <-done) })
}

// watch returns once the watch has begun.
func (d database) watch(t *testing.T, topic string) (woken chan struct{}, done chan error) {
	t.Helper()
	woken, done = make(chan struct{}, 10), make(chan error, 1)
	go func() { done <- d.store.Watch(t.Context(), topic, func() { woken <- struct{}{} }) }()
	receive(t, woken)
	return woken, done
}

func receive[T any](t *testing.T, c <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "timed out")
	}
	return value
}

// Tests share a database, and so a channel: each of these has its own topic.
func messageOn(topic, id string) outbox.Message {
	m := message(id)
	m.Topic = topic
	return m
}

func TestATransactionThatDidNotNotifyStillWakesAnotherProcess(t *testing.T) {
	t.Parallel()
	producer, topic := open(t, testenv.PostgresURL(t)), rand.Text()
	got := producer.restart().run(t, outbox.Config{Topic: topic})

	// They enqueue in one burst, so most do not notify, and commit in reverse.
	for i := range 8 {
		tx, err := producer.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		defer func() { // Deferred calls run in reverse.
			require.NoError(t, tx.Commit())
			require.Equal(t, fmt.Sprint(i), receive(t, got))
		}()
		require.NoError(t, producer.store.InSQL(tx).Enqueue(t.Context(), messageOn(topic, fmt.Sprint(i))))
	}
}

func TestARedriveWakesAnotherProcess(t *testing.T) {
	t.Parallel()
	operator, topic := open(t, testenv.PostgresURL(t)), rand.Text()
	operator.exec("INSERT INTO outbox_messages (id, topic, payload) VALUES ('a', $1, '1')", topic)
	req := request()
	req.Topic = topic
	operator.finish(operator.claim(req), dead)
	woken, _ := operator.restart().watch(t, topic)
	_, err := operator.store.RedriveAll(t.Context(), topic)
	require.NoError(t, err)
	receive(t, woken)
}

func TestWatchersShareOneConnectionAndEndWithIt(t *testing.T) {
	t.Parallel()
	name := rand.Text()
	d := open(t, withSetting(t, testenv.PostgresURL(t), "application_name", name))
	var all []chan error
	for i := range 120 {
		_, done := d.watch(t, fmt.Sprint(name, i))
		all = append(all, done)
	}
	require.Equal(t, 1, d.count(`SELECT count(pg_terminate_backend(pid)) FROM pg_stat_activity
		WHERE application_name = $1 AND query ~ '^(LISTEN|SHOW)'`, name))
	for _, done := range all {
		require.Error(t, receive(t, done))
	}
	d.watch(t, name)
}

// checks counts the statements that ask whether a transaction has ended.
type checks struct{ atomic.Int64 }

func (c *checks) TraceQueryStart(ctx context.Context, _ *pgx.Conn, data pgx.TraceQueryStartData) context.Context {
	if strings.Contains(data.SQL, "pg_visible_in_snapshot") {
		c.Add(1)
	}
	return ctx
}

func (*checks) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData) {}

// It counts goroutines, so it runs alone.
func TestAnImportHasOneFollowerAtABoundedRate(t *testing.T) {
	d, counted := open(t, testenv.PostgresURL(t)), &checks{}
	cfg := d.pool.Config()
	cfg.ConnConfig.Tracer = counted
	var err error
	d.pool, err = pgxpool.NewWithConfig(t.Context(), cfg)
	require.NoError(t, err)
	defer d.pool.Close()
	d = d.restart()

	began := time.Now()
	require.NoError(t, pgx.BeginFunc(t.Context(), d.pool, func(tx pgx.Tx) error {
		for range 1000 {
			require.NoError(t, d.store.In(tx).Enqueue(t.Context(), message("")))
		}
		var stacks strings.Builder
		require.NoError(t, pprof.Lookup("goroutine").WriteTo(&stacks, 2))
		require.Equal(t, 1, strings.Count(stacks.String(), "(*notifier).run("))
		return nil
	}))
	require.LessOrEqual(t, counted.Load(), 10+time.Since(began).Milliseconds()/100)
}
