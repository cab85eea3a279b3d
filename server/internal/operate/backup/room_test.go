package backup

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/sqldb"
)

// crowdedDisk returns a directory of backups of 1 MB each, on a disk that lacks this many
// bytes of its headroom. Deleting a file there frees its space.
func crowdedDisk(t *testing.T, now time.Time, count int, lacks int64) (backups Daily, names []string) {
	backups = Daily{Dir: t.TempDir(), Zone: time.UTC}
	for age := count; age > 0; age-- {
		names = append(names, backups.Name(now.AddDate(0, 0, -age)))
		path := filepath.Join(backups.Dir, names[len(names)-1])
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Truncate(path, megabyte))
	}
	backups.free = func(dir string) (int64, error) {
		free := int64(count)*megabyte + headroom - lacks
		for _, name := range filesIn(t, dir) {
			free -= backups.sizeOf(name)
		}
		return free, nil
	}
	return backups, names
}

func TestOnANearlyFullDiskOnlyBackupsThatMakeRoomAreDeleted(t *testing.T) {
	url, now := usedDatabase(t), time.Now()
	for name, c := range map[string]struct {
		count, evicted int
		lacks          int64
		problem        string
	}{
		"the oldest makes room":       {count: dailyKept, evicted: 1},
		"all that may go are needed":  {count: 6, lacks: 2 * megabyte, evicted: 3},
		"they would not be enough":    {count: 6, lacks: 4 * megabyte, problem: "free another 2 MB"},
		"only the last ones are left": {count: neverEvicted, problem: "free another 1 MB"},
		"there are none":              {problem: "too full"},
	} {
		t.Run(name, func(t *testing.T) {
			backups, names := crowdedDisk(t, now, c.count, c.lacks+1)
			assert.True(t, backups.NearlyFull(now))

			_, evicted, err := backups.Take(t.Context(), url, now)
			assert.Equal(t, c.evicted, evicted)
			if c.problem != "" {
				require.ErrorContains(t, err, c.problem)
			} else {
				require.NoError(t, err)
				names = append(names[c.evicted:], backups.Name(now))
				assert.Zero(t, backups.shortfall(0), "the live database must keep its headroom")
			}
			assert.Equal(t, names, filesIn(t, backups.Dir))
		})
	}
}

func TestNoBackupMakesRoomForOneOfADamagedDatabase(t *testing.T) {
	now := time.Now()
	path := filepath.Join(t.TempDir(), "damaged.db")
	db, err := sqldb.Open(t.Context(), usedDatabase(t))
	require.NoError(t, err)
	defer db.Close()
	require.NoError(t, Write(t.Context(), db, path))
	var page, pageSize int
	require.NoError(t, db.QueryRow("SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'patrolsync_sessions'").Scan(&page, &pageSize))
	content, err := os.ReadFile(path)
	require.NoError(t, err)
	copy(content[(page-1)*pageSize:], bytes.Repeat([]byte{0xff}, pageSize))
	require.NoError(t, os.WriteFile(path, content, 0o600))

	backups, names := crowdedDisk(t, now, dailyKept, 1)
	_, _, err = backups.Take(t.Context(), "sqlite:"+path, now)
	require.Error(t, err)
	assert.Equal(t, names, filesIn(t, backups.Dir))
}
