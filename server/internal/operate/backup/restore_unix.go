//go:build unix

package backup

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
)

const canLinkOpenFiles = true

// lock fails if another process has the database open, since SQLite locks a file for
// as long as it uses the write-ahead log. It works on a file that SQLite cannot read.
func lock(live string) (release func(), err error) {
	f, err := os.OpenFile(live, os.O_RDWR, 0)
	if errors.Is(err, os.ErrNotExist) {
		return func() {}, nil
	}
	if err != nil {
		return nil, err
	}
	err = syscall.FcntlFlock(f.Fd(), syscall.F_SETLK, &syscall.Flock_t{Type: syscall.F_WRLCK})
	if errors.Is(err, syscall.EAGAIN) || errors.Is(err, syscall.EACCES) {
		err = errors.New("nothing was changed, since the database is in use: stop the server, and run this again")
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return func() { _ = f.Close() }, nil
}

// giveToOwnerOf keeps a restore by root from leaving a file that the server's user cannot open.
func giveToOwnerOf(path, live string) error {
	if os.Geteuid() != 0 {
		return nil
	}
	info, err := os.Stat(filepath.Dir(live))
	// A file that root copied into place says nothing of the server's user.
	if file, fileErr := os.Stat(live); fileErr == nil && file.Sys().(*syscall.Stat_t).Uid != 0 {
		info = file
	}
	if err != nil {
		return err
	}
	owner := info.Sys().(*syscall.Stat_t)
	return os.Chown(path, int(owner.Uid), int(owner.Gid))
}
