package e2e_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

// freePort is for a server whose PUBLIC_URL must be known before it starts.
func freePort(t *testing.T) string {
	port, err := services.ReservePort()
	require.NoError(t, err)
	return port
}

// atOwnAddress gives the cluster a PUBLIC_URL that leads to its one replica, and returns it.
func atOwnAddress(t *testing.T, c *servertest.Cluster) string {
	addr := "127.0.0.1:" + freePort(t)
	c.Set("LISTEN_ADDR="+addr, "PUBLIC_URL=http://"+addr)
	return "http://" + addr
}

// answering returns the address of a site that gives every request one status.
func answering(t *testing.T, status int) string {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(status) }))
	t.Cleanup(site.Close)
	return site.URL
}

// signInAt signs the sample leader in to a server that is not one of the cluster's replicas.
func signInAt(t *testing.T, c *servertest.Cluster, browser servertest.Client) servertest.Client {
	login := browser.Get("/admin/login?moved=1").Want(302)
	back, err := c.OSM.Authorize(login.Header.Get("Location"), osmtest.Leader)
	require.NoError(t, err)
	begun := login.Cookie("patrolsync_signin")
	return withSession(browser, browser.With("Cookie", begun.Name+"="+begun.Value).Get(back.RequestURI()).Want(302))
}

// withSession returns browser with the session that a reply began.
func withSession(browser servertest.Client, reply servertest.Reply) servertest.Client {
	cookie := reply.Cookie("patrolsync_session")
	browser = browser.With("Cookie", cookie.Name+"="+cookie.Value)
	return browser.With("X-CSRF-Token", servertest.Decode[struct{ CSRFToken string }](browser.Get("/api/admin/session").Want(200)).CSRFToken)
}

func giveEagles(browser servertest.Client, points int) servertest.Reply {
	return browser.With("X-Idempotency-Key", rand.Text()).Post(servertest.ScoresPath, updates(fmt.Sprintf(`{"patrolId": "%d", "points": %d}`, eagles, points)))
}

const heartbeatSecret = "ping-0f3a9c"

// heartbeat is an uptime service. It counts the calls that have its whole URL.
type heartbeat struct {
	url   string
	calls atomic.Int64
}

func newHeartbeat(t *testing.T) *heartbeat {
	const path = "/" + heartbeatSecret + "/?status=up&msg=OK"
	h := &heartbeat{}
	service := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		if r.RequestURI == path {
			h.calls.Add(1)
		}
	}))
	t.Cleanup(service.Close)
	h.url = service.URL + path
	return h
}

func TestTheHeartbeatIsCalledOnlyWhileAllIsWell(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		atOwnAddress(t, c)
		service, replica := newHeartbeat(t), c.Start()
		leader := replica.SignIn(osmtest.Leader)
		// round restarts the server, and returns why its first round made no call, if it made none.
		round := func(extra ...string) string {
			replica.Stop()
			calls, withheld := service.calls.Load(), len(c.Logs.Find("event", "heartbeat_withheld"))
			replica = c.Start(append(extra, "HEARTBEAT_URL="+service.url)...)
			leader = leader.On(replica)
			servertest.Await(t, "a round", func() bool {
				return service.calls.Load() > calls || len(c.Logs.Find("event", "heartbeat_withheld")) > withheld
			})
			if service.calls.Load() > calls {
				return ""
			}
			return c.Logs.Find("event", "heartbeat_withheld")[withheld]["problems"].(string)
		}
		assert.Empty(t, round())
		assert.Contains(t, round("PUBLIC_URL="+answering(t, 502)), "answers 502")

		leader.Award(999, 1).Want(202)
		failed := leader.AwaitStatuses("failed")[0]
		assert.Contains(t, round(), "1 failed")
		leader.Resolve(failed, "discard").Want(200)

		assert.Empty(t, round(httpOnly, noWait))
		leader.Award(eagles, 1).Want(202)
		assert.Empty(t, round(httpOnly), "an award that is merely on its way")
		_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE score_awards SET created_at = $1", time.Now().Add(-62*time.Minute).UnixMicro())
		require.NoError(t, err)
		assert.Contains(t, round(httpOnly), "1 overdue")
		assert.Empty(t, round(httpOnly, "SYNC_DEBOUNCE=1h"))

		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BlockHeader})
		leader.Post(servertest.RefreshPath, "")
		assert.Contains(t, round(httpOnly, "SYNC_DEBOUNCE=1h"), "OSM blocked")
		assert.NotContains(t, c.Logs.String()+run(t, 1, c.Settings, "doctor", "--heartbeat-url="+service.url), heartbeatSecret)
	})
}

func TestARejectedSecretFailsTheDoctorAndStopsTheHeartbeat(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		const wrong = "OSM_CLIENT_SECRET=mistyped-secret"
		right := "OSM_CLIENT_SECRET=" + osmtest.ClientSecret
		replica := c.Start()
		leader := replica.SignIn(osmtest.Leader)
		assert.Regexp(t, `(?m)^ok +secret `, run(t, 0, c.Settings, "doctor"))
		replica.Stop()

		replica = c.Set(wrong, noWait).Start()
		assert.Regexp(t, `(?m)^warn +secret .*not yet`, run(t, 0, c.Settings, "doctor"))
		c.OSM.ExpireTokens(osmtest.Leader)
		leader.On(replica).Award(eagles, 1).Want(202)
		servertest.Await(t, "the rejection", func() bool { return len(c.Logs.Find("event", "osm_invalid_client")) > 0 })
		assert.Regexp(t, `(?m)^FAIL +secret +OSM rejects`, run(t, 1, c.Settings, "doctor"))
		replica.Stop()
		service := newHeartbeat(t)
		replica = c.Start("HEARTBEAT_URL=" + service.url)
		servertest.Await(t, "a round", func() bool { return len(c.Logs.Find("event", "heartbeat_withheld")) > 0 })
		assert.Contains(t, c.Logs.Find("event", "heartbeat_withheld")[0]["problems"], "OSM rejects")
		assert.NotContains(t, c.Dump(), "mistyped-secret")
		replica.Stop()

		run(t, 0, c.Set(right).Settings, "doctor")
		c.Start("HEARTBEAT_URL=" + service.url)
		servertest.Await(t, "the heartbeat", func() bool { return service.calls.Load() > 0 })
	})
}

func TestSQLiteIsBackedUpByDefault(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		dir := c.Settings["DATA_DIR"]
		for i, want := range [][2]string{{"", "backups"}, {"sqlite:" + filepath.Join(dir, "other.db"), "other.db-backups"}} {
			replica := c.Start("BACKUP_DIR=", "DATABASE_URL="+want[0])
			servertest.Await(t, "the backup", func() bool { return len(c.Logs.Find("event", "backup_done")) > i })
			replica.Stop()
			file := c.Logs.Find("event", "backup_done")[i]["file"].(string)
			assert.Equal(t, filepath.Join(dir, want[1]), filepath.Dir(file))
			run(t, 0, c.Settings, "restore", file)
		}
	})
}

func TestAHeartbeatThatFailsIsLoggedWithoutItsAddress(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		for i, base := range []string{answering(t, 404), "http://127.0.0.1:" + freePort(t)} {
			replica := c.Start("HEARTBEAT_URL=" + base + "/" + heartbeatSecret)
			servertest.Await(t, "the failure", func() bool { return len(c.Logs.Find("event", "heartbeat_failed")) > i })
			replica.Stop()
		}
		assert.Contains(t, c.Logs.String(), "it answered 404")
		refusal := run(t, 1, c.Settings, "serve", "--heartbeat-url=/"+heartbeatSecret)
		assert.Contains(t, refusal, "HEARTBEAT_URL must be")
		assert.NotContains(t, c.Logs.String()+refusal, heartbeatSecret)
	})
}

func TestTheDailyBackupRestoresAndItsFailureShows(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		first := c.Start()
		first.SignIn(osmtest.Leader).InBackground().Award(eagles, 5).Want(202)
		first.Stop()

		service, dir := newHeartbeat(t), filepath.Join(t.TempDir(), "backups")
		c.Set("BACKUP_DIR="+dir, "HEARTBEAT_URL="+service.url, httpOnly)
		assert.Regexp(t, `(?m)^warn +backups +there is none`, run(t, 0, c.Settings, "doctor"))
		require.NoError(t, os.WriteFile(dir, nil, 0o600))
		broken := c.Start()
		servertest.Await(t, "the round", func() bool { return len(c.Logs.Find("event", "heartbeat_withheld")) > 0 })
		assert.Len(t, c.Logs.Find("event", "backup_failed"), 1)
		assert.Contains(t, broken.Ops.Get("/metrics").Body, "\nbackup_failures_total 1\n")
		assert.Regexp(t, `(?m)^warn +backups +BACKUP_DIR cannot be read`, run(t, 0, c.Settings, "doctor"))
		broken.Stop()

		require.NoError(t, os.Remove(dir))
		mended := c.Start()
		servertest.Await(t, "the heartbeat", func() bool { return service.calls.Load() > 0 })
		mended.Stop()
		backup := c.Logs.Find("event", "backup_done")[0]["file"].(string)
		assert.Regexp(t, `(?m)^ok +backups +1 in `, run(t, 0, c.Settings, "doctor"))
		old := filepath.Join(dir, "patrolsync-daily-2020-01-01.db")
		require.NoError(t, os.Rename(backup, old))
		assert.Regexp(t, `(?m)^warn +backups .*stale: patrolsync-daily-2020-01-01.db`, run(t, 0, c.Settings, "doctor"))

		c.Start("DATABASE_URL=sqlite:"+old, "BACKUP_DIR=none").SignIn(osmtest.Leader).AwaitStatuses("conflict")
	})
}
