package e2e_test

import (
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

// smallDisk returns an empty file system of 8 MiB, or "" for a user who may not mount one.
func smallDisk(t *testing.T) string {
	dir := t.TempDir()
	if err := syscall.Mount("tmpfs", dir, "tmpfs", 0, "size=8m"); err != nil {
		t.Log("a limit on the size of files stands in for a full disk, since tmpfs cannot be mounted:", err)
		return ""
	}
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	return dir
}

func TestAFullDiskRefusesCleanlyAndLosesNothing(t *testing.T) {
	t.Parallel()
	for _, crash := range []bool{false, true} {
		t.Run(fmt.Sprint("crash=", crash), func(t *testing.T) {
			t.Parallel()
			disk := smallDisk(t)
			c := servertest.New(t, servertest.SQLite).QuickSettle().Set("SYNC_DEBOUNCE=0s", "OUTBOX_LEASE_SECONDS=2", "OUTBOX_MAX_ATTEMPTS=1000")
			if disk != "" {
				c.Set("DATABASE_URL=sqlite:" + filepath.Join(disk, "patrolsync.db"))
			}
			replica := c.StartProcess()
			leader := replica.SignIn(osmtest.Leader).InBackground()
			leader.Scores()

			// Some room is left, so the disk fills while awards are accepted and written.
			const room = 600 << 10
			var makeRoom func()
			if disk != "" {
				var free syscall.Statfs_t
				require.NoError(t, syscall.Statfs(disk, &free))
				filler := filepath.Join(disk, "filler")
				require.NoError(t, os.WriteFile(filler, make([]byte, free.Bavail*uint64(free.Bsize)-room), 0o600))
				makeRoom = func() { require.NoError(t, os.Remove(filler)) }
			} else {
				wal, err := os.Stat(filepath.Join(c.Settings["DATA_DIR"], "patrolsync.db-wal"))
				require.NoError(t, err)
				makeRoom = replica.LimitFiles(uint64(wal.Size()) + room)
			}
			var accepted int
			var refused []string
			for i := 0; len(refused) < 3; i++ {
				require.Less(t, i, 400, "the disk never filled")
				key := fmt.Sprint("key ", i)
				if reply := leader.Submit(key, each(1, eagles)...); reply.Status == 202 || reply.Status == 200 {
					accepted++
				} else {
					reply.WantError(500, "internal_error", "Try again")
					refused = append(refused, key)
				}
			}
			require.Positive(t, accepted)
			assert.Len(t, leader.History(), accepted, "a refused submission stores nothing")
			shown := leader.Scores().Patrols[0]
			assert.EqualValues(t, accepted, shown.Score+shown.PendingDelta)
			assert.Contains(t, replica.Ops.Get("/metrics").Body, "\nscore_outbox_store_errors_total 3\n")
			if disk != "" {
				assert.Contains(t, run(t, 1, c.Settings, "backup", filepath.Join(disk, "backup.db")), "full")
				assert.NoFileExists(t, filepath.Join(disk, "backup.db"))
			}

			if crash {
				replica.Kill()
			}
			// The limit on files ends with its process.
			if !crash || disk != "" {
				makeRoom()
			}
			if crash {
				leader = leader.On(c.StartProcess())
			}
			for _, key := range refused {
				leader.Submit(key, each(1, eagles)...).Want(202)
			}
			servertest.Await(t, "every award", func() bool { return leader.Session().PendingWrites == 0 })
			assert.EqualValues(t, accepted+len(refused), c.Total(eagles))
		})
	}
}

// refuseWrites makes every write to a SQLite database fail, as on a disk with no room at all.
func refuseWrites(t *testing.T, c *servertest.Cluster) {
	db := testenv.Open(t, c.Settings["DATABASE_URL"])
	var triggers string
	require.NoError(t, db.QueryRow(`
		SELECT group_concat(format('CREATE TRIGGER full_%s_%s BEFORE %s ON %s BEGIN SELECT RAISE(ABORT, ''full''); END', name, verb, verb, name), ';')
		FROM sqlite_schema, (SELECT 'INSERT' AS verb UNION SELECT 'UPDATE' UNION SELECT 'DELETE')
		WHERE type = 'table' AND name NOT LIKE 'sqlite%' AND name <> 'patrolsync_schema'`).Scan(&triggers))
	_, err := db.Exec(triggers)
	require.NoError(t, err)
}

func TestPollsOnAFullDiskCostOneReadOfOSM(t *testing.T) {
	t.Parallel()
	for name, refreshes := range map[string]int{"with a good login": 0, "with a spent refresh token": 1} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := servertest.New(t, servertest.SQLite)
			first := c.Start("CACHE_TTL=1ms")
			parent := first.SignIn(osmtest.Leader).MakeLink(osmtest.Scouts)
			parent.Scores()
			first.Stop()
			refuseWrites(t, c)
			if refreshes > 0 {
				c.OSM.Revoke(osmtest.Leader)
			}

			parent = parent.On(c.Start())
			c.OSM.ResetCalls()
			for range 300 {
				require.Len(t, parent.Scores().Patrols, 6)
			}
			assert.Equal(t, 1, c.OSM.Count(osmclient.EndpointPatrols))
			assert.Equal(t, 1+refreshes, c.OSM.Count())
		})
	}
}
