package sqldb_test

import (
	"context"
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// fill leaves n idle connections in the pool, each of which has just run the statement.
func fill(t *testing.T, db *sql.DB, n int, statement string) {
	t.Helper()
	for range n {
		conn, err := db.Conn(t.Context())
		require.NoError(t, err)
		defer conn.Close()
		_, err = conn.ExecContext(t.Context(), statement)
		require.NoError(t, err)
	}
}

// failures counts how often a statement fails before it succeeds.
func failures(t *testing.T, db *sql.DB, statement string) (n int) {
	t.Helper()
	for ; n < 20; n++ {
		ctx, cancel := context.WithTimeout(t.Context(), 4*time.Second)
		_, err := db.ExecContext(ctx, statement)
		if cancel(); err == nil {
			break
		}
	}
	return n
}

func TestOneSilentConnectionReplacesAll(t *testing.T) {
	t.Parallel()
	proxy := testenv.NewProxy(t, testenv.PostgresURL(t))
	db := testenv.Open(t, proxy.URL)
	fill(t, db, 16, "SELECT 1")
	proxy.Silence()
	require.LessOrEqual(t, failures(t, db, "SELECT 1"), 1)
}

func TestOneReadOnlyConnectionReplacesAll(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.PostgresURL(t))
	fill(t, db, 16, "SET default_transaction_read_only = on")
	require.Equal(t, 1, failures(t, db, create))
}

func TestAPoolSpeaksUTF8(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.PostgresDatabase(t, "ENCODING 'LATIN1' LOCALE 'C'"))
	var text string
	require.NoError(t, db.QueryRowContext(t.Context(), "SELECT 'caf' || chr(233)").Scan(&text))
	require.Equal(t, "café", text)
}

func TestAPoolWorksBehindPgBouncer(t *testing.T) {
	t.Parallel()
	db := testenv.Open(t, testenv.PgBouncer(t, testenv.PostgresDatabase(t, ""), "transaction"))
	var clients errgroup.Group
	for i := range 12 {
		clients.Go(func() error {
			if err := schema(create).Migrate(t.Context(), db); err != nil {
				return err
			}
			_, err := db.ExecContext(t.Context(), "INSERT INTO things SELECT $1::integer FROM pg_sleep(0.01)", i)
			return err
		})
	}
	require.NoError(t, clients.Wait())
}
