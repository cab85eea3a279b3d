package backup

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

func usedDatabase(t *testing.T) (url string) {
	url = testenv.SQLiteURL(t)
	require.NoError(t, signin.Schema.Migrate(t.Context(), testenv.Open(t, url)))
	return url
}

func filesIn(t *testing.T, dir string) (names []string) {
	entries, err := os.ReadDir(dir)
	require.NoError(t, err)
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

func TestOnlyOldDailyAreDeletedAndOnlyAfterANewOne(t *testing.T) {
	backups, now := Daily{Dir: t.TempDir(), Zone: time.UTC}, time.Now()
	kept := []string{
		"backup-2001-01-01.db", "patrolsync-daily-2001-01-01.db.gz", "patrolsync-daily-notes.db", "patrolsync.db",
		draftPrefix + "running", backups.Name(now.AddDate(5, 0, 0)),
	}
	var deleted []string
	// The server has been off for a year.
	for age := 1; age <= dailyKept+2; age++ {
		if name := backups.Name(now.AddDate(-1, 0, -age)); age < dailyKept {
			kept = append(kept, name)
		} else {
			deleted = append(deleted, name)
		}
	}
	all := slices.Concat(deleted, kept)
	for _, name := range all {
		require.NoError(t, os.WriteFile(filepath.Join(backups.Dir, name), nil, 0o600))
	}
	crashed := filepath.Join(backups.Dir, draftPrefix+"crashed")
	require.NoError(t, os.Mkdir(crashed, 0o700))
	require.NoError(t, os.Chtimes(crashed, now, now.Add(-2*time.Hour)))

	_, _, err := backups.Take(t.Context(), "sqlite:"+filepath.Join(t.TempDir(), "missing.db"), now)
	require.Error(t, err)
	assert.ElementsMatch(t, all, filesIn(t, backups.Dir))

	_, _, err = backups.Take(t.Context(), usedDatabase(t), now)
	require.NoError(t, err)
	assert.ElementsMatch(t, append(kept, backups.Name(now)), filesIn(t, backups.Dir))
}
