package pglisten_test

import (
	"context"
	"crypto/rand"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/jackc/pgx/v5/stdlib"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/pglisten"
	"github.com/patrolsync/patrolsync/internal/pgpool"
)

type (
	lender        = func(context.Context, func(*pgx.Conn) error) error
	beforeConnect = func(context.Context, *pgx.ConnConfig) error
)

// pools open a pool of one connection that gets its password from a hook, as with IAM tokens.
var pools = map[string]func(*testing.T, *pgxpool.Config, beforeConnect) lender{
	"pgxpool": func(t *testing.T, cfg *pgxpool.Config, hook beforeConnect) lender {
		cfg.BeforeConnect, cfg.MaxConns = hook, 1
		pool, err := pgxpool.NewWithConfig(t.Context(), cfg)
		require.NoError(t, err)
		t.Cleanup(pool.Close)
		return func(ctx context.Context, f func(*pgx.Conn) error) error {
			return pool.AcquireFunc(ctx, func(conn *pgxpool.Conn) error { return f(conn.Conn()) })
		}
	},
	"sql": func(t *testing.T, cfg *pgxpool.Config, hook beforeConnect) lender {
		db := stdlib.OpenDB(*cfg.ConnConfig, stdlib.OptionBeforeConnect(hook))
		db.SetMaxOpenConns(1)
		t.Cleanup(func() { _ = db.Close() })
		return func(ctx context.Context, f func(*pgx.Conn) error) error { return pgpool.WithConn(ctx, db, f) }
	},
}

func TestListeningOutlivesThePasswordOfThePoolsConnections(t *testing.T) {
	for name, open := range pools {
		t.Run(name, func(t *testing.T) {
			url, role := testenv.PostgresURL(t), "worker_"+strings.ToLower(rand.Text())
			admin := testenv.Open(t, url)
			exec := func(statement string) {
				_, err := admin.ExecContext(context.Background(), statement)
				require.NoError(t, err)
			}
			exec("CREATE ROLE " + role + " LOGIN")
			t.Cleanup(func() { exec("DROP ROLE " + role) })
			var token atomic.Value
			expire := func() {
				token.Store(rand.Text())
				exec("ALTER ROLE " + role + " PASSWORD '" + token.Load().(string) + "'")
			}
			expire()
			cfg, err := pgxpool.ParseConfig(url)
			require.NoError(t, err)
			lend := open(t, cfg, func(_ context.Context, cfg *pgx.ConnConfig) error {
				cfg.User, cfg.Password = role, token.Load().(string)
				return nil
			})

			var listener pglisten.Listener
			for range 3 {
				// This is well short of the 15 s for which pgxpool would keep the place of a connection that never closed.
				ctx, cancel := context.WithTimeout(t.Context(), 12*time.Second)
				require.NoError(t, lend(ctx, func(conn *pgx.Conn) error { return conn.Ping(ctx) }))
				expire()
				var heard string
				err := listener.Listen(ctx, lend, role, func() { exec("NOTIFY " + role + ", 'hello'") }, func(payload string) {
					heard = payload
					cancel()
				})
				cancel()
				require.ErrorIs(t, err, context.Canceled)
				require.Equal(t, "hello", heard)
			}
		})
	}
}
