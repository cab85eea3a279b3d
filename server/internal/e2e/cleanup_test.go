package e2e_test

import (
	"database/sql"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

const day = 24 * time.Hour

// aging moves a cluster's stored times into the past, and looks at what a cleanup leaves.
type aging struct {
	*servertest.Cluster
	t  *testing.T
	db *sql.DB
}

func newAging(t *testing.T, c *servertest.Cluster) aging {
	return aging{Cluster: c, t: t, db: testenv.Open(t, c.Settings["DATABASE_URL"])}
}

// start returns once the replica's first cleanup is over.
func (a aging) start(extra ...string) *servertest.Replica {
	a.t.Helper()
	before := len(a.Logs.Find("event", "cleanup_done"))
	replica := a.Start(extra...)
	servertest.Await(a.t, "the cleanup", func() bool { return len(a.Logs.Find("event", "cleanup_done")) > before })
	return replica
}

// pass lets time go by while the replica is stopped, and returns the next one.
func (a aging) pass(replica *servertest.Replica, d time.Duration) *servertest.Replica {
	a.t.Helper()
	replica.Stop()
	for _, place := range []string{
		"outbox_messages.created_at", "outbox_waiting.changed_at", "outbox_leases.ended_at", "score_batches.created_at",
		"patrolsync_credentials.used_at",
		"patrolsync_sessions.expires_at", "patrolsync_pairings.expires_at", "patrolsync_pairing_guesses.expires_at",
	} {
		table, column, _ := strings.Cut(place, ".")
		amount := fmt.Sprint(d.Microseconds())
		if table == "outbox_messages" && !strings.HasPrefix(a.Settings["DATABASE_URL"], "sqlite:") {
			amount = fmt.Sprintf("interval '%d seconds'", d/time.Second)
		}
		update := fmt.Sprintf("UPDATE %s SET %s = %[2]s - %s", table, column, amount)
		if table == "outbox_leases" {
			update += " WHERE ended_at > 0"
		}
		_, err := a.db.Exec(update)
		require.NoError(a.t, err)
	}
	return a.start()
}

// list returns a column's values in order, with spaces between.
func (a aging) list(column, table string) string {
	a.t.Helper()
	rows, err := a.db.Query("SELECT " + column + " FROM " + table + " ORDER BY 1")
	require.NoError(a.t, err)
	defer rows.Close()
	var values []string
	for rows.Next() {
		values = append(values, "")
		require.NoError(a.t, rows.Scan(&values[len(values)-1]))
	}
	require.NoError(a.t, rows.Err())
	return strings.Join(values, " ")
}

func TestCleanupKeepsEachThingForItsTime(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c.Set("HISTORY_RETENTION=720h", "REQUEST_LIMITS=true"))
		replica := a.start()
		leader, revoked := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		leader.Award(eagles, 1).Want(200)
		leader.Award(999, 1).Want(202)
		c.OSM.Revoke(osmtest.OtherLeader)
		revoked.Award(eagles, 1).Want(202)
		team := servertest.Decode[struct{ ID string }](leader.Post("/api/admin/adhoc/patrols", `{"name": "Reds"}`).Want(201))
		leader.With("X-Idempotency-Key", "game").Post("/api/admin/sections/0/scores", updates(`{"patrolId": `+team.ID+`, "points": 4}`)).Want(200)
		replica.Public.AskCode()
		leader.Post("/api/admin/scoreboards", `{"userCode": "BCDF-GHJK", "sectionId": 9001, "name": "Hall"}`)
		servertest.Await(t, "the outcomes", func() bool { return a.list("status", "outbox_deliveries") == "acked dlq held" })

		replica = a.pass(replica, time.Minute)
		assert.Equal(t, "waiting", a.list("state", "patrolsync_pairings"))
		assert.Equal(t, "4101", a.list("user_id", "patrolsync_pairing_guesses"))
		replica = a.pass(replica, 23*time.Hour)
		assert.Empty(t, a.list("state", "patrolsync_pairings")+a.list("user_id", "patrolsync_pairing_guesses"))
		assert.Equal(t, "acked dlq held", a.list("status", "outbox_deliveries"))
		replica = a.pass(replica, time.Hour)
		assert.Equal(t, "dlq held", a.list("status", "outbox_deliveries"))
		replica = a.pass(replica, 6*day-time.Hour)
		assert.Equal(t, "dlq held", a.list("status", "outbox_deliveries"))
		assert.Equal(t, "4101 4102", a.list("user_id", "patrolsync_sessions"))
		replica = a.pass(replica, time.Hour)
		assert.Empty(t, a.list("status", "outbox_deliveries")+a.list("user_id", "patrolsync_sessions"))

		replica = a.pass(replica, 23*day-time.Hour)
		servertest.Await(t, "the held award to fail", func() bool { return a.list("status", "score_awards WHERE section_id > 0") == "applied failed failed" })
		assert.Equal(t, "4", a.list("points", "score_awards WHERE section_id < 0"))
		a.pass(replica, time.Hour)
		assert.Equal(t, "failed failed", a.list("status", "score_awards"))
		assert.Equal(t, "4101 4102", a.list("user_id", "score_batches"))
		assert.Empty(t, a.list("points", "score_awards WHERE section_id < 0"))
		assert.Contains(t, a.list("state", "score_terms WHERE section_id < 0"), `"total":4`)
	})
}

func TestCleanupKeepsWhatIsOwedAndTheLoginsThatAreNeeded(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		const conflicted, failed, inDoubt, waiting, withBoard, signedIn, idle = 1, 2, 3, 4, 5, 6, 7
		a := newAging(t, c.Set("HISTORY_RETENTION=1h", "SYNC_SETTLE=12h", "SYNC_DEBOUNCE=24h"))
		replica := a.start()
		signIn := func(userID int64) servertest.Leader {
			c.OSM.AddUser(userID, "A Leader", osmtest.Scouts)
			return replica.SignIn(userID)
		}
		signIn(conflicted).InBackground().Award(foxes, 1).Want(202)
		replica.Stop()
		run(t, 0, c.Settings, "restored")
		replica = a.start()
		signIn(idle).Award(foxes, 1).Want(200)
		signIn(failed).Award(999, 1).Want(202)
		signIn(withBoard).Pair(osmtest.Scouts)
		signIn(signedIn)
		replica.Stop()
		replica = a.start(noWait)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.LateWrite, Endpoint: writes})
		signIn(inDoubt).Award(eagles, 5).Want(202)
		servertest.Await(t, "the doubt", func() bool { return len(c.Logs.Find("event", "write_in_doubt")) > 0 })
		signIn(waiting).InBackground().Award(eagles, 3).Want(202)
		// With OSM blocked, no login is kept by being used.
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BlockHeader, Endpoint: osmclient.EndpointProfile})
		browser, callback := replica.BeginSignIn(idle, "")
		browser.Get(callback).Want(503)
		servertest.Await(t, "the block", func() bool {
			return strings.Contains(replica.Ops.Get("/api/v1/osm/state").Body, `"service_blocked":true`)
		})

		_, err := a.db.Exec("DELETE FROM patrolsync_sessions WHERE user_id <> $1", signedIn)
		require.NoError(t, err)
		_, err = a.db.Exec("UPDATE patrolsync_sessions SET expires_at = $1", time.Now().Add(1000*day).UnixMicro())
		require.NoError(t, err)
		replica = a.pass(replica, 7*day-time.Hour)
		assert.Equal(t, "1 2 3 4 5 6 7", a.list("user_id", "patrolsync_credentials"))
		replica = a.pass(replica, 2*time.Hour)
		assert.Equal(t, "1 2 3 4 5 6", a.list("user_id", "patrolsync_credentials"))
		assert.Contains(t, replica.Ops.Get("/metrics").Body, "\nuser_credentials_cleaned_total 1\n")

		replica = a.pass(replica, 500*day)
		assert.Equal(t, "1 2 3 4 5 6", a.list("user_id", "patrolsync_credentials"))
		assert.Equal(t, "conflict failed pending pending", a.list("status", "score_awards"))
		assert.Equal(t, "5", a.list("write_target", "score_patrols WHERE write_id IS NOT NULL"))

		c.OSM.LandWrites()
		replica.Ops.Post("/api/v1/osm/unblock", "").Want(200)
		replica.SignIn(signedIn).Award(foxes, 1).Want(200)
		servertest.Await(t, "what was owed", func() bool { return c.Total(eagles) == 8 })
	})
}
