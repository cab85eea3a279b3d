// Package ratelimittest has the conformance suites for a ratelimit.Cache and a
// ratelimit.BlockStore.
package ratelimittest

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/kv/kvsuite"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// TestCache checks that a cache keeps the promises of [ratelimit.Cache].
// newCache returns an empty cache for each case. One case waits in real time
// for an entry of 1 ms to expire, for up to 15 s.
func TestCache(t *testing.T, newCache func(*testing.T) ratelimit.Cache) {
	t.Helper()
	t.Run("users are apart", func(t *testing.T) {
		cache := newCache(t)
		want := put(t, cache, 1, time.Hour)
		require.Equal(t, want, get(t, cache, 1))
		require.Zero(t, get(t, cache, 11))
		require.Zero(t, get(t, cache, 1<<40+1))
	})
	t.Run("an entry expires", func(t *testing.T) {
		cache := newCache(t)
		put(t, cache, 1, time.Millisecond)
		for deadline := time.Now().Add(kvsuite.Patience); get(t, cache, 1) != (ratelimit.Usage{}); time.Sleep(10 * time.Millisecond) {
			require.True(t, time.Now().Before(deadline), "the entry did not expire")
		}
	})
	t.Run("concurrent updates lose nothing", func(t *testing.T) {
		cache := newCache(t)
		var group errgroup.Group
		for range 16 {
			group.Go(func() error {
				_, err := cache.Update(t.Context(), 1, func(u ratelimit.Usage) (ratelimit.Usage, time.Duration) {
					time.Sleep(time.Millisecond) // Lets another update in, if the cache allows it.
					u.Remaining++
					return u, time.Hour
				})
				return err
			})
		}
		require.NoError(t, group.Wait())
		require.Equal(t, 16, get(t, cache, 1).Remaining)
	})
	t.Run("a 429 reaches another replica", func(t *testing.T) {
		cache, fake := newCache(t), osmtest.NewT(t, osmtest.Config{}).AddSample()
		fake.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: time.Hour})
		for range 2 {
			replica, err := ratelimit.New(ratelimit.Config{Client: fake.Client(), Cache: cache, Blocks: memlimit.NewBlocks()})
			require.NoError(t, err)
			_, _, err = replica.Profile(t.Context(), fake.Auth(osmtest.Leader))
			require.ErrorIs(t, err, osmclient.ErrRateLimited)
		}
		require.Equal(t, 1, fake.Count())
	})
}

func someTime() time.Time { return time.Date(2026, 10, 1, 19, 0, 0, 0, time.UTC) }

func put(t *testing.T, cache ratelimit.Cache, userID int64, ttl time.Duration) ratelimit.Usage {
	t.Helper()
	want := ratelimit.Usage{Limit: 1000, Remaining: 7, Reset: someTime(), BlockedUntil: someTime().Add(time.Second)}
	got, err := cache.Update(t.Context(), userID, func(ratelimit.Usage) (ratelimit.Usage, time.Duration) { return want, ttl })
	require.NoError(t, err)
	require.Equal(t, want, inUTC(got))
	return want
}

func get(t *testing.T, cache ratelimit.Cache, userID int64) ratelimit.Usage {
	t.Helper()
	usage, err := cache.Get(t.Context(), userID)
	require.NoError(t, err)
	return inUTC(usage)
}

// inUTC lets a backend return times in any zone.
func inUTC(u ratelimit.Usage) ratelimit.Usage {
	u.Reset, u.BlockedUntil = u.Reset.UTC(), u.BlockedUntil.UTC()
	return u
}

// TestBlockStore checks that a store keeps the promises of [ratelimit.BlockStore].
// newStore returns an empty store for each case. The suite cannot restart your
// database, so test yourself that a block outlives that.
func TestBlockStore(t *testing.T, newStore func(*testing.T) ratelimit.BlockStore) {
	t.Helper()
	first := ratelimit.Block{Since: someTime(), Reason: "it's the first"}
	second := ratelimit.Block{Since: someTime().Add(time.Hour), Reason: "the second"}
	t.Run("the first block stays", func(t *testing.T) {
		store := newStore(t)
		require.NoError(t, store.Set(t.Context(), first))
		require.NoError(t, store.Set(t.Context(), second))
		requireBlock(t, store, first)
	})
	t.Run("a block is lifted and set again", func(t *testing.T) {
		store := newStore(t)
		for _, block := range []ratelimit.Block{first, second} {
			require.NoError(t, store.Clear(t.Context()))
			_, blocked, err := store.Get(t.Context())
			require.NoError(t, err)
			require.False(t, blocked)
			require.NoError(t, store.Set(t.Context(), block))
			requireBlock(t, store, block)
		}
	})
	t.Run("replicas that set a block at once agree on it", func(t *testing.T) {
		store, seen := newStore(t), make([]ratelimit.Block, 8)
		var group errgroup.Group
		for i := range seen {
			group.Go(func() (err error) {
				if err = store.Set(t.Context(), ratelimit.Block{Since: someTime(), Reason: strconv.Itoa(i)}); err == nil {
					seen[i], _, err = store.Get(t.Context())
				}
				return err
			})
		}
		require.NoError(t, group.Wait())
		for _, block := range seen {
			requireBlock(t, store, block)
		}
	})
}

func requireBlock(t *testing.T, store ratelimit.BlockStore, want ratelimit.Block) {
	t.Helper()
	got, blocked, err := store.Get(t.Context())
	require.NoError(t, err)
	require.True(t, blocked)
	require.Equal(t, want.Reason, got.Reason)
	require.WithinDuration(t, want.Since, got.Since, 0)
}
