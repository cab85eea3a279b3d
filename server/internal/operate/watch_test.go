package operate

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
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

func TestARunningServerBacksUpEachDayAndARestartAddsNone(t *testing.T) {
	dir, url := t.TempDir(), usedDatabase(t)
	// The bubble's clock starts at midnight UTC on 1 January 2000, when it is still 1999 in this zone.
	synctest.Test(t, func(t *testing.T) {
		w := Watch{
			Deployment:     Deployment{DatabaseURL: url, Backups: DailyBackups{Dir: dir, Zone: time.FixedZone("", -3600)}},
			BackupFailures: Metrics{Registry: prometheus.NewRegistry()}.BackupFailures(), Logger: slog.New(slog.DiscardHandler),
		}
		runFor := func(d time.Duration) {
			ctx, cancel := context.WithTimeout(t.Context(), d)
			defer cancel()
			require.NoError(t, w.Run(ctx))
		}
		runFor(time.Minute)
		first := filepath.Join(dir, "patrolsync-daily-1999-12-31.db")
		require.NoError(t, os.Truncate(first, 1))
		runFor(25*time.Hour + watchEvery)
		assert.Equal(t, []string{filepath.Base(first), "patrolsync-daily-2000-01-01.db", "patrolsync-daily-2000-01-02.db"}, filesIn(t, dir))
		content, err := os.ReadFile(first)
		require.NoError(t, err)
		assert.Len(t, content, 1, "the restart made the day's backup again")
	})
}

func TestOnlyOldDailyBackupsAreDeletedAndOnlyAfterANewOne(t *testing.T) {
	backups, now := DailyBackups{Dir: t.TempDir(), Zone: time.UTC}, time.Now()
	kept := []string{
		"backup-2001-01-01.db", "patrolsync-daily-2001-01-01.db.gz", "patrolsync-daily-notes.db", "patrolsync.db",
		draftPrefix + "running", backups.name(now.AddDate(5, 0, 0)),
	}
	var deleted []string
	// The server has been off for a year.
	for age := 1; age <= dailyKept+2; age++ {
		if name := backups.name(now.AddDate(-1, 0, -age)); age < dailyKept {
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

	_, _, err := backups.take(t.Context(), "sqlite:"+filepath.Join(t.TempDir(), "missing.db"), now)
	require.Error(t, err)
	assert.ElementsMatch(t, all, filesIn(t, backups.Dir))

	_, _, err = backups.take(t.Context(), usedDatabase(t), now)
	require.NoError(t, err)
	assert.ElementsMatch(t, append(kept, backups.name(now)), filesIn(t, backups.Dir))
}
