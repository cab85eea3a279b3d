package kv_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/kv"
	"github.com/patrolsync/patrolsync/internal/kv/memkv"
	"github.com/patrolsync/patrolsync/internal/kv/rediskv"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
)

func eachStore(t *testing.T, test func(*testing.T, kv.Store)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { test(t, memkv.New(nil)) })
	t.Run("redis", func(t *testing.T) {
		redis := testenv.NewRedis(t)
		test(t, rediskv.New(redis.Client, redis.Prefix))
	})
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		require.NoError(t, sqlkv.Schema.Migrate(t.Context(), db))
		store, err := sqlkv.New(t.Context(), db)
		require.NoError(t, err)
		test(t, store)
	})
}

func swap(t *testing.T, s kv.Store, old, next string, ttl time.Duration) bool {
	t.Helper()
	swapped, err := s.CompareAndSwap(t.Context(), "it's ?", []byte(old), []byte(next), ttl)
	require.NoError(t, err)
	return swapped
}

func get(t *testing.T, s kv.Store) string {
	t.Helper()
	value, err := s.Get(t.Context(), "it's ?")
	require.NoError(t, err)
	return string(value)
}

func TestCompareAndSwap(t *testing.T) {
	eachStore(t, func(t *testing.T, s kv.Store) {
		const binary = "\x00\xff'"
		require.True(t, swap(t, s, "", "", 0))
		require.False(t, swap(t, s, "1", "2", 0))
		require.True(t, swap(t, s, "", "1", 0))
		require.False(t, swap(t, s, "", "2", 0))
		require.False(t, swap(t, s, "", "", 0))
		require.False(t, swap(t, s, "01", "", 0))
		require.True(t, swap(t, s, "1", binary, time.Hour))
		require.Equal(t, binary, get(t, s))
		require.True(t, swap(t, s, binary, "", 0))
		require.Empty(t, get(t, s))
	})
}

func TestAnExpiredValueIsGone(t *testing.T) {
	eachStore(t, func(t *testing.T, s kv.Store) {
		require.True(t, swap(t, s, "", "old", time.Millisecond))
		require.Eventually(t, func() bool { return get(t, s) == "" }, 10*time.Second, time.Millisecond)
		require.False(t, swap(t, s, "old", "new", 0))
		require.False(t, swap(t, s, "old", "", 0))
		require.True(t, swap(t, s, "", "new", 0))
	})
}

func TestConcurrentUpdatesLoseNothing(t *testing.T) {
	eachStore(t, func(t *testing.T, s kv.Store) {
		var writers errgroup.Group
		for range 12 {
			writers.Go(func() error {
				_, err := kv.UpdateJSON(t.Context(), s, "count", func(n int) (int, time.Duration) { return n + 1, 0 })
				return err
			})
		}
		require.NoError(t, writers.Wait())
		count, err := kv.GetJSON[int](t.Context(), s, "count")
		require.NoError(t, err)
		require.Equal(t, 12, count)
	})
}
