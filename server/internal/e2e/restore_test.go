package e2e_test

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

// backUp takes a backup as the manual says to, and returns the way back to it.
func backUp(t *testing.T, c *servertest.Cluster) (restore func()) {
	file := filepath.Join(t.TempDir(), "backup")
	if strings.HasPrefix(c.Settings["DATABASE_URL"], "sqlite:") {
		assert.Contains(t, run(t, 0, c.Settings, "backup", file), filepath.Join(c.Settings["DATA_DIR"], "encryption.key"))
		return func() { assert.Contains(t, run(t, 0, c.Settings, "restore", file), "Restored") }
	}
	assert.Contains(t, run(t, 1, c.Settings, "restore", file), "pg_restore")
	assert.Contains(t, run(t, 1, c.Settings, "backup", file), "pg_dump")
	server, err := url.Parse(c.Settings["DATABASE_URL"])
	require.NoError(t, err)
	query := server.Query()
	schema := query.Get("search_path")
	query.Del("search_path")
	server.RawQuery = query.Encode()
	postgres := func(program string, args ...string) {
		if _, err := exec.LookPath(program); err != nil {
			testenv.Missing(t, program)
		}
		output, err := exec.Command(program, append([]string{"--dbname", server.String()}, args...)...).CombinedOutput()
		require.NoError(t, err, string(output))
	}
	postgres("pg_dump", "--format=custom", "--schema", schema, "--file", file)
	return func() {
		postgres("pg_restore", "--clean", "--if-exists", "--single-transaction", file)
	}
}

// keepAwarding gives the Eagles a point at a time until stop is called.
func keepAwarding(t *testing.T, scouter servertest.Leader) (stop func() (accepted int64)) {
	const limit = 400 // One page of history.
	var stopped atomic.Bool
	var accepted int64
	var group sync.WaitGroup
	group.Go(func() {
		for ; accepted < limit && !stopped.Load(); accepted++ {
			assert.Equal(t, 202, scouter.InBackground().Award(eagles, 1).Status)
			scouter.History()
		}
	})
	stop = func() int64 {
		stopped.Store(true)
		group.Wait()
		return accepted
	}
	t.Cleanup(func() { stop() })
	return stop
}

func TestRestoringABackupTakenUnderLoadDoublesNothing(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Set("SYNC_DEBOUNCE=50ms", "OUTBOX_LEASE_SECONDS=5", "OSM_TIMEOUT=60s", "SYNC_SETTLE=61s").StartProcess()
		scouter, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		scouter.Award(foxes, 2).Want(200)

		// The backup holds a write that has landed and is still open, and the awards behind it.
		stalled, release := context.WithCancel(t.Context())
		defer release()
		c.OSM.Inject(osmtest.Fault{Endpoint: writes, PatrolID: hawks, After: func(context.Context, osmtest.Call) { <-stalled.Done() }})
		scouter.InBackground().Award(hawks, 7).Want(202)
		servertest.Await(t, "the write", func() bool { return c.Total(hawks) == 7 })
		scouter.InBackground().Award(foxes, 3).Want(202)
		stop := keepAwarding(t, scouter)
		restore := backUp(t, c)
		release()

		// This spends the refresh token that the backup holds.
		c.OSM.ExpireTokens(osmtest.OtherLeader)
		other.Award(foxes, 10).Want(200)
		accepted := stop()
		servertest.Await(t, "every award", func() bool { return scouter.Session().PendingWrites == 0 })
		totals := func() []int64 { return []int64{c.Total(eagles), c.Total(foxes), c.Total(hawks)} }
		require.Equal(t, []int64{accepted, 15, 7}, totals())
		replica.Stop()

		restore()
		c.OSM.ResetCalls()
		if strings.HasPrefix(c.Settings["DATABASE_URL"], "sqlite:") {
			assert.Contains(t, run(t, 0, c.Settings, "doctor"), "restored backup")
		}
		var replicas [3]*servertest.Replica
		var starting sync.WaitGroup
		for i := range replicas {
			starting.Go(func() { replicas[i] = c.Start() })
		}
		starting.Wait()
		require.False(t, t.Failed())
		assert.Len(t, c.Logs.Find("event", "quarantined"), 1)

		scouter = replicas[0].SignIn(osmtest.Leader)
		history := scouter.History()
		require.GreaterOrEqual(t, len(history), 3)
		assert.Equal(t, scoresync.StatusApplied, history[len(history)-1].Status)
		for _, award := range history[:len(history)-1] {
			require.Equal(t, "conflict restored", fmt.Sprint(award.Status, " ", award.Reason))
			scouter.Post("/api/admin/awards/"+award.ID+"/resolve", `{"action": "counted", "writeId": "`+award.WriteID+`"}`).Want(200)
		}
		for i, patrol := range scouter.Scores().Patrols[:3] {
			assert.Equal(t, totals()[i], patrol.Score+patrol.PendingDelta, patrol.Name)
		}
		assert.Zero(t, c.OSM.Count(writes))

		// Signing in again replaces the spent token.
		other.On(replicas[1]).Award(hawks, 1).Want(401)
		other = replicas[2].SignIn(osmtest.OtherLeader)
		other.On(replicas[1]).Award(hawks, 1).Want(200)
		scouter.Award(eagles, 1).Want(200)
		assert.Equal(t, []int64{accepted + 1, 15, 8}, totals())
	})
}

func TestWhatIsResentAfterARestoreIsAConflict(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Start()
		scouter := replica.SignIn(osmtest.Leader)
		known := receipt(scouter.Submit("known", each(2, foxes)...), 200).AwardIDs[0]
		restore := backUp(t, c)
		scouter.Submit("lost", each(5, eagles)...).Want(200)
		scouter.Undo(known).Want(200)
		replica.Stop()

		restore()
		scouter = c.Start().SignIn(osmtest.Leader)
		resend := scouter.Sending("X-First-Attempt-Age", "600")
		resend.Submit("known", each(2, foxes)...).Want(200)
		assert.EqualValues(t, "restored", receipt(resend.Submit("lost", each(5, eagles)...), 202).Pending.Reason)
		assert.EqualValues(t, "restored", receipt(resend.Undo(known), 202).Pending.Reason)
		scouter.Award(hawks, 1).Want(200)
		scouter.AwaitStatuses("applied", "conflict", "conflict", "applied")
		assert.Equal(t, []int64{5, 0, 1}, []int64{c.Total(eagles), c.Total(foxes), c.Total(hawks)})
	})
}

func TestASessionFromABackupLastsOnlyWhileNobodyCanSignIn(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Start()
		ended, atCamp := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		atCamp.Scores()
		restore := backUp(t, c)
		ended.Post("/admin/logout", "")
		ended.Get(servertest.AwardsPath).Want(401)
		replica.Stop()

		restore()
		newAging(t, c).ageProfiles(time.Hour)
		replica = c.Start()
		ended.On(replica).Award(eagles, 1).Want(401)
		ended.On(replica).Get(servertest.AwardsPath).Want(401)

		mend := c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
		atCamp.On(replica).InBackground().Award(eagles, 2).Want(202)
		atCamp.On(replica).MakeLink(osmtest.Scouts)
		ended.On(replica).Get(servertest.AwardsPath).Want(401)
		replica.Stop()

		mend()
		replica = c.Start()
		atCamp.On(replica).Get(servertest.AwardsPath).Want(401)
		assert.Len(t, replica.SignIn(osmtest.OtherLeader).History(), 1)
	})
}

func TestARestoreDropsEverySnapshot(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		const cubs = "/api/admin/sections/9002/scores"
		replica := c.Start("CACHE_TTL=1h")
		scouts := replica.SignIn(osmtest.OtherLeader)
		scouts.Scores()
		restore := backUp(t, c)
		// The backup does not know the Cubs, but a Redis will.
		replica.SignIn(osmtest.Leader).Get(cubs).Want(200)
		replica.Stop()
		c.OSM.SetTotal(osmtest.Scouts, eagles, 40)
		c.OSM.SetTotal(osmtest.Cubs, osmtest.BlueSix, 50)

		restore()
		replica = c.Start()
		assert.EqualValues(t, 40, replica.SignIn(osmtest.OtherLeader).Scores().Patrols[0].Score)
		assert.EqualValues(t, 50, servertest.Decode[leader.Scores](replica.SignIn(osmtest.Leader).Get(cubs).Want(200)).Patrols[0].Score)
	})
}

func TestAnUnfinishedQuarantineServesNothingAndIsRepeated(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	replica := c.Start(httpOnly)
	scouter := replica.SignIn(osmtest.Leader)
	scouter.InBackground().Award(eagles, 5).Want(202)
	replica.Stop()
	run(t, 0, c.Settings, "restored")

	db := testenv.Open(t, c.Settings["DATABASE_URL"])
	_, err := db.Exec("CREATE TRIGGER fault BEFORE UPDATE ON score_awards BEGIN SELECT RAISE(ABORT, 'a fault'); END")
	require.NoError(t, err)
	assert.Regexp(t, `^patrolsync: the database was restored from a backup.*a fault.*\n$`, run(t, 1, c.Settings, "serve"))
	_, err = db.Exec("DROP TRIGGER fault")
	require.NoError(t, err)

	replica = c.Start(httpOnly)
	scouter = replica.SignIn(osmtest.Leader)
	scouter.InBackground().Award(eagles, 1).Want(202)
	replica.Stop()
	scouter.On(c.Start("SYNC_DEBOUNCE=0s")).Award(eagles, 2).Want(200)
	assert.EqualValues(t, 3, c.Total(eagles), "an award accepted after the quarantine is sound at the next start")
}

func TestCommandsRefuseADatabaseThatNoServerHasUsed(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		for _, command := range []string{"restored", "unblock"} {
			assert.Regexp(t, "no patrolsync database.*DATA_DIR or DATABASE_URL", run(t, 1, c.Settings, command))
		}
		run(t, 1, c.Settings, "backup", filepath.Join(c.Settings["DATA_DIR"], "backup.db"))
		assert.Contains(t, run(t, 0, c.Settings, "doctor"), "holds nothing yet")
		made, err := os.ReadDir(c.Settings["DATA_DIR"])
		require.NoError(t, err)
		assert.Empty(t, made)
		assert.Empty(t, c.Dump())
	})
}

func TestABoardThatWasUnpairedAfterABackupGetsNoScoresFromItsRestore(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Start()
		scouter := replica.SignIn(osmtest.Leader)
		hall, stolen := scouter.Pair(osmtest.Scouts), scouter.Pair(osmtest.Scouts)
		code := servertest.Decode[struct{ Invitation string }](scouter.Do("PATCH", hall.Path, `{"invite": true}`).Want(200)).Invitation
		restore := backUp(t, c)
		scouter.Do("DELETE", stolen.Path, "").Want(204)
		scouter.Do("PATCH", hall.Path, `{"invite": false}`).Want(200)
		replica.Stop()

		restore()
		replica = c.Start()
		scouter = replica.SignIn(osmtest.Leader)
		stolen.On(replica).Get(servertest.PatrolsPath).WantError(403, "not_confirmed", "")
		scouter.Do("PATCH", hall.Path, `{"confirm": true}`).Want(200)
		scouter.Post("/api/admin/scoreboards/join", `{"sectionId": 9002, "code": "`+code+`"}`).WantError(400, "invalid_request", "No invitation")
		replica.Stop()

		replica = c.Start()
		assert.Len(t, hall.On(replica).Scores().Patrols, 6)
		stolen.On(replica).Get(servertest.PatrolsPath).Want(403)
	})
}

func TestAFolderThatIsCopiedBackOverAServerJustKilledIsNoticed(t *testing.T) {
	for name, change := range map[string]func(servertest.Leader, servertest.Board){
		"after an award":     func(l servertest.Leader, _ servertest.Board) { l.Award(eagles, 5).Want(200) },
		"after an unpairing": func(l servertest.Leader, b servertest.Board) { l.Do("DELETE", b.Path, "").Want(204) },
		"after a sign-out":   func(l servertest.Leader, _ servertest.Board) { l.Post("/admin/logout", "").Want(204) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := servertest.New(t, servertest.SQLite)
			live, _ := strings.CutPrefix(c.Settings["DATABASE_URL"], "sqlite:")
			replica := c.StartProcess()
			scouter := replica.SignIn(osmtest.Leader)
			hall := scouter.Pair(osmtest.Scouts)
			replica.Kill()
			replica = c.StartProcess()
			require.Empty(t, c.Logs.Find("event", "restore_noticed"), "a kill is no restore")

			// With the write lock held, the files stand still.
			db, copied := testenv.Open(t, c.Settings["DATABASE_URL"]), map[string][]byte{}
			tx, err := db.Begin()
			require.NoError(t, err)
			_, err = tx.Exec("UPDATE patrolsync_values SET value = value WHERE false")
			require.NoError(t, err)
			paths, err := filepath.Glob(live + "*")
			require.NoError(t, err)
			for _, path := range paths {
				// Closing a file in this process would drop that lock.
				copied[path], err = exec.Command("cat", path).Output()
				require.True(t, err == nil || strings.Contains(path, "-step-"), err) // That one is empty, and comes and goes.
			}
			require.NoError(t, errors.Join(tx.Rollback(), db.Close()))

			change(scouter.On(replica), hall)
			replica.Kill()
			for path, content := range copied {
				require.NoError(t, os.WriteFile(path, content, 0o600))
			}
			hall.On(c.Start()).Get(servertest.PatrolsPath).WantError(403, "not_confirmed", "")
		})
	}
}
