package ratelimit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmclienttest"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
	"github.com/patrolsync/patrolsync/ratelimit/ratelimittest"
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
	t.Run("memory", func(t *testing.T) {
		ratelimittest.TestCache(t, func(*testing.T) ratelimit.Cache { return memlimit.New(nil) })
	})
	t.Run("redis", func(t *testing.T) {
		ratelimittest.TestCache(t, func(t *testing.T) ratelimit.Cache {
			redis := testenv.NewRedis(t)
			return redislimit.New(redis.Client, redis.Prefix)
		})
	})
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ratelimittest.TestCache(t, func(t *testing.T) ratelimit.Cache {
			cache, _ := emptySQLBackends(t, url)
			return cache
		})
	})
}

func TestBlockStore(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ratelimittest.TestBlockStore(t, func(t *testing.T) ratelimit.BlockStore {
			_, blocks := emptySQLBackends(t, url)
			return blocks
		})
	})
}

func emptySQLBackends(t *testing.T, url string) (*sqllimit.Cache, *sqllimit.Blocks) {
	t.Helper()
	cache, blocks := sqlBackends(t, url)
	_, err := testenv.Open(t, url).ExecContext(t.Context(), "DELETE FROM patrolsync_values")
	require.NoError(t, err)
	return cache, blocks
}

func TestAGuardedClientConforms(t *testing.T) {
	osmclienttest.TestClient(t, func(t *testing.T, fake *osmtest.Fake, _ string) osmclient.Client {
		return guardOf(t, fake.Client())
	})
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
