package testenv

import (
	"context"
	"net/url"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
)

// PostgresExample is [RedisExample] with DATABASE_URL set to a new database.
func PostgresExample(t *testing.T, example func()) string {
	t.Helper()
	t.Setenv("DATABASE_URL", PostgresDatabase(t, ""))
	return printed(t, example)
}

// PostgresDatabase names a new database on the server of TEST_DATABASE_URL, dropped
// after the test. It is slower to make than a schema, but its snapshots, settings and
// schemas touch no other test. options are those of CREATE DATABASE.
func PostgresDatabase(tb testing.TB, options string) string {
	tb.Helper()
	base := setting(tb, "TEST_DATABASE_URL", "Postgres")
	admin, name := Open(tb, base), uniqueName()
	admin.SetMaxIdleConns(0)
	_, err := admin.ExecContext(tb.Context(), "CREATE DATABASE "+name+" TEMPLATE template0 "+options)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		_, err := admin.ExecContext(context.Background(), "DROP DATABASE "+name+" WITH (FORCE)")
		require.NoError(tb, err)
	})
	u, err := url.Parse(base)
	require.NoError(tb, err)
	u.Path = name
	return u.String()
}

// PgBouncer returns the URL of a new PgBouncer in front of a database. mode is its pool_mode.
func PgBouncer(tb testing.TB, databaseURL, mode string) string {
	tb.Helper()
	if !services.PgBouncerInstalled() {
		Missing(tb, "pgbouncer")
	}
	server, err := services.StartPgBouncer(tb.Context(), tb.Output(), databaseURL, mode)
	require.NoError(tb, err)
	tb.Cleanup(func() { require.NoError(tb, server.Close()) })
	return server.URL
}
