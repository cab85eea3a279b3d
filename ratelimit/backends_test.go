package ratelimit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
	"github.com/patrolsync/patrolsync/ratelimit/redislimit"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
)

func sqlBackends(t *testing.T, url string) (*sqllimit.Cache, *sqllimit.Blocks) {
	t.Helper()
	db := testenv.Open(t, url)
	require.NoError(t, sqllimit.Migrate(t.Context(), db))
	cache, err := sqllimit.New(t.Context(), db)
	require.NoError(t, err)
	blocks, err := sqllimit.NewBlocks(t.Context(), db)
	require.NoError(t, err)
	return cache, blocks
}

func TestCache(t *testing.T) {
	t.Run("memory", func(t *testing.T) { testCache(t, memlimit.New(nil)) })
	t.Run("redis", func(t *testing.T) {
		redis := testenv.NewRedis(t)
		testCache(t, redislimit.New(redis.Client, redis.Prefix))
	})
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		cache, _ := sqlBackends(t, url)
		testCache(t, cache)
	})
}

func testCache(t *testing.T, cache ratelimit.Cache) {
	get := func(userID int64) ratelimit.Usage {
		usage, err := cache.Get(t.Context(), userID)
		require.NoError(t, err)
		return usage
	}
	at := time.Date(2026, 10, 1, 19, 0, 0, 1000, time.UTC)
	full := ratelimit.Usage{Limit: 1000, Remaining: 7, Reset: at, BlockedUntil: at.Add(time.Second)}
	put := func(userID int64, ttl time.Duration) {
		got, err := cache.Update(t.Context(), userID, func(ratelimit.Usage) (ratelimit.Usage, time.Duration) { return full, ttl })
		require.NoError(t, err)
		require.Equal(t, full, got)
	}

	t.Run("keeps users apart", func(t *testing.T) {
		put(1, time.Hour)
		require.Equal(t, full, get(1))
		require.Zero(t, get(11))
	})
	t.Run("forgets", func(t *testing.T) {
		put(2, time.Millisecond)
		require.Eventually(t, func() bool { return get(2) == ratelimit.Usage{} }, 30*time.Second, 5*time.Millisecond)
	})
	t.Run("loses no update", func(t *testing.T) {
		var group errgroup.Group
		for range 16 {
			group.Go(func() error {
				_, err := cache.Update(t.Context(), 3, func(u ratelimit.Usage) (ratelimit.Usage, time.Duration) {
					u.Remaining++
					return u, time.Hour
				})
				return err
			})
		}
		require.NoError(t, group.Wait())
		require.Equal(t, 16, get(3).Remaining)
	})
	t.Run("carries a 429 to another replica", func(t *testing.T) {
		r := newRig(t, ratelimit.Config{Cache: cache})
		r.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: time.Hour})
		require.ErrorIs(t, r.write(t.Context()), osmclient.ErrRateLimited)
		r.requireRefused(r.replica().write(t.Context()), osmclient.ErrRateLimited)
		require.Equal(t, 1, r.Count())
	})
}

func TestBlockStore(t *testing.T) {
	t.Run("memory", func(t *testing.T) { testBlockStore(t, memlimit.NewBlocks()) })
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		_, blocks := sqlBackends(t, url)
		testBlockStore(t, blocks)
	})
}

func testBlockStore(t *testing.T, blocks ratelimit.BlockStore) {
	expect := func(want ratelimit.Block) {
		t.Helper()
		got, blocked, err := blocks.Get(t.Context())
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.Equal(t, want.Reason != "", blocked)
	}
	first := ratelimit.Block{Since: time.Date(2026, 10, 1, 19, 0, 0, 0, time.UTC), Reason: "it's the first"}
	require.NoError(t, blocks.Clear(t.Context()))
	expect(ratelimit.Block{})
	require.NoError(t, blocks.Set(t.Context(), first))
	require.NoError(t, blocks.Set(t.Context(), ratelimit.Block{Reason: "the second"}))
	expect(first)
	require.NoError(t, blocks.Clear(t.Context()))
	expect(ratelimit.Block{})
}

func TestABlockOutlivesARestartAndAnEmptiedRedis(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		redis := testenv.NewRedis(t)
		_, blocks := sqlBackends(t, url)
		r := newRig(t, ratelimit.Config{Cache: redislimit.New(redis.Client, redis.Prefix), Blocks: blocks})
		r.Inject(osmtest.Fault{Effect: osmtest.BlockHeader})
		require.ErrorIs(t, r.write(t.Context()), osmclient.ErrBlocked)

		redis.Empty(t)
		_, r.cfg.Blocks = sqlBackends(t, url)
		restarted := r.replica()
		r.requireRefused(restarted.write(t.Context()), osmclient.ErrBlocked)
		require.Equal(t, 1, r.Count())
		require.NoError(t, restarted.guard.Unblock(t.Context()))
		require.NoError(t, r.write(t.Context()))
	})
}
