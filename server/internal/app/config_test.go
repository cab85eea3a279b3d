package app_test

import (
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

func parse(env map[string]string, args ...string) (app.Config, error) {
	values := map[string]string{"OSM_CLIENT_ID": "id", "OSM_CLIENT_SECRET": "secret"}
	maps.Copy(values, env)
	var cfg app.Config
	_, err := cli.Program{Grammar: &cfg, Getenv: func(name string) string { return values[name] }}.Parse(args)
	return cfg, err
}

func TestDefaults(t *testing.T) {
	cfg, err := parse(map[string]string{"SYNC_DEBOUNCE": "  ", "HOSTNAME": "pod-1"})
	require.NoError(t, err)
	assert.Equal(t, ":8080", cfg.HTTP.ListenAddr)
	assert.True(t, cfg.HTTP.RequestLimits)
	assert.Equal(t, "sqlite:"+filepath.Join("data", "patrolsync.db"), cfg.Storage.DatabaseURL)
	assert.Nil(t, cfg.Storage.Redis)
	assert.Equal(t, "Europe/London", cfg.OSM.Zone.String())
	assert.Equal(t, 15*time.Second, cfg.Sync.Debounce)
	assert.Equal(t, cli.Ops{InstanceID: "pod-1", OpsAddr: "127.0.0.1:9090"}, cfg.Ops)
}

func TestUntidyValuesMeanTheCleanOnes(t *testing.T) {
	key := strings.Repeat("A", 43) + "="
	cfg, err := parse(map[string]string{
		"PORT": " 3000\n", "PUBLIC_URL": " HTTPS://Scores.Example.org/ ", "SYNC_COALESCE": "Section\r\n", "SYNC_CONCURRENCY": " 0",
		"REQUEST_LIMITS": "False ", "TRUSTED_PROXIES": "10.0.0.0/8, 192.0.2.1,", "REDIS_URL": "redis://127.0.0.1:1/",
		"DATABASE_URL": " postgres://127.0.0.1:1/scores/", "ENCRYPTION_KEY": key + " , " + key,
	})
	require.NoError(t, err)
	assert.Equal(t, ":3000", cfg.HTTP.ListenAddr)
	assert.Equal(t, "https://scores.example.org", cfg.HTTP.PublicURL)
	assert.Equal(t, "section", cfg.Sync.Coalesce)
	assert.Zero(t, cfg.Sync.Concurrency)
	assert.False(t, cfg.HTTP.RequestLimits)
	assert.Len(t, cfg.HTTP.Proxies, 2)
	assert.Equal(t, "postgres://127.0.0.1:1/scores", cfg.Storage.DatabaseURL)
	keys, err := cfg.Storage.Keys()
	require.NoError(t, err)
	assert.Len(t, keys, 2)
}

func TestFlagsBeatTheEnvironment(t *testing.T) {
	cfg, err := parse(map[string]string{"SYNC_DEBOUNCE": "wrong", "REQUEST_LIMITS": "true"},
		"--internal-admin-enabled", "--sync-debounce", "2s", "--request-limits=false")
	require.NoError(t, err)
	assert.Equal(t, 2*time.Second, cfg.Sync.Debounce)
	assert.True(t, cfg.Ops.AdminEnabled)
	assert.False(t, cfg.HTTP.RequestLimits)
}

func TestOneErrorNamesEveryWrongValue(t *testing.T) {
	wrong := map[string]string{
		"OSM_CLIENT_ID": " ", "OSM_CLIENT_SECRET": "", "OSM_BASE_URL": "osm.example.org", "OSM_TIMEZONE": "Mars/Base",
		"LISTEN_ADDR": "8080", "PUBLIC_URL": "https://u:hunter2@example.org", "TRUSTED_PROXIES": "10.0.0.0/99",
		"REQUEST_LIMITS": "maybe", "DATABASE_URL": "mysql://u:hunter2@db", "REDIS_URL": "redis://u:hunter2@h:port",
		"ENCRYPTION_KEY": "hunter2", "SYNC_DEBOUNCE": "15", "SYNC_SETTLE": "10s", "SYNC_COALESCE": "group",
		"SYNC_CONCURRENCY": "-1", "OUTBOX_LEASE_SECONDS": "99999999999999", "OUTBOX_MAX_ATTEMPTS": "0",
		"CACHE_FALLBACK_TTL": "1s", "RATE_LIMIT_CRITICAL": "150", "LOG_LEVEL": "loud", "LOG_FORMAT": "xml", "OPS_ADDR": ":99999",
	}
	_, err := parse(wrong)
	require.Error(t, err)
	for name := range wrong {
		assert.Contains(t, err.Error(), "\n  "+name+" ")
	}
	assert.Equal(t, len(wrong), strings.Count(err.Error(), "\n"))
	assert.NotContains(t, err.Error(), "hunter2")
}

func TestPostgresNeedsAKey(t *testing.T) {
	_, err := parse(map[string]string{"DATABASE_URL": "postgres://127.0.0.1:1/scores"})
	require.ErrorContains(t, err, "ENCRYPTION_KEY is required with Postgres")
}

func TestDailyBackupsAreRefusedWithPostgres(t *testing.T) {
	_, err := parse(map[string]string{"DATABASE_URL": "postgres://127.0.0.1:1/scores", "BACKUP_DIR": "backups"})
	require.ErrorContains(t, err, "BACKUP_DIR works with SQLite only")
}

func TestKeyFileIsMadeOnceAndNeverReplaced(t *testing.T) {
	storage := app.Storage{Database: app.Database{DataDir: filepath.Join(t.TempDir(), "new")}}
	first, err := storage.Keys()
	require.NoError(t, err)
	second, err := storage.Keys()
	require.NoError(t, err)
	require.Equal(t, first, second)

	path := filepath.Join(storage.DataDir, "encryption.key")
	info, err := os.Stat(path)
	require.NoError(t, err)
	require.EqualValues(t, 0o600, info.Mode().Perm())

	require.NoError(t, os.WriteFile(path, nil, 0o600))
	_, err = storage.Keys()
	require.ErrorContains(t, err, "is damaged")
}

func TestARedisURLThatAsksForTLSIsNeverUsedInTheClear(t *testing.T) {
	for url, refused := range map[string]bool{
		"redis://:hunter2@127.0.0.1:1?ssl=true":            true,
		"redis://:hunter2@127.0.0.1:1?TLS_ca=ca.pem":       true,
		"redis://:hunter2@127.0.0.1:1?ssl=false":           false,
		"rediss://:hunter2@127.0.0.1:1?ssl_cert_reqs=none": false,
	} {
		if _, err := parse(map[string]string{"REDIS_URL": url}); refused {
			assert.ErrorContains(t, err, "REDIS_URL has a parameter for TLS", url)
		} else {
			assert.NoError(t, err, url)
		}
	}
}
