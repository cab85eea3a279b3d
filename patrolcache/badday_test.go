package patrolcache_test

import (
	"context"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/backendtest"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// silence is a call on a connection that has died without closing.
func silence(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-time.After(time.Hour):
	}
	return context.DeadlineExceeded
}

type silentStore struct{}

func (silentStore) Get(ctx context.Context, _ string) ([]byte, error) { return nil, silence(ctx) }

func (silentStore) CompareAndSwap(ctx context.Context, _ string, _, _ []byte, _ time.Duration) (bool, error) {
	return false, silence(ctx)
}

func TestASilentStoreCountsAsOneThatIsDown(t *testing.T) {
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) {
		b.Snapshots, b.Locker = silentStore{}, kv.NewLocker(silentStore{})
		f, began := newFixture(t, b, b.NewOSM(t)), time.Now()
		f.get(leader)
		require.True(t, f.get(other).FromCache)
		_, err := f.Read(t.Context(), osmtest.Leader, osmtest.Scouts, nil)
		require.NoError(t, err)
		require.Less(t, time.Since(began), time.Minute)
	})
}

func TestAReaderOnADeadConnectionGivesUpItsTurn(t *testing.T) {
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) {
		osm := b.NewOSM(t)
		stuck, healthy := newFixture(t, b, osm), newFixture(t, b, osm)
		stuck.get(leader)
		time.Sleep(5 * time.Minute)
		done := make(chan struct{})
		defer func() { <-done }()
		go func() {
			defer close(done)
			_, _ = stuck.Get(t.Context(), leader, func(ctx context.Context) (map[int64]int64, error) { return nil, silence(ctx) })
		}()
		time.Sleep(61 * time.Second)
		require.False(t, healthy.get(other).Stale)
	})
}

func TestAnOSMSlowerThanAnyReadIsBackedOffFrom(t *testing.T) {
	inMemory(t, func(t *testing.T, f fixture) {
		f.osm.Inject(osmtest.Fault{Before: func(ctx context.Context, _ osmtest.Call) { <-ctx.Done() }})
		// The read's minute ends while OSM is being called, and before the client's own timeout.
		_, err := f.Get(t.Context(), leader, func(context.Context) (map[int64]int64, error) {
			time.Sleep(55 * time.Second)
			return nil, nil
		})
		require.ErrorIs(t, err, osmclient.ErrUnavailable)
		f.refuses(other, osmclient.ErrUnavailable)
		require.Equal(t, 1, f.reads())
	})
}

// afterAWrongClock runs before while the clock is 20 days fast, and after once it has been put right.
func afterAWrongClock(t *testing.T, before, after func(fixture)) {
	t.Helper()
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) {
		var fast atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(fast.Load())) }
		osm := b.NewOSM(t)
		cfg := b.Replica(t, osm, nil)
		logins, err := credentials.New(credentials.Config{Store: b.Logins, OSM: cfg.OSM, Keys: [][]byte{make([]byte, credentials.KeySize)}, Now: now})
		require.NoError(t, err)
		cfg.Credentials, cfg.Now = logins, now
		cache, err := patrolcache.New(cfg)
		require.NoError(t, err)
		fast.Store(int64(20 * 24 * time.Hour))
		before(fixture{cache, t, osm})
		fast.Store(0)
		after(fixture{cache, t, osm})
	})
}

func TestAClockThatIsPutBack(t *testing.T) {
	t.Run("does not freeze the scores", func(t *testing.T) {
		afterAWrongClock(t, func(f fixture) { f.refresh() }, func(f fixture) {
			f.osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 9)
			require.EqualValues(f.t, 9, f.get(board).Snapshot.Patrols[0].Points)
			require.True(f.t, f.get(board).FromCache)
			require.False(f.t, f.refresh().FromCache)
		})
	})
	t.Run("does not hide a new term", func(t *testing.T) {
		afterAWrongClock(t, func(f fixture) {
			f.osm.SetTerms(osmtest.Scouts, term(1, -30, -2))
			f.refuses(board, patrolcache.ErrNotInTerm)
		}, func(f fixture) {
			f.osm.SetTerms(osmtest.Scouts, term(1, -30, -2), term(2, -1, 30))
			require.EqualValues(f.t, 2, f.get(board).Snapshot.TermID)
		})
	})
	for name, effect := range map[string]osmtest.Effect{"an outage": osmtest.BadGateway, "a refusal": osmtest.Forbidden} {
		t.Run("does not prolong "+name, func(t *testing.T) {
			afterAWrongClock(t, func(f fixture) {
				f.osm.Inject(osmtest.Fault{Effect: effect, Endpoint: osmclient.EndpointPatrols})
				_, err := f.Get(f.t.Context(), leader, nil)
				require.Error(f.t, err)
			}, func(f fixture) { require.False(f.t, f.get(leader).FromCache) })
		})
	}
	t.Run("keeps the fallback, and the wait between failed reads", func(t *testing.T) {
		afterAWrongClock(t, func(f fixture) { f.get(leader) }, func(f fixture) {
			f.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
			f.osm.ResetCalls()
			for range 3 {
				require.True(f.t, f.get(leader).Stale)
			}
			require.Equal(f.t, 1, f.osm.Count())
		})
	})
}
