package sqlstore_test

import (
	"context"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

// cancel cancels in a new transaction, and returns the function that ends it.
func (l ledger) cancel(found int, ids ...string) (end func(commit bool)) {
	l.t.Helper()
	ctx := l.t.Context()
	var tx any
	var ends map[bool]func() error
	if l.native != nil {
		conn, err := pgx.Connect(ctx, l.url)
		require.NoError(l.t, err)
		l.t.Cleanup(func() { _ = conn.Close(context.Background()) })
		native, err := conn.Begin(ctx)
		require.NoError(l.t, err)
		tx, ends = native, map[bool]func() error{true: func() error { return native.Commit(ctx) }, false: func() error { return native.Rollback(ctx) }}
	} else {
		standard, err := l.BeginTx(ctx, nil)
		require.NoError(l.t, err)
		tx, ends = standard, map[bool]func() error{true: standard.Commit, false: standard.Rollback}
	}
	removed, err := l.store.CancelTx(ctx, tx, ids...)
	require.NoError(l.t, err)
	require.Equal(l.t, found, removed)
	return func(commit bool) { require.NoError(l.t, ends[commit]()) }
}

func TestACancelCommitsOrRollsBackWithItsCaller(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		reminder := message("a1")
		reminder.Key, reminder.AvailableAt = "a", time.Now().Add(time.Hour)
		require.NoError(t, l.store.Enqueue(t.Context(), reminder))
		l.add("a2")
		drainBoth := func() {
			for _, name := range []string{"", "other"} {
				l.drain(outbox.Config{Subscription: name, Ordered: true, Handler: l.each(succeed)})
			}
		}
		drainBoth()
		l.cancel(1, "a1")(false)
		drainBoth()
		l.expect("", "pending0 pending0 pending0 pending0")

		odd := []string{"a1", "a1", "", "unknown", "\x00", "\xff", `"{,}\`}
		for i := range 2 * outbox.MaxPageSize {
			odd = append(odd, strconv.Itoa(i))
		}
		l.cancel(1, odd...)(true)
		drainBoth()
		l.expect("a2 a2", "acked0 acked0")
		l.cancel(0)(true)
		_, err := l.store.CancelTx(t.Context(), l.DB, "a2")
		require.ErrorIs(t, err, sqlstore.ErrNotTransaction)
	})
}

func TestCancellingWhatIsBeingOrHasBeenDelivered(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a b c")
		l.drain(outbox.Config{Handler: outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
			l.cancel(2, "a", "b")(true)
			return l.each(on("b", returning(errNo))).Handle(ctx, batch)
		})})
		l.expect("a c", "acked0") // The attempts that had been claimed went on, and the one that failed is not retried.

		l.cancel(1, "c")(true)
		l.drain(outbox.Config{Subscription: "later", Handler: l.each(succeed)})
		l.expect("a c", "")
		l.add("c")
		require.Equal(t, []string{"c"}, l.left())
	})
}

func TestAHandlerCancelsWithItsAck(t *testing.T) {
	eachLedger(t, func(_ *testing.T, l ledger) {
		l.add("a b")
		l.drain(outbox.Config{BatchSize: 1, Handler: l.each(func(ctx context.Context, tx any, _ []outbox.Delivery) error {
			_, err := l.store.CancelTx(ctx, tx, "a", "b")
			return err
		})})
		l.expect("a", "")
	})
}

// Retention and the operator delete under the subscription's lock, so if they waited, every claim would.
func TestAnOpenCancelHoldsUpNothingOnPostgres(t *testing.T) {
	eachLedger(t, func(t *testing.T, l ledger) {
		l.add("a")
		l.drain(outbox.Config{Handler: l.each(succeed)})
		l.add("b")
		end := l.cancel(2, "a", "b")
		_, err := l.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Nanosecond})
		require.NoError(t, err)
		cancelled, err := l.store.Edit(t.Context(), "t", outbox.ActionCancel, "b")
		require.NoError(t, err)
		require.Equal(t, 1, cancelled)
		end(false)
		l.drain(outbox.Config{Handler: l.each(succeed)})
		l.expect("a", "acked0")
	}, "pgx", "sql")
}

// The cancel commits, and another subscription hears of it, in the middle of the new one's first claim.
func TestANewSubscriptionHearsOfACancelOnPostgres(t *testing.T) {
	l := openLedger(t, "sql", testenv.PostgresURL(t))
	require.Empty(t, l.claim(request()).Entries)
	reminder := message("a1")
	reminder.Key, reminder.AvailableAt = "a", time.Now().Add(time.Hour)
	require.NoError(t, l.store.Enqueue(t.Context(), reminder))
	l.add("a2 b1 b2 c1")

	first := request()
	first.Subscription, first.Ordered = "new", true
	first.KeyLimit = func(string) int {
		l.cancel(1, "a1")(true)
		l.claim(request())
		return first.Limit
	}
	require.Equal(t, []string{"b1", "b2", "c1"}, ids(l.claim(first).Entries))
	first.KeyLimit = nil
	require.Equal(t, []string{"a2"}, ids(l.claim(first).Entries))
}
