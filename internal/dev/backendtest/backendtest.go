// Package backendtest builds the SDK's parts on each set of backends, for the
// tests of the packages that combine them.
package backendtest

import (
	"context"
	"database/sql"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/redislock"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/memledger"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/patrolcache/rediscache"
	"github.com/patrolsync/patrolsync/patrolcache/sqlcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
	"github.com/patrolsync/patrolsync/ratelimit/redislimit"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
)

// Backends is the storage that replicas share.
type Backends struct {
	// Virtual is true inside a synctest bubble, where waiting costs nothing.
	Virtual bool

	Outbox    scoresync.Outbox
	Ledger    scoresync.Ledger
	Locker    outbox.Locker
	Snapshots patrolcache.Store
	Limits    ratelimit.Cache
	Blocks    ratelimit.BlockStore
	Logins    credentials.Store
}

// Memory runs test on the in-memory backends, under virtual time.
func Memory(t *testing.T, test func(*testing.T, Backends)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		test(t, Backends{
			Virtual: true, Outbox: store, Ledger: memledger.New(store, nil), Locker: memstore.NewLocker(nil),
			Snapshots: memcache.New(nil), Limits: memlimit.New(nil), Blocks: memlimit.NewBlocks(), Logins: memcreds.New(),
		})
	})
}

// Each runs test in memory, on SQLite, and on Postgres with Redis, in parallel.
func Each(t *testing.T, test func(*testing.T, Backends)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { Memory(t, test) })
	t.Run("sqlite", func(t *testing.T) {
		t.Parallel()
		test(t, onSQL(t, testenv.SQLiteURL(t)))
	})
	t.Run("postgres and redis", func(t *testing.T) {
		t.Parallel()
		b, redis := onSQL(t, testenv.PostgresURL(t)), testenv.NewRedis(t)
		b.Locker = redislock.New(redis.Client, redis.Prefix)
		b.Snapshots = rediscache.New(redis.Client, redis.Prefix)
		b.Limits = redislimit.New(redis.Client, redis.Prefix)
		test(t, b)
	})
}

func onSQL(t *testing.T, url string) (b Backends) {
	t.Helper()
	ctx, db := t.Context(), testenv.Open(t, url)
	for _, migrate := range []func(context.Context, *sql.DB) error{
		sqlstore.Migrate, sqlledger.Migrate, sqlcache.Migrate, sqllimit.Migrate, sqlcreds.Migrate,
	} {
		require.NoError(t, migrate(ctx, db))
	}
	store, err := sqlstore.New(ctx, db)
	require.NoError(t, err)
	b.Outbox = store
	b.Ledger, err = sqlledger.New(ctx, db, store)
	require.NoError(t, err)
	b.Locker, err = sqlstore.NewLocker(ctx, db)
	require.NoError(t, err)
	b.Snapshots, err = sqlcache.New(ctx, db)
	require.NoError(t, err)
	b.Limits, err = sqllimit.New(ctx, db)
	require.NoError(t, err)
	b.Blocks, err = sqllimit.NewBlocks(ctx, db)
	require.NoError(t, err)
	b.Logins, err = sqlcreds.New(ctx, db)
	require.NoError(t, err)
	return b
}

// Replica returns the cache settings of a new replica that calls osm, with its
// own guard and credentials. onNewToken may be nil.
func (b Backends) Replica(t *testing.T, osm *osmtest.Fake, onNewToken func(context.Context, int64) error) patrolcache.Config {
	t.Helper()
	guard, err := ratelimit.New(ratelimit.Config{Client: osm.Client(), Cache: b.Limits, Blocks: b.Blocks})
	require.NoError(t, err)
	logins, err := credentials.New(credentials.Config{
		Store: b.Logins, OSM: guard, Locker: b.Locker, Keys: [][]byte{make([]byte, credentials.KeySize)},
	})
	require.NoError(t, err)
	logins.OnNewToken(onNewToken)
	return patrolcache.Config{Store: b.Snapshots, Locker: b.Locker, OSM: guard, Credentials: logins}
}

// NewOSM returns the sample fake, with both of its leaders signed in.
func (b Backends) NewOSM(t *testing.T) *osmtest.Fake {
	t.Helper()
	osm := osmtest.NewT(t, osmtest.Config{}).AddSample()
	logins := b.Replica(t, osm, nil).Credentials
	for _, user := range osm.Users() {
		require.NoError(t, logins.SignIn(t.Context(), osm.Token(user.UserID), user))
	}
	return osm
}
