package kv_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/kv/rediskv"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/kvtest"
)

func TestRedis(t *testing.T) {
	t.Parallel()
	kvtest.TestStore(t, func(t *testing.T) kv.Store {
		redis := testenv.NewRedis(t)
		return rediskv.New(redis.Client, redis.Prefix)
	})
}

func TestSQL(t *testing.T) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		require.NoError(t, sqlkv.Migrate(t.Context(), db))
		kvtest.TestStore(t, func(t *testing.T) kv.Store {
			_, err := db.ExecContext(t.Context(), "DELETE FROM patrolsync_values")
			require.NoError(t, err)
			store, err := sqlkv.New(t.Context(), db)
			require.NoError(t, err)
			return store
		})
	})
}
