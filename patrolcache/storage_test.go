package patrolcache_test

import (
	"context"
	"errors"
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

var errDiskFull = errors.New("the disk is full")

// badStore can be read, and does with a write whatever its fault says.
type badStore struct {
	kv.Store
	failing *atomic.Bool
	fault   error
}

func (s badStore) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if s.failing.Load() {
		return s.fault == nil, s.fault
	}
	return s.Store.CompareAndSwap(ctx, key, old, next, ttl)
}

type badLogins struct {
	credentials.Store
	failing *atomic.Bool
}

func (s badLogins) Put(ctx context.Context, r credentials.Record, old int64) (bool, error) {
	if s.failing.Load() {
		return false, errDiskFull
	}
	return s.Store.Put(ctx, r, old)
}

// onADisk gives a test one machine, whose disk it can fill and whose process it can start.
func onADisk(t *testing.T, fault error, test func(t *testing.T, full *atomic.Bool, start func() fixture)) {
	t.Helper()
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) {
		var full atomic.Bool
		b.Snapshots, b.Logins = badStore{b.Snapshots, &full, fault}, badLogins{b.Logins, &full}
		b.Locker = kv.NewLocker(b.Snapshots)
		osm := b.NewOSM(t)
		test(t, &full, func() fixture { return newFixture(t, b, osm) })
	})
}

// poll makes a board's request ten times a second for 30 seconds, and returns the last result.
func (f fixture) poll() (last patrolcache.Result) {
	f.t.Helper()
	f.osm.ResetCalls()
	for range 300 {
		last = f.get(board)
		time.Sleep(100 * time.Millisecond)
	}
	return last
}

func TestAStoreThatKeepsNoWriteTurnsNoPollIntoACall(t *testing.T) {
	for name, fault := range map[string]error{"a full disk": errDiskFull, "a store that forgets at once": nil} {
		t.Run(name, func(t *testing.T) {
			onADisk(t, fault, func(t *testing.T, full *atomic.Bool, start func() fixture) {
				f := start()
				f.get(board)
				full.Store(true)
				time.Sleep(6 * time.Minute)
				f.osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 9)
				require.EqualValues(t, 9, f.poll().Snapshot.Patrols[0].Points)
				require.Equal(t, 1, f.osm.Count())

				time.Sleep(6 * time.Minute)
				remove := f.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
				require.EqualValues(t, 9, f.poll().Snapshot.Patrols[0].Points, "the fallback is the newest snapshot")
				require.Equal(t, 2, f.osm.Count(), "one call, and one after 15 s")
				remove()

				full.Store(false)
				f.osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 10)
				start().get(board)
				require.EqualValues(t, 10, f.poll().Snapshot.Patrols[0].Points, "another replica's later read is taken up")
				require.Zero(t, f.osm.Count())
			})
		})
	}
}

func TestALoginLostToAFullDiskIsRefusedOnce(t *testing.T) {
	onADisk(t, errDiskFull, func(t *testing.T, full *atomic.Bool, start func() fixture) {
		f := start()
		f.get(board)
		full.Store(true)
		time.Sleep(6 * time.Minute)
		f.osm.ExpireTokens(osmtest.Leader)
		require.True(t, f.poll().Stale)
		require.Equal(t, 1, f.osm.Count(osmclient.EndpointToken), "this refresh could not be saved")

		f = start()
		require.True(t, f.poll().Stale)
		require.Equal(t, []int{1, 1}, []int{f.reads(), f.osm.Count(osmclient.EndpointToken)})
		time.Sleep(20 * time.Minute)
		require.True(t, f.poll().Stale)
		require.Zero(t, f.osm.Count())
	})
}

func TestAProfileThatCannotBeSavedIsNotReadForEachPoll(t *testing.T) {
	onADisk(t, errDiskFull, func(t *testing.T, full *atomic.Bool, start func() fixture) {
		f := start()
		f.get(board)
		time.Sleep(24*time.Hour - time.Minute)
		f.get(board)
		full.Store(true)
		time.Sleep(6 * time.Minute)
		require.False(t, f.poll().Stale)
		require.Equal(t, []int{1, 1}, []int{f.osm.Count(osmclient.EndpointProfile), f.reads()})
	})
}
