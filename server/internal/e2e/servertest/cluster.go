// Package servertest runs whole servers for tests: replicas in this process or
// as the real program, on one database and one fake OSM, with signed-in leaders.
//
// When a test ends, its logs, database and Redis are searched for tokens,
// cookies and children's names.
package servertest

import (
	"encoding/base64"
	"maps"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// patience is how long a test waits for what should happen at once, on a busy machine.
const patience = 90 * time.Second

// Backend is a choice of storage.
type Backend string

// The backends.
const (
	SQLite        Backend = "sqlite"
	Postgres      Backend = "postgres"
	PostgresRedis Backend = "postgres+redis"
)

// Cluster is what the replicas of one test share.
type Cluster struct {
	// OSM has the sample leaders and sections.
	OSM *osmtest.Fake
	// Settings are those of every replica started from now on.
	Settings map[string]string
	// Logs has the log of every replica, at the debug level.
	Logs *Logs
	// Redis is nil unless the backend has one.
	Redis *testenv.Redis

	t testing.TB

	mu      sync.Mutex
	secrets []string
	sent    map[sentKey]*sentAwards
}

// Once runs test on SQLite, in parallel with other tests. It is for what no backend affects.
func Once(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Helper()
	On(t, []Backend{SQLite}, test)
}

// EachDatabase is Once on SQLite and on Postgres. It is for what depends on the server's own SQL.
func EachDatabase(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Helper()
	On(t, []Backend{SQLite, Postgres}, test)
}

// Each is Once on every backend. It is for what depends on where locks, budgets and snapshots are kept.
func Each(t *testing.T, test func(*testing.T, *Cluster)) {
	t.Helper()
	On(t, []Backend{SQLite, Postgres, PostgresRedis}, test)
}

// On is Once on each of backends.
func On(t *testing.T, backends []Backend, test func(*testing.T, *Cluster)) {
	t.Helper()
	t.Parallel()
	for _, backend := range backends {
		t.Run(string(backend), func(t *testing.T) {
			t.Parallel()
			test(t, New(t, backend))
		})
	}
}

// New returns a cluster with no replica yet. Its waits are short, but for the
// interactive one, so that a busy machine does not turn a 200 into a 202.
func New(t testing.TB, backend Backend) *Cluster {
	t.Helper()
	c := &Cluster{
		t: t, OSM: osmtest.NewT(t, osmtest.Config{}).AddSample(), Logs: &Logs{}, sent: map[sentKey]*sentAwards{},
		secrets: []string{osmtest.TokenPrefix, osmtest.MemberName, osmtest.EmailDomain, osmtest.ClientSecret},
	}
	osm, dir := httptest.NewServer(c.OSM), t.TempDir()
	t.Cleanup(osm.Close)
	c.Settings = map[string]string{
		"OSM_BASE_URL": osm.URL, "OSM_CLIENT_ID": osmtest.ClientID, "OSM_CLIENT_SECRET": osmtest.ClientSecret,
		"OSM_ALLOWED_GROUPS": "any", "BACKUP_DIR": "none",
		"LISTEN_ADDR": "127.0.0.1:0", "OPS_ADDR": "127.0.0.1:0", "INTERNAL_ADMIN_ENABLED": "true", "REQUEST_LIMITS": "false",
		"DATA_DIR": dir, "DATABASE_URL": "sqlite:" + filepath.Join(dir, "patrolsync.db"), "LOG_LEVEL": "debug", "LOG_FORMAT": "json",
		"SYNC_INTERACTIVE_WAIT": "60s", "SYNC_INTERVAL_MS": "100", "OUTBOX_BACKOFF_CAP_SECONDS": "1",
	}
	if backend != SQLite {
		key := base64.StdEncoding.EncodeToString(credentials.NewKey())
		c.Settings["DATABASE_URL"], c.Settings["ENCRYPTION_KEY"] = testenv.PostgresURL(t), key
		c.secrets = append(c.secrets, key)
	}
	if backend == PostgresRedis {
		c.Redis = new(testenv.NewRedis(t))
		c.Settings["REDIS_URL"], c.Settings["REDIS_PREFIX"] = c.Redis.URL, c.Redis.Prefix
	}
	t.Cleanup(func() {
		c.checkSecrets()
		if t.Failed() {
			t.Log("the servers' log:\n" + c.Logs.withoutRequests())
		}
	})
	return c
}

// Set changes Settings. Each of settings is NAME=value.
func (c *Cluster) Set(settings ...string) *Cluster {
	c.Settings = c.with(settings)
	return c
}

// QuickSettle shortens the wait for a write that may still land.
func (c *Cluster) QuickSettle() *Cluster { return c.Set("OSM_TIMEOUT=3s", "SYNC_SETTLE=4s") }

func (c *Cluster) with(settings []string) map[string]string {
	merged := maps.Clone(c.Settings)
	for _, setting := range settings {
		name, value, _ := strings.Cut(setting, "=")
		merged[name] = value
	}
	return merged
}

// Await waits until done is true. It calls done on the test's own goroutine, and
// less often as the wait goes on, since each call may cost a server a request.
func Await(t testing.TB, what string, done func() bool) {
	t.Helper()
	for began := time.Now(); !done(); {
		waited := time.Since(began)
		require.True(t, waited < patience, "gave up waiting for %s", what)
		time.Sleep(min(20*time.Millisecond+waited/10, 200*time.Millisecond))
	}
}
