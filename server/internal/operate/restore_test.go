package operate_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/operate"
)

func TestReplicasWaitForOneWholeQuarantine(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, db := t.Context(), testenv.Open(t, url)
		require.NoError(t, errors.Join(sqlstore.Migrate(ctx, db), operate.Schema.Migrate(ctx, db)))
		unwanted := func(context.Context) error { return errors.New("an unmarked database was quarantined") }
		require.NoError(t, operate.Recover(ctx, db, unwanted))

		require.NoError(t, operate.MarkRestored(ctx, db))
		stopping, stop := context.WithCancel(ctx)
		require.ErrorIs(t, operate.Recover(stopping, db, func(ctx context.Context) error { stop(); return ctx.Err() }), context.Canceled)

		var finished atomic.Int32
		var replicas, started sync.WaitGroup
		started.Add(4)
		for range 4 {
			own := testenv.Open(t, url)
			replicas.Go(func() {
				started.Done()
				assert.NoError(t, operate.Recover(ctx, own, func(ctx context.Context) error {
					started.Wait()
					// Work that gives the others time to find the mark.
					for range 200 {
						if _, err := operate.LastRestore(ctx, own); err != nil {
							return err
						}
					}
					finished.Add(1)
					return nil
				}))
				assert.EqualValues(t, 1, finished.Load(), "quarantines finished when a replica went on")
			})
		}
		replicas.Wait()
		require.NoError(t, operate.Recover(ctx, db, unwanted))
	})
}

func TestAMarkMadeDuringAQuarantineStays(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, db := t.Context(), testenv.Open(t, url)
		require.NoError(t, errors.Join(sqlstore.Migrate(ctx, db), operate.MarkRestored(ctx, db)))
		require.NoError(t, operate.Recover(ctx, db, func(ctx context.Context) error { return operate.MarkRestored(ctx, db) }))
		state, err := operate.LastRestore(ctx, db)
		require.NoError(t, err)
		assert.True(t, state.Marked)
	})
}

func TestABackupIsOnePrivateFileThatReplacesNothing(t *testing.T) {
	ctx, db, dir := t.Context(), testenv.Open(t, testenv.SQLiteURL(t)), t.TempDir()
	require.NoError(t, operate.Schema.Migrate(ctx, db))
	t.Chdir(dir)
	const name = "file: it's 100% #1?.db"
	require.NoError(t, operate.Backup(ctx, db, name))
	assert.ErrorContains(t, operate.Backup(ctx, db, name), "exists")
	assert.ErrorContains(t, operate.Backup(ctx, db, filepath.Join("missing", name)), "no such file or directory")
	stopped, stop := context.WithCancel(ctx)
	stop()
	require.Error(t, operate.Backup(stopped, db, "interrupted.db"))

	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1)
	info, err := os.Stat(name)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	copied, copyErr := operate.LastRestore(ctx, testenv.Open(t, "sqlite:"+filepath.Join(dir, name)))
	original, err := operate.LastRestore(ctx, db)
	require.NoError(t, errors.Join(copyErr, err))
	assert.True(t, copied.Marked)
	assert.False(t, original.Marked)
}
