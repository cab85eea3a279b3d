// Package testenv gives each test a database and a Redis key space of its own.
package testenv

import (
	"context"
	"crypto/rand"
	"database/sql"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"
	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// Missing skips a test that lacks a real part, or fails it in CI.
func Missing(tb testing.TB, what string) {
	tb.Helper()
	if os.Getenv("CI") != "" {
		tb.Fatalf("this test needs %s, and CI skips nothing", what)
	}
	tb.Skipf("needs %s; `make test` provides it", what)
}

func setting(tb testing.TB, name, what string) string {
	tb.Helper()
	value := os.Getenv(name)
	if value == "" {
		Missing(tb, what+" ("+name+")")
	}
	return value
}

func uniqueName() string { return "test_" + strings.ToLower(rand.Text()) }

// SQLiteURL names a new SQLite database.
func SQLiteURL(tb testing.TB) string {
	tb.Helper()
	return "sqlite:" + filepath.Join(tb.TempDir(), "test.db")
}

// PostgresURL names a new schema in TEST_DATABASE_URL, dropped after the test.
func PostgresURL(tb testing.TB) string {
	tb.Helper()
	base := setting(tb, "TEST_DATABASE_URL", "Postgres")
	admin, name := Open(tb, base), uniqueName()
	admin.SetMaxIdleConns(0)
	_, err := admin.ExecContext(tb.Context(), "CREATE SCHEMA "+name)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		_, err := admin.ExecContext(context.Background(), "DROP SCHEMA "+name+" CASCADE")
		require.NoError(tb, err)
	})

	u, err := url.Parse(base)
	require.NoError(tb, err)
	query := u.Query()
	query.Set("search_path", name)
	u.RawQuery = query.Encode()
	return u.String()
}

// EachDatabase runs test on a new SQLite database and on a new Postgres one.
func EachDatabase(t *testing.T, test func(t *testing.T, url string)) {
	t.Helper()
	t.Run("sqlite", func(t *testing.T) { test(t, SQLiteURL(t)) })
	t.Run("postgres", func(t *testing.T) { test(t, PostgresURL(t)) })
}

// Open opens a pool that closes after the test.
func Open(tb testing.TB, url string) *sql.DB {
	tb.Helper()
	db, err := sqldb.Open(tb.Context(), url)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = db.Close() })
	return db
}

// Wrap returns a pool as the server's own stores take it.
func Wrap(tb testing.TB, pool *sql.DB) *bun.DB {
	tb.Helper()
	db, err := sqldb.Wrap(tb.Context(), pool)
	require.NoError(tb, err)
	return db
}

// Redis is one test's share of TEST_REDIS_URL: the keys that start with Prefix.
type Redis struct {
	Client rueidis.Client
	URL    string
	Prefix string
}

// NewRedis connects to Redis, and deletes the test's keys after it.
func NewRedis(tb testing.TB) Redis {
	tb.Helper()
	r := Redis{URL: setting(tb, "TEST_REDIS_URL", "Redis"), Prefix: uniqueName()}
	options, err := rueidis.ParseURL(r.URL)
	require.NoError(tb, err)
	options.DisableCache = true
	r.Client, err = rueidis.NewClient(options)
	require.NoError(tb, err)
	tb.Cleanup(func() {
		defer r.Client.Close()
		r.Empty(tb)
	})
	return r
}

// Empty deletes the test's keys, which is all that it could see of a FLUSHALL.
func (r Redis) Empty(tb testing.TB) {
	tb.Helper()
	const script = `for _, key in ipairs(redis.call('KEYS', ARGV[1])) do redis.call('DEL', key) end return 0`
	require.NoError(tb, rueidis.NewLuaScript(script).Exec(context.Background(), r.Client, nil, []string{r.Prefix + "*"}).Error())
}
