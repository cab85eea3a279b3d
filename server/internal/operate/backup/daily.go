package backup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/operate"
)

const (
	// dailyName is a layout for time.Format. Only files with such a name are ever deleted.
	dailyName = "patrolsync-daily-2006-01-02.db"
	// dailyKept counts files and not days, so that a server that was off for a month keeps its last backups.
	dailyKept = 14
)

// Daily is a directory that gets one backup for each day on which the
// server runs. The files' names are all its state, so a restart repeats nothing.
type Daily struct {
	// Dir is empty if no backups are made.
	Dir string
	// Zone decides when a day begins.
	Zone *time.Location

	// free stands in for freeSpace in tests.
	free func(dir string) (int64, error)
}

// Name returns the name of the backup of a day.
func (b Daily) Name(day time.Time) string { return day.In(b.Zone).Format(dailyName) }

// List returns the names of the backups, oldest first. It leaves out any that a
// wrong clock dated after today, which would pass for recent and displace real ones.
func (b Daily) List(now time.Time) (names []string, err error) {
	entries, err := os.ReadDir(b.Dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	for _, entry := range entries {
		if _, err := time.Parse(dailyName, entry.Name()); err == nil && entry.Type().IsRegular() && entry.Name() <= b.Name(now) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

// Take makes today's backup unless it exists, and returns its path if it did. Old backups
// are deleted after that, except for those that had to make room for it, which it counts.
func (b Daily) Take(ctx context.Context, databaseURL string, now time.Time) (path string, evicted int, err error) {
	names, err := b.List(now)
	if err != nil || slices.Contains(names, b.Name(now)) {
		return "", 0, err
	}
	if err := os.MkdirAll(b.Dir, 0o700); err != nil {
		return "", 0, err
	}
	if err := b.deleteUnfinished(now); err != nil {
		return "", 0, err
	}
	// The server has one connection to SQLite, and awards would queue behind the copy on it.
	db, err := operate.OpenExisting(ctx, databaseURL)
	if err != nil {
		return "", 0, err
	}
	defer db.Close()
	if evicted, err = b.makeRoom(ctx, db, names); err != nil {
		return "", evicted, err
	}
	path, names = filepath.Join(b.Dir, b.Name(now)), names[evicted:]
	if err := Write(ctx, db, path); err != nil {
		return "", evicted, err
	}
	for _, old := range names[:max(0, len(names)+1-dailyKept)] {
		err = errors.Join(err, b.delete(old))
	}
	return path, evicted, err
}

func (b Daily) delete(name string) error {
	if err := os.Remove(filepath.Join(b.Dir, name)); err != nil {
		return fmt.Errorf("delete an old backup: %w", err)
	}
	return nil
}

// deleteUnfinished removes the drafts that a crash left behind. It spares recent
// ones, which may belong to a `patrolsync backup` that is still running.
func (b Daily) deleteUnfinished(now time.Time) error {
	entries, err := os.ReadDir(b.Dir)
	for _, entry := range entries {
		if !strings.HasPrefix(entry.Name(), draftPrefix) {
			continue
		}
		if info, infoErr := entry.Info(); infoErr == nil && now.Sub(info.ModTime()) > time.Hour {
			err = errors.Join(err, os.RemoveAll(filepath.Join(b.Dir, entry.Name())))
		}
	}
	return err
}
