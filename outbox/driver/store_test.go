package driver_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

// stalledLog holds its first transaction at the start until begin is closed, and then at the read until its context ends.
type stalledLog struct {
	driver.Log
	begin chan struct{}
	used  bool
}

type stalledTx struct{ driver.Tx }

func (stalledTx) Read(ctx context.Context, _ *driver.Cursor, _ driver.ReadRequest) (driver.Page, error) {
	<-ctx.Done()
	return driver.Page{}, ctx.Err()
}

func (l *stalledLog) Transact(ctx context.Context, topic, name string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	if l.used {
		return l.Log.Transact(ctx, topic, name, access, f)
	}
	l.used = true
	<-l.begin
	return l.Log.Transact(ctx, topic, name, access, func(ctx context.Context, tx driver.Tx) error { return f(ctx, stalledTx{tx}) })
}

func TestACallerThatGivesUpFailsNoCallThatSharedItsTransaction(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := memstore.New(memstore.Config{})
		req := outbox.ClaimRequest{Topic: "t", Limit: 1, TTL: time.Minute, MaxAttempts: 1}
		require.NoError(t, memory.Enqueue(t.Context(),
			outbox.Message{ID: "a", Topic: "t", Payload: []byte("1")}, outbox.Message{ID: "b", Topic: "t", Payload: []byte("1")}))
		first, err := memory.Claim(t.Context(), req)
		require.NoError(t, err)

		log := &stalledLog{Log: memory.Log(), begin: make(chan struct{})}
		store := driver.New(log)
		var (
			second                         outbox.Claim
			leaderErr, claimErr, finishErr error
		)
		leader, giveUp := context.WithCancel(t.Context())
		go func() { _, leaderErr = store.Claim(leader, req) }()
		synctest.Wait()
		go func() { second, claimErr = store.Claim(t.Context(), req) }()
		go func() {
			finishErr = store.Finish(t.Context(), first.Lease, []outbox.Outcome{{Status: outbox.StatusAcked}})
		}()
		synctest.Wait()
		close(log.begin)
		synctest.Wait()
		giveUp()
		synctest.Wait()

		require.ErrorIs(t, leaderErr, context.Canceled)
		require.NoError(t, claimErr)
		require.NoError(t, finishErr)
		require.Len(t, second.Lease.Entries, 1)
		require.Equal(t, "b", second.Lease.Entries[0].ID)
	})
}

// interruptedLog calls meanwhile before each read of messages by number.
type interruptedLog struct {
	driver.Log
	meanwhile func()
}

type interruptedTx struct {
	driver.Tx
	meanwhile func()
}

func (l interruptedLog) Transact(ctx context.Context, topic, name string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	return l.Log.Transact(ctx, topic, name, access, func(ctx context.Context, tx driver.Tx) error { return f(ctx, interruptedTx{tx, l.meanwhile}) })
}

func (t interruptedTx) Find(ctx context.Context, c *driver.Cursor, f driver.Filter) ([]driver.Record, error) {
	if f.Seqs != nil {
		t.meanwhile()
	}
	return t.Tx.Find(ctx, c, f)
}

// Only Postgres lets a claim commit during another subscription's transaction. The urgent message brings the other within retention's reach.
func TestRetentionKeepsAMessageThatAnotherSubscriptionClaimsMeanwhile(t *testing.T) {
	ctx, b := t.Context(), onPostgres(t)
	store := driver.New(b.Log)
	claim := func(subscription string, limit int) outbox.Lease {
		got, err := store.Claim(ctx, outbox.ClaimRequest{Topic: "t", Subscription: subscription, Limit: limit, TTL: time.Hour, MaxAttempts: 3})
		require.NoError(t, err)
		require.Len(t, got.Lease.Entries, limit)
		return got.Lease
	}
	finish := func(lease outbox.Lease, status outbox.Status) {
		require.NoError(t, store.Finish(ctx, lease, slices.Repeat([]outbox.Outcome{{Status: status}}, len(lease.Entries))))
	}
	_, err := b.db.ExecContext(ctx, "INSERT INTO outbox_messages (id, topic, payload, priority) SELECT n, 't', '1', n / 50 FROM generate_series(1, 50) n")
	require.NoError(t, err)
	finish(claim("", 50), outbox.StatusAcked)
	finish(claim("slow", 1), outbox.StatusAcked)

	var lease outbox.Lease
	cleaner := driver.New(interruptedLog{b.Log, sync.OnceFunc(func() { lease = claim("slow", 1) })})
	_, err = cleaner.Cleanup(ctx, "t", outbox.Retention{Acked: time.Microsecond})
	require.NoError(t, err)
	finish(lease, outbox.StatusPending)
	require.Equal(t, "1", claim("slow", 1).Entries[0].ID)
}
