package credentials_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

func TestAClockThatIsPutBackDoesNotFreezeAProfile(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		fast := r
		fast.cfg.Now = func() time.Time { return time.Now().AddDate(1, 0, 0) }
		fast.replica().signIn(leader)
		account, err := r.logins.Account(ctx, leader)
		require.NoError(t, err)
		require.Zero(t, account.ReadAt, "whoever goes by its age must read it again")

		r.SetRight(leader, osmtest.Cubs, osmtest.Hidden)
		account, err = r.logins.ReadProfile(ctx, leader)
		require.NoError(t, err)
		_, listed := account.Section(osmtest.Cubs)
		require.False(t, listed)
	})
}

// dyingStore answers one Get. Its connection then goes silent for an hour.
type dyingStore struct {
	credentials.Store
	gets atomic.Int32
}

func (s *dyingStore) Get(ctx context.Context, userID int64) (credentials.Record, error) {
	if s.gets.Add(1) == 1 {
		return s.Store.Get(ctx, userID)
	}
	select {
	case <-ctx.Done():
	case <-time.After(time.Hour):
	}
	return credentials.Record{}, errDown
}

func TestAReplicaOnADeadConnectionGivesUpItsTurnToRefresh(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		r.cfg.Locker = memstore.NewLocker(nil)
		stuck, healthy := r, r.replica()
		stuck.cfg.Store = &dyingStore{Store: r.store}
		stuck = stuck.replica()
		r.ExpireTokens(leader)
		var running sync.WaitGroup
		defer running.Wait()
		running.Go(func() { _ = stuck.read(ctx) })
		time.Sleep(time.Second)

		began := time.Now()
		require.NoError(t, healthy.read(ctx))
		require.Less(t, time.Since(began), time.Minute)
	})
}

func TestARefusalThatCannotBeSavedIsNotAskedForAgain(t *testing.T) {
	inBubble(t, func(ctx context.Context, t *testing.T, r rig) {
		r.Revoke(leader)
		r.store.failures.Store(1000)
		for range 30 {
			require.ErrorIs(t, r.read(ctx), osmclient.ErrRevoked)
		}
		require.Equal(t, 2, r.Count(), "one read and one refresh")
		require.True(t, r.needsSignIn(leader))

		r.store.failures.Store(0)
		running, stop := context.WithTimeout(ctx, 10*time.Second)
		defer stop()
		require.NoError(t, r.logins.Run(running))
		require.True(t, r.replica().needsSignIn(leader))
		r.signIn(leader)
		require.NoError(t, r.read(ctx))
	})
}
