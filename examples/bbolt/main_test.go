package main

import (
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/credentialstest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/dedupetest"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/kvtest"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/patrolcachetest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
	"github.com/patrolsync/patrolsync/ratelimit/ratelimittest"
)

func newDB(t *testing.T) *bbolt.DB {
	t.Helper()
	db, err := open(filepath.Join(t.TempDir(), "test.db"))
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, db.Close()) })
	return db
}

func newValues(t *testing.T) Values { return Values{newDB(t), time.Now} }

func TestValues(t *testing.T) {
	kvtest.TestStore(t, func(t *testing.T) kv.Store { return newValues(t) })
}

func TestLocker(t *testing.T) {
	outboxtest.TestLocker(t, func(t *testing.T) (outbox.Locker, func(time.Duration)) {
		var skipped atomic.Int64
		now := func() time.Time { return time.Now().Add(time.Duration(skipped.Load())) }
		return kv.NewLocker(Values{newDB(t), now}), func(d time.Duration) { skipped.Add(int64(d)) }
	})
}

func TestLimits(t *testing.T) {
	ratelimittest.TestCache(t, func(t *testing.T) ratelimit.Cache { return kvlimit.New(newValues(t)) })
	ratelimittest.TestBlockStore(t, func(t *testing.T) ratelimit.BlockStore { return kvlimit.NewBlocks(newValues(t)) })
}

func TestPatrolCache(t *testing.T) {
	patrolcachetest.TestStore(t, func(t *testing.T) patrolcache.Store { return newValues(t) })
}

func TestDedupe(t *testing.T) {
	dedupetest.TestStore(t, func(t *testing.T) dedupe.Store { return newValues(t) })
}

func TestLogins(t *testing.T) {
	credentialstest.TestStore(t, func(t *testing.T) credentials.Store { return Logins{newDB(t)} })
}

func TestSweepFreesOnlyWhatHasExpired(t *testing.T) {
	values := newValues(t)
	for key, ttl := range map[string]time.Duration{"a": time.Minute, "b": time.Minute, "c": 0, "d": 2 * time.Hour} {
		_, err := values.CompareAndSwap(t.Context(), key, nil, []byte("value"), ttl)
		require.NoError(t, err)
	}
	values.now = func() time.Time { return time.Now().Add(time.Hour) }
	require.NoError(t, values.Sweep(t.Context()))
	var kept []string
	require.NoError(t, transact(t.Context(), values.db.View, valuesBucket, func(b *bbolt.Bucket) error {
		return b.ForEach(func(key, _ []byte) error { kept = append(kept, string(key)); return nil })
	}))
	require.Equal(t, []string{"c", "d"}, kept)
}

func TestRun(t *testing.T) {
	var out strings.Builder
	require.NoError(t, run(t.Context(), &out))
	require.Equal(t, "signed in before: false; 6 patrols, from the cache: false; 999 requests left\n"+
		"signed in before: true; 6 patrols, from the cache: true; 999 requests left\n", out.String())
}
