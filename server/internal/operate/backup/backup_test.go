package backup_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
)

func TestABackupIsOnePrivateFileThatReplacesNothing(t *testing.T) {
	ctx, db, dir := t.Context(), testenv.Open(t, testenv.SQLiteURL(t)), t.TempDir()
	require.NoError(t, sdk.Migrate(ctx, db))
	t.Chdir(dir)
	const name = "file: it's 100% #1?.db"
	require.NoError(t, backup.Write(ctx, db, name))
	assert.ErrorContains(t, backup.Write(ctx, db, name), "exists")
	assert.ErrorContains(t, backup.Write(ctx, db, filepath.Join("missing", name)), "no such file or directory")
	stopped, stop := context.WithCancel(ctx)
	stop()
	require.Error(t, backup.Write(stopped, db, "interrupted.db"))

	files, err := os.ReadDir(dir)
	require.NoError(t, err)
	require.Len(t, files, 1)
	info, err := os.Stat(name)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())

	copied, copyErr := sdk.IsMarked(ctx, testenv.Open(t, "sqlite:"+filepath.Join(dir, name)))
	original, err := sdk.IsMarked(ctx, db)
	require.NoError(t, errors.Join(copyErr, err))
	assert.True(t, copied)
	assert.False(t, original)
}
