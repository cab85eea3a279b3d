package e2e_test

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

const namesRestore = "malformed.*`patrolsync restore FILE`"

func bytesOf(t *testing.T, path string) []byte {
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	return content
}

// killedAfterTwoAwards returns the database's file, and a backup from between the awards.
func killedAfterTwoAwards(t *testing.T, c *servertest.Cluster) (live, backup string) {
	live, backup = filepath.Join(c.Settings["DATA_DIR"], "patrolsync.db"), filepath.Join(t.TempDir(), "backup.db")
	replica := c.StartProcess()
	scouter := replica.SignIn(osmtest.Leader)
	scouter.Award(eagles, 5).Want(200)
	run(t, 0, c.Settings, "backup", backup)
	scouter.Award(foxes, 2).Want(200)
	assert.Contains(t, run(t, 1, c.Settings, "restore", backup), "in use: stop the server")
	replica.Kill()
	return live, backup
}

func TestABackupCopiedOverAKilledDatabaseIsRefusedUntouchedAndThenRestored(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		live, backup := killedAfterTwoAwards(t, c)
		require.NoError(t, os.WriteFile(live, bytesOf(t, backup), 0o600))
		for _, command := range []string{"serve", "migrate", "doctor", "restored", "leaders"} {
			assert.Regexp(t, namesRestore, run(t, 1, c.Settings, command))
		}
		require.Equal(t, bytesOf(t, backup), bytesOf(t, live))

		// That may be the only copy left.
		run(t, 0, c.Settings, "restore", live)
		scouter := c.Start().SignIn(osmtest.Leader)
		assert.Len(t, scouter.History(), 1)
		scouter.Award(eagles, 1).Want(200)
		assert.EqualValues(t, 6, c.Total(eagles))
	})
}

func TestAStoppedServersFolderCopiedOverAKilledOneIsRefusedAndThenRestored(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		live, copied := filepath.Join(c.Settings["DATA_DIR"], "patrolsync.db"), t.TempDir()
		replica := c.StartProcess()
		scouter := replica.SignIn(osmtest.Leader)
		scouter.Award(eagles, 5).Want(200)
		replica.Stop()
		old := bytesOf(t, live)
		require.NoError(t, os.WriteFile(filepath.Join(copied, "patrolsync.db"), old, 0o600))

		replica = c.StartProcess()
		scouter.On(replica).Award(foxes, 2).Want(200)
		replica.Kill()
		require.NoError(t, os.WriteFile(live, old, 0o600))
		assert.Regexp(t, namesRestore, run(t, 1, c.Settings, "migrate"))

		run(t, 0, c.Settings, "restore", copied)
		assert.Len(t, c.Start().SignIn(osmtest.Leader).History(), 1)
	})
}

func TestRestoreKeepsWhatItReplacesAndRefusesWhatIsNoBackup(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		live, backup := killedAfterTwoAwards(t, c)
		good, before := bytesOf(t, backup), bytesOf(t, live+"-wal")
		newer := filepath.Join(t.TempDir(), "newer.db")
		require.NoError(t, os.WriteFile(newer, good, 0o600))
		db := testenv.Open(t, "sqlite:"+newer)
		_, err := db.Exec("UPDATE patrolsync_schema SET version = 99 WHERE component = 'ledger'")
		require.NoError(t, err)
		require.NoError(t, db.Close())
		for want, content := range map[string][]byte{
			"no patrolsync database": nil, "no SQLite file": bytes.Repeat([]byte("text\n"), 1000),
			"it is damaged": good[:len(good)/2], "run the newer release": bytesOf(t, newer),
		} {
			command := servertest.Command(t, c.Settings, "restore", "-")
			command.Stdin = bytes.NewReader(content)
			output, err := command.CombinedOutput()
			require.Error(t, err)
			assert.Regexp(t, "nothing was changed.*"+want, string(output))
		}
		require.Equal(t, before, bytesOf(t, live+"-wal"))

		replaced := captures(`is in (\S+), which`, run(t, 0, c.Settings, "restore", backup))[0]
		assert.Equal(t, good, bytesOf(t, backup))
		replica := c.Start()
		assert.Len(t, replica.SignIn(osmtest.Leader).History(), 1)
		replica.Stop()

		// The second award is only in the log of what was set aside.
		run(t, 0, c.Settings, "restore", filepath.Join(replaced, "patrolsync.db"))
		assert.Len(t, c.Start().SignIn(osmtest.Leader).History(), 2)
	})
}

func TestADamagedDatabaseIsNotServed(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.Start().Stop()
		live := filepath.Join(c.Settings["DATA_DIR"], "patrolsync.db")
		db := testenv.Open(t, c.Settings["DATABASE_URL"])
		var page, size int
		require.NoError(t, db.QueryRow("SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'patrolsync_sessions'").Scan(&page, &size))
		require.NoError(t, db.Close())
		content := bytesOf(t, live)
		copy(content[(page-1)*size:], bytes.Repeat([]byte{0xff}, size))
		for _, damaged := range [][]byte{content, content[:len(content)/2]} {
			require.NoError(t, os.WriteFile(live, damaged, 0o600))
			assert.Regexp(t, namesRestore, run(t, 1, c.Settings, "serve"))
		}
		// The search for secrets at the end of a test reads the database.
		require.NoError(t, os.Remove(live))
	})
}
