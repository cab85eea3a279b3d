package sdk_test

import (
	"context"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
)

const conflicts = "score_awards WHERE status = 'conflict'"

func TestReplicasWaitForOneWholeQuarantine(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, r := t.Context(), newRig(t, url)
		r.cfg.OnRestore = func(context.Context) error { return assert.AnError }
		r.award(r.open())
		r.open()
		require.Zero(t, r.count(conflicts), "a plain restart asks nothing")

		require.NoError(t, sdk.MarkRestored(ctx, r.db))
		_, err := sdk.Open(ctx, r.db, r.cfg)
		require.ErrorIs(t, err, assert.AnError)

		var finished atomic.Int32
		var replicas, started sync.WaitGroup
		started.Add(4)
		r.cfg.OnRestore = func(ctx context.Context) error {
			started.Wait()
			// Work that gives the others time to find the mark.
			for range 200 {
				if _, err := sdk.IsMarked(ctx, r.db); err != nil {
					return err
				}
			}
			finished.Add(1)
			return nil
		}
		for range 4 {
			own := testenv.Open(t, url)
			replicas.Go(func() {
				started.Done()
				_, err := sdk.Open(ctx, own, r.cfg)
				assert.NoError(t, err)
				assert.EqualValues(t, 1, finished.Load(), "quarantines finished when a replica went on")
			})
		}
		replicas.Wait()
		assert.Equal(t, 1, r.count(conflicts))
	})
}

func TestAMarkMadeDuringAQuarantineStays(t *testing.T) {
	ctx, r := t.Context(), newRig(t, testenv.SQLiteURL(t))
	require.NoError(t, sdk.MarkRestored(ctx, r.db))
	r.cfg.OnRestore = func(ctx context.Context) error { return sdk.MarkRestored(ctx, r.db) }
	r.open()
	marked, err := sdk.IsMarked(ctx, r.db)
	require.NoError(t, err)
	assert.True(t, marked)
}

func copyFiles(t *testing.T, to, from, pattern string) {
	paths, err := filepath.Glob(filepath.Join(from, pattern))
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	require.NoError(t, os.MkdirAll(to, 0o700))
	for _, path := range paths {
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(filepath.Join(to, filepath.Base(path)), content, 0o600))
	}
}

func TestACopyOfSQLiteThatIsPutBackIsNoticed(t *testing.T) {
	for name, putBack := range map[string]func(t *testing.T, live, copied string){
		"the file over the file":     func(t *testing.T, live, copied string) { copyFiles(t, live, copied, "*.db") },
		"the folder over the folder": func(t *testing.T, live, copied string) { copyFiles(t, live, copied, "*") },
		"the folder in its place": func(t *testing.T, live, copied string) {
			require.NoError(t, os.RemoveAll(live))
			require.NoError(t, os.Rename(copied, live))
		},
	} {
		if name == "the folder in its place" && runtime.GOOS != "linux" {
			continue
		}
		t.Run(name, func(t *testing.T) {
			live, copied := t.TempDir(), t.TempDir()
			r := newRig(t, "sqlite:"+filepath.Join(live, "scores.db"))
			r.cfg.AcceptOnly = true
			s := r.open()
			stop := r.run(s)
			r.award(s)
			// Reading a live file in this process drops its locks, which no other process needs here.
			_, err := r.db.Exec("PRAGMA wal_checkpoint(TRUNCATE)")
			require.NoError(t, err)
			copyFiles(t, copied, live, "*.db")
			copyFiles(t, copied, live, "*-step-*")
			stop()
			require.NoError(t, r.db.Close())

			putBack(t, live, copied)
			r.db = testenv.Open(t, r.url)
			r.award(r.open())
			assert.Equal(t, 1, r.count(conflicts))
			r.open()
			assert.Equal(t, 1, r.count(conflicts), "the next start asks nothing")
			steps, err := filepath.Glob(filepath.Join(live, "*-step-*"))
			require.NoError(t, err)
			assert.Len(t, steps, 1)
		})
	}
}

func TestARunningServerNoticesThatItsDatabaseHasGoneBack(t *testing.T) {
	inBubble(t, func(t *testing.T, r *rig) {
		var heard atomic.Int32
		r.cfg.AcceptOnly, r.cfg.OnRestore = true, func(context.Context) error { heard.Add(1); return nil }
		s := r.open()
		r.run(s)
		r.run(r.open())
		r.award(s)
		var earlier []byte
		require.NoError(t, r.db.QueryRow("SELECT value FROM patrolsync_values WHERE name = 'trail'").Scan(&earlier))
		time.Sleep(100 * time.Second)
		require.Zero(t, heard.Load())

		// With no file beside the database, as on Postgres, only the replicas' memory is left.
		steps, err := filepath.Glob(strings.TrimPrefix(r.url, "sqlite:") + "-step-*")
		require.NoError(t, err)
		require.NoError(t, os.Remove(steps[0]))
		_, err = r.db.Exec("UPDATE patrolsync_values SET value = $1 WHERE name = 'trail'", earlier)
		require.NoError(t, err)
		time.Sleep(100 * time.Second)
		assert.EqualValues(t, 1, heard.Load())
		assert.Equal(t, 1, r.count(conflicts))
	})
}
