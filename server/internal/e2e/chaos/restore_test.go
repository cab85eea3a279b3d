//go:build linux

package chaos

import (
	"fmt"
	"net/http"
	"net/url"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

// Each patrol gets these awards in each round. They are powers of four, so what
// its total has gained says in base four how often each has been added.
const (
	owedInTheBackup, alsoOwed = 1, 4
	lost, alsoLost            = 16, 64
	afterwards                = 256
	eachOnce                  = "11111"
)

// The servers keep running, and nobody tells them of the restore.
func TestNoAwardIsDoubledWhenPostgresGoesBack(t *testing.T) {
	r := start(t)
	// A server ends the sessions at whatever moment it notices, which a phone would follow by signing in.
	_, err := testenv.Open(t, r.cluster.Settings["DATABASE_URL"]).Exec(
		"CREATE RULE stay_signed_in AS ON UPDATE TO patrolsync_sessions WHERE NEW.restored DO INSTEAD NOTHING")
	require.NoError(t, err)
	r.look()
	var restores, asked int
	for range *rounds {
		for _, backUp := range []func() (restore func()){r.copyDataDirectory, r.dump} {
			restores++
			asked += r.goBack(restores, backUp)
		}
	}
	fmt.Printf("0 lost and 0 doubled through %d restores under running servers, after %d questions\n", restores, asked)
	require.NotZero(t, asked)
}

// goBack awards before a backup, after it and after its restore. It returns how many questions a leader had to answer.
func (r *run) goBack(round int, backUp func() (restore func())) (asked int) {
	began, firstSent := map[int64]int64{}, map[string]time.Time{}
	for _, p := range r.cluster.OSM.Patrols(osmtest.Scouts) {
		began[p.ID] = p.Points
	}
	gained := func(patrolID int64) int64 { return r.cluster.OSM.Total(osmtest.Scouts, patrolID) - began[patrolID] }
	send := func(values ...int64) {
		for i, points := range values {
			var updates []string
			for patrolID := range began {
				updates = append(updates, fmt.Sprintf(`{"patrolId": %d, "points": %d}`, patrolID, points))
			}
			r.deliver(round+i, fmt.Sprint(round, "-", points), `{"updates": [`+strings.Join(updates, ",")+`]}`, firstSent)
		}
	}
	drain := func() {
		r.look()
		servertest.Await(r.t, "every award to leave the queue", func() bool { return r.leader(osmtest.Leader, round).Session().PendingWrites == 0 })
	}

	mend := r.cluster.OSM.Inject(osmtest.Fault{Endpoint: osmclient.EndpointPatrols, Effect: osmtest.BadGateway, Times: osmtest.Always})
	send(owedInTheBackup, alsoOwed)
	restore := backUp()
	mend()
	send(lost, alsoLost)
	drain()
	restore()
	// The phones never got their receipts.
	send(afterwards, lost, owedInTheBackup, alsoLost)

	for answered := true; answered; {
		drain()
		answered = false
		for _, a := range r.history(osmtest.Scouts) {
			if a.Status == scoresync.StatusConflict {
				patrolID, _ := strconv.ParseInt(a.PatrolID, 10, 64)
				r.answer(a, gained(patrolID)/a.Points%4 > 0)
				answered, asked = true, asked+1
			}
		}
	}
	for patrolID := range began {
		require.Equal(r.t, eachOnce, strconv.FormatInt(gained(patrolID), 4), "patrol %d in round %d", patrolID, round)
	}
	return asked
}

// deliver sends a submission until a replica accepts it, with the age of its first attempt as the app does.
func (r *run) deliver(replica int, key, body string, firstSent map[string]time.Time) {
	servertest.Await(r.t, "a replica to accept "+key, func() bool {
		replica++
		phone := r.leader(osmtest.Leader, replica).With("X-Idempotency-Key", key)
		if at, resent := firstSent[key]; resent {
			phone = phone.With("X-First-Attempt-Age", fmt.Sprintf("%f", time.Since(at).Seconds()))
		} else {
			firstSent[key] = time.Now()
		}
		reply, err := phone.Try(http.MethodPost, scoutsScores, strings.NewReader(body))
		return err == nil && reply.Status <= http.StatusAccepted
	})
}

const scoutsScores = "/api/admin/sections/9001/scores"

// look waits until every replica can show the scores.
func (r *run) look() {
	for replica := range r.replicas {
		servertest.Await(r.t, "a replica to show the scores", func() bool {
			reply, err := r.leader(osmtest.Leader, replica).Try(http.MethodGet, scoutsScores, nil)
			return err == nil && reply.Status == http.StatusOK
		})
	}
}

func (r *run) answer(a leader.Award, counted bool) {
	action := scoresync.ActionRetry
	if counted {
		action = scoresync.ActionCounted
	}
	r.leader(osmtest.Leader, 0).Resolve(a, string(action)).Want(http.StatusOK)
}

// copyDataDirectory does what a failover to a standby that lags does.
func (r *run) copyDataDirectory() (restore func()) {
	whileStopped := func(stop func(), script string) {
		stop()
		require.NoError(r.t, r.postgres.Shell(r.t.Context(), script))
		require.NoError(r.t, r.postgres.Start(r.t.Context()))
	}
	whileStopped(r.postgres.Stop, "cp -a data backup")
	return func() { whileStopped(r.postgres.Crash, "rm -r data && mv backup data") }
}

// dump restores into a Postgres that never stops.
func (r *run) dump() (restore func()) {
	server, err := url.Parse(r.cluster.Settings["DATABASE_URL"])
	require.NoError(r.t, err)
	query, file := server.Query(), filepath.Join(r.t.TempDir(), "backup")
	schema := query.Get("search_path")
	query.Del("search_path")
	server.RawQuery = query.Encode()
	postgres := func(tool string, args ...string) {
		// The servers' own queries can deadlock with a restore, which is then undone whole.
		servertest.Await(r.t, tool+" to succeed", func() bool {
			output, err := exec.CommandContext(r.t.Context(), services.PostgresTool(tool), append([]string{"--dbname", server.String()}, args...)...).CombinedOutput()
			if err != nil {
				require.Contains(r.t, string(output), "deadlock detected")
			}
			return err == nil
		})
	}
	postgres("pg_dump", "--format=custom", "--schema", schema, "--file", file)
	return func() { postgres("pg_restore", "--clean", "--if-exists", "--single-transaction", file) }
}
