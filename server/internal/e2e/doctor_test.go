package e2e_test

import (
	"encoding/base64"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestDoctor(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start().SignIn(osmtest.Leader)
		c.Set("PUBLIC_URL= https://Scores.example.org/ ", "TRUSTED_PROXIES=127.0.0.1")
		c.OSM.ResetCalls()
		healthy := run(t, 0, c.Settings, "doctor")
		assert.Regexp(t, `^(ok .*\n){7}\nThe redirect URI to register with OSM: https://scores.example.org/admin/callback\n$`, healthy)
		assert.Contains(t, healthy, "opens every login (1)")
		assert.Zero(t, c.OSM.Count(), "calls to OSM")
		assert.Regexp(t, `(?m)^warn +address .*not https`, run(t, 0, c.Settings, "doctor", "--public-url=http://scores.example.org"))
		assert.Contains(t, run(t, 1, c.Settings, "doctor", "--sync-settle=1s"), "SYNC_SETTLE")

		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BlockHeader})
		leader.Award(eagles, 1).Want(202)
		assert.Regexp(t, "(?m)^FAIL +block .*patrolsync unblock.*\nok +awards +1 on their way", run(t, 1, c.Settings, "doctor"))

		db := testenv.Open(t, c.Settings["DATABASE_URL"])
		setVersion := func(version int) {
			_, err := db.Exec("UPDATE patrolsync_schema SET version = $1 WHERE component = 'games'", version)
			require.NoError(t, err)
		}
		setVersion(0)
		assert.Regexp(t, `(?m)^warn +database .*older schema`, run(t, 0, c.Settings, "doctor"))
		setVersion(99)
		assert.Regexp(t, `(?m)^FAIL +database .*newer`, run(t, 1, c.Settings, "doctor"))
	})
}

func TestDoctorNamesEachThingThatIsDown(t *testing.T) {
	t.Parallel()
	c, redis := servertest.New(t, servertest.SQLite), testenv.OwnRedis(t)
	redis.Stop()
	damaged := filepath.Join(t.TempDir(), "damaged.db")
	require.NoError(t, os.WriteFile(damaged, []byte(strings.Repeat("not a database\n", 100)), 0o600))
	report := run(t, 1, c.Settings, "doctor", "--database-url=sqlite:"+damaged, "--redis-url="+strings.Replace(redis.URL, "//", "//:hunter2@", 1))
	assert.Regexp(t, `(?ms)^FAIL +database .*DATABASE_URL.*^FAIL +redis .*REDIS_URL.*/admin/callback.*2 of the checks failed`, report)
	assert.NotContains(t, report, "hunter2")
}

func TestRotatingTheKeyCostsNoSignIn(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		first := c.Start()
		leader := first.SignIn(osmtest.Leader)
		old, next := c.Settings["ENCRYPTION_KEY"], base64.StdEncoding.EncodeToString(credentials.NewKey())
		use := func(keys ...string) { c.Set("ENCRYPTION_KEY=" + strings.Join(keys, ",")) }
		if keyFile := filepath.Join(c.Settings["DATA_DIR"], "encryption.key"); old == "" {
			content, err := os.ReadFile(keyFile)
			require.NoError(t, err)
			old = string(content)
			use = func(keys ...string) {
				require.NoError(t, os.WriteFile(keyFile, []byte(strings.Join(keys, "\r\n")), 0o600))
			}
			require.NoError(t, os.Remove(keyFile))
			assert.Regexp(t, `(?m)^warn +keys .*is missing`, run(t, 0, c.Settings, "doctor"))
			assert.NoFileExists(t, keyFile)
		}
		use(next)
		assert.Regexp(t, `(?m)^FAIL +keys .*no key opens: 1`, run(t, 1, c.Settings, "doctor"))

		use(old, next)
		second := c.Start()
		first.Stop()
		use(next, old)
		assert.Regexp(t, `(?m)^warn +keys .*old key: 1`, run(t, 0, c.Settings, "doctor"))
		third := c.Start(httpOnly)
		servertest.Await(t, "the new key", func() bool { return len(c.Logs.Find("event", "reencrypted")) > 0 })
		leader.On(second).Award(eagles, 1).Want(200)
		second.Stop()
		third.Stop()
		assert.Contains(t, run(t, 0, c.Settings, "doctor"), "the others are not needed")

		use(next)
		leader.On(c.Start()).Award(eagles, 2).Want(200)
		assert.EqualValues(t, 3, c.Total(eagles))
	})
}

func TestVersionNeedsNoSettings(t *testing.T) {
	t.Parallel()
	assert.Regexp(t, `^patrolsync \S+ go\S+ \w+/\w+\n$`, run(t, 0, map[string]string{"DATABASE_URL": "wrong"}, "--version"))
}
