package e2e_test

import (
	"encoding/base64"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestDoctor(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		address := atOwnAddress(t, c)
		leader := c.Start().SignIn(osmtest.Leader)
		c.Set("PUBLIC_URL= " + strings.ToUpper(address) + "/ ")
		c.OSM.ResetCalls()
		healthy := run(t, 0, c.Settings, "doctor")
		assert.Regexp(t, `^((ok|warn +(address|groups|backups)) .*\n)+\nThe redirect URI to register with OSM: `+address+`/admin/callback\n$`, healthy)
		assert.Regexp(t, `(?m)^ok +reachable `, healthy)
		assert.Contains(t, healthy, "opens every login (1)")
		assert.Zero(t, c.OSM.Count(), "calls to OSM")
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

func TestDoctorWarnsOfAnAddressThatIsDeadOrWrong(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		assert.Regexp(t, `(?m)^warn +address .*this machine only.*\nwarn +database `, run(t, 0, c.Settings, "doctor"))
		address := atOwnAddress(t, c)
		assert.Regexp(t, `(?m)^warn +reachable .*nothing is running there`, run(t, 0, c.Settings, "doctor"), "before the first start")
		c.Start()
		untrusted := httptest.NewUnstartedServer(nil)
		untrusted.Config.ErrorLog = log.New(io.Discard, "", 0)
		untrusted.StartTLS()
		defer untrusted.Close()
		for flag, want := range map[string]string{
			"--public-url=" + answering(t, 502):                                     "answers 502: the proxy is up",
			"--public-url=" + answering(t, 200):                                     "not as patrolsync does",
			"--public-url=" + untrusted.URL:                                         "its certificate",
			"--public-url=" + strings.Replace(address, "http", "https", 1):          "speaks http",
			"--public-url=" + strings.Replace(address, "127.0.0.1", "localhost", 1): "another PUBLIC_URL",
			"--osm-client-id=another":                                               "restart it",
		} {
			assert.Regexp(t, `(?m)^warn +reachable .*`+want, run(t, 0, c.Settings, "doctor", flag))
		}
	})
}

func TestDoctorSaysWhoMustSettleWhichAwards(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		first := c.Start()
		leader := first.SignIn(osmtest.Leader)
		leader.InBackground().Award(eagles, 1).Want(202)
		first.Stop()
		run(t, 0, c.Settings, "restored")
		second := c.Start()
		leader = second.SignIn(osmtest.Leader)
		leader.Award(999, 1).Want(202)
		revoked := second.SignIn(osmtest.OtherLeader)
		c.OSM.Revoke(osmtest.OtherLeader)
		revoked.Award(foxes, 1).Want(202)
		leader.AwaitStatuses("conflict", "failed", "auth_revoked")
		assert.Regexp(t, `(?m)^warn +awards +0 on their way, 1 waiting for a sign-in, 1 in conflict, 1 failed\n`+
			`warn .* 9001 has 1 held: .*\nwarn .* 9001 has 1 in conflict: .*\nwarn .* 9001 has 1 failed: `, run(t, 0, c.Settings, "doctor"))
		assert.Contains(t, run(t, 1, c.Settings, "doctor", "--strict"), "of the checks gave a warning")
	})
}

func TestDoctorListsTheGroupsThatItHasSeen(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddSection(osmclient.Section{ID: 71, Name: "Cubs", GroupID: 7, GroupName: "7th Hill"})
		c.OSM.AddSection(osmclient.Section{ID: 72, Name: "Scouts", GroupID: 7, GroupName: "7th Hill"})
		c.OSM.AddSection(osmclient.Section{ID: 81, Name: "Cubs", GroupID: 8, GroupName: "8th\x1b[2J"})
		c.OSM.AddUser(1, "A Leader", 71, 72)
		c.OSM.AddUser(2, "A Leader", 72, 81)
		replica := c.Start()
		replica.SignIn(1)
		replica.SignIn(2)
		assert.Regexp(t, `(?ms)^ok +groups +any OSM user.*seen 7 "7th Hill" \(leaders: 2\)\nok +groups +seen 8 "8th\\x1b`, run(t, 0, c.Settings, "doctor"))
		limited := run(t, 0, c.Settings, "doctor", "--osm-allowed-groups=7")
		assert.Regexp(t, `seen 7 .*\)\n.*seen 8 .*not allowed\n`, limited)
		assert.NotRegexp(t, `(?m)^warn +groups`, limited)
	})
}

func TestDoctorNamesEachThingThatIsDown(t *testing.T) {
	t.Parallel()
	c, redis := servertest.New(t, servertest.SQLite), testenv.OwnRedis(t)
	redis.Stop()
	damaged := filepath.Join(t.TempDir(), "damaged.db")
	require.NoError(t, os.WriteFile(damaged, []byte(strings.Repeat("not a database\n", 100)), 0o600))
	report := run(t, 1, c.Settings, "doctor", "--database-url=sqlite:"+damaged, "--redis-url="+strings.Replace(redis.URL, "//", "//:hunter2@", 1))
	assert.Regexp(t, `(?ms)^FAIL +database [^\n]*patrolsync restore FILE.*^FAIL +redis .*REDIS_URL.*/admin/callback.*2 of the checks failed`, report)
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
