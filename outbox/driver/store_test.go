package driver_test

import (
	"context"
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
