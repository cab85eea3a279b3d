package backup

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/operate"
)

const (
	megabyte = 1 << 20
	// headroom is what a daily backup leaves free, since the live database is often on the same disk.
	headroom = 32 * megabyte
	// neverEvicted is how many of the newest backups are kept however full the disk is.
	neverEvicted = 3
)

// shortfall returns how many more bytes a backup of this size needs. It is 0 on a disk that does not tell.
func (b Daily) shortfall(size int64) int64 {
	measure := b.free
	if measure == nil {
		measure = freeSpace
	}
	free, err := measure(b.Dir)
	if err != nil {
		return 0
	}
	return max(0, size+headroom-free)
}

// NearlyFull reports whether another backup like the newest would not fit.
func (b Daily) NearlyFull(now time.Time) bool {
	var size int64
	if names, _ := b.List(now); len(names) > 0 {
		size = b.sizeOf(names[len(names)-1])
	}
	return b.shortfall(size) > 0
}

func (b Daily) sizeOf(name string) int64 {
	info, err := os.Stat(filepath.Join(b.Dir, name))
	if err != nil {
		return 0
	}
	return info.Size()
}

// makeRoom deletes as many of the first of names as a backup of db needs, and counts them.
// It deletes none unless that will be enough, and the database is fit to take their place.
func (b Daily) makeRoom(ctx context.Context, db *sql.DB, names []string) (evicted int, err error) {
	var size int64
	const usedBytes = "SELECT (page_count - freelist_count) * page_size FROM pragma_page_count, pragma_freelist_count, pragma_page_size"
	if err := db.QueryRowContext(ctx, usedBytes).Scan(&size); err != nil {
		return 0, fmt.Errorf("measure the database: %w", err)
	}
	short := b.shortfall(size)
	if short == 0 {
		return 0, nil
	}
	var doomed int
	for ; short > 0 && doomed < len(names)-neverEvicted; doomed++ {
		short -= b.sizeOf(names[doomed])
	}
	if short > 0 {
		return 0, fmt.Errorf("the disk is too full for a backup: free another %d MB", (short+megabyte-1)/megabyte)
	}
	if err := operate.CheckSQLite(ctx, db); err != nil {
		return 0, err
	}
	for ; evicted < doomed; evicted++ {
		if err := b.delete(names[evicted]); err != nil {
			return evicted, err
		}
	}
	return evicted, nil
}
