package pgstore_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// A crowded store has a pool of one connection, which hold takes as a handler's transaction would.
type crowded struct {
	store *pgstore.Store
	hold  func() (release func())
}

// onePgx can log in only through its hook, like a pool whose passwords expire.
func onePgx(t *testing.T, url string) *pgxpool.Pool {
	t.Helper()
	cfg, err := pgxpool.ParseConfig(url)
	require.NoError(t, err)
	user := cfg.ConnConfig.User
	cfg.MaxConns, cfg.ConnConfig.User = 1, "nobody"
	cfg.BeforeConnect = func(_ context.Context, c *pgx.ConnConfig) error { c.User = user; return nil }
	pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	return pool
}

func crowdedSQL(t *testing.T, db *sql.DB) crowded {
	t.Helper()
	limit := db.Stats().MaxOpenConnections
	t.Cleanup(func() {
		require.Equal(t, limit, db.Stats().MaxOpenConnections)
		require.NoError(t, db.Close())
	})
	store, err := pgstore.New(t.Context(), db, pgstore.Config{})
	require.NoError(t, err)
	return crowded{store, func() func() {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		return func() { require.NoError(t, conn.Close()) }
	}}
}

func TestALeaseIsRenewedWhileHandlersHoldEveryConnection(t *testing.T) {
	t.Parallel()
	for name, crowd := range map[string]func(*testing.T, string) crowded{
		"pgxpool": func(t *testing.T, url string) crowded {
			pool := onePgx(t, url)
			store, err := pgstore.New(t.Context(), pool, pgstore.Config{})
			require.NoError(t, err)
			return crowded{store, func() func() {
				conn, err := pool.Acquire(t.Context())
				require.NoError(t, err)
				return conn.Release
			}}
		},
		"MaxOpenConns": func(t *testing.T, url string) crowded {
			db, err := sql.Open("pgx", url)
			require.NoError(t, err)
			db.SetMaxOpenConns(1)
			return crowdedSQL(t, db)
		},
		"database/sql over pgxpool": func(t *testing.T, url string) crowded {
			return crowdedSQL(t, stdlib.OpenDBFromPool(onePgx(t, url)))
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			replica := open(t, testenv.PostgresURL(t))
			c, req := crowd(t, replica.url), request()
			replica.enqueue(message("a"))
			req.TTL = time.Microsecond
			claim, err := c.store.Claim(t.Context(), req)
			require.NoError(t, err)

			defer c.hold()()
			renewed := make(chan error)
			for range 5 {
				go func() { renewed <- c.store.Renew(t.Context(), claim.Lease, time.Hour) }()
			}
			for range 5 {
				require.NoError(t, receive(t, renewed))
			}
			require.Empty(t, replica.claim(request()).Entries)

			replica.finish(claim.Lease, dead)
			require.ErrorIs(t, c.store.Renew(t.Context(), claim.Lease, time.Second), outbox.ErrLeaseLost)
		})
	}
}
