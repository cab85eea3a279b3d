//go:build linux || darwin || freebsd

package backup

import (
	"errors"

	"golang.org/x/sys/unix"
)

// freeSpace returns how many bytes an ordinary user can still write to the disk of dir.
func freeSpace(dir string) (int64, error) {
	var disk unix.Statfs_t
	if err := unix.Statfs(dir, &disk); err != nil {
		return 0, err
	}
	// Some network and FUSE file systems answer with zeros.
	if disk.Blocks == 0 {
		return 0, errors.ErrUnsupported
	}
	return int64(disk.Bavail) * int64(disk.Bsize), nil //nolint:gosec,unconvert // The fields' types differ between systems, and no disk overflows an int64.
}
