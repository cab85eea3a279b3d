package doctor

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

func TestARunningServerBacksUpEachDayAndARestartAddsNone(t *testing.T) {
	dir, url := t.TempDir(), testenv.SQLiteURL(t)
	require.NoError(t, signin.Schema.Migrate(t.Context(), testenv.Open(t, url)))
	// The bubble's clock starts at midnight UTC on 1 January 2000, when it is still 1999 in this zone.
	synctest.Test(t, func(t *testing.T) {
		w := Watch{
			Deployment:     Deployment{DatabaseURL: url, Backups: backup.Daily{Dir: dir, Zone: time.FixedZone("", -3600)}},
			BackupFailures: prometheus.NewCounter(prometheus.CounterOpts{}), Logger: slog.New(slog.DiscardHandler),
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
		made, err := w.Backups.List(time.Now())
		require.NoError(t, err)
		assert.Equal(t, []string{filepath.Base(first), "patrolsync-daily-2000-01-01.db", "patrolsync-daily-2000-01-02.db"}, made)
		content, err := os.ReadFile(first)
		require.NoError(t, err)
		assert.Len(t, content, 1, "the restart made the day's backup again")
	})
}
