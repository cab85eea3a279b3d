package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/patrolsync/patrolsync/server/internal/operate"
)

// Source is a backup to restore.
type Source struct {
	// Log is Content's write-ahead log, and is nil if it has none.
	Content, Log io.Reader
	// SignOut leaves out its tokens and sessions, as for a machine that lacks the key to them.
	SignOut bool
}

// Restore puts a marked copy of a backup in the place of the SQLite file at live, and
// returns the folder that now has the file which it replaced, or "" if there was none.
// It changes nothing unless the backup is whole, migrate succeeds on a copy of it, and
// no server is running.
func Restore(ctx context.Context, live string, backup Source, migrate func(context.Context, *sql.DB) error) (replaced string, err error) {
	// SQLite keeps its side files beside the target of a link.
	if target, err := filepath.EvalSymlinks(live); err == nil {
		live = target
	}
	dir := filepath.Dir(live)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	work, err := os.MkdirTemp(dir, ".unfinished-restore-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(work)
	ready := filepath.Join(work, "ready")
	if err := prepare(ctx, filepath.Join(work, "backup"), ready, backup, migrate); err != nil {
		return "", fmt.Errorf("nothing was changed, since the backup cannot be used: %w", err)
	}
	if err := giveToOwnerOf(ready, live); err != nil {
		return "", err
	}
	release, err := lock(live)
	if err != nil {
		return "", err
	}
	defer release()
	if replaced, err = setAside(live); err != nil {
		return replaced, err
	}
	if err := os.Rename(ready, live); err != nil {
		return replaced, err
	}
	_ = flush(dir, os.O_RDONLY) // Not every system can sync a directory.
	return replaced, nil
}

// prepare works on a scratch copy, since SQLite writes to a file that it opens.
func prepare(ctx context.Context, scratch, ready string, backup Source, migrate func(context.Context, *sql.DB) error) error {
	if err := save(scratch, backup.Content); err != nil {
		return err
	}
	if backup.Log != nil && usesLog(scratch) {
		if err := save(scratch+"-wal", backup.Log); err != nil {
			return err
		}
	}
	db, err := operate.OpenExisting(ctx, "sqlite:"+scratch)
	if err == nil {
		defer db.Close()
		err = operate.CheckSQLite(ctx, db)
	}
	switch {
	case errors.Is(err, operate.ErrEmpty):
		return errors.New("it is no patrolsync database")
	case errors.Is(err, operate.ErrDamaged):
		return errors.New("it is damaged, or is no SQLite file. Try an earlier one")
	case err != nil:
		return err
	}
	if backup.SignOut {
		if _, err := db.ExecContext(ctx, signOut); err != nil {
			return err
		}
	}
	// The schema stays as it was, so that the release which made the backup can open it.
	if err := Write(ctx, db, ready); err != nil {
		return err
	}
	return migrate(ctx, db)
}

func save(path string, content io.Reader) error {
	f, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	_, err = io.Copy(f, content)
	return errors.Join(err, f.Close())
}

// setAside moves a database to a new folder with its side files, which SQLite would
// otherwise apply to the backup. Where it can, it leaves the database under its own
// name too, so that a crash never leaves a server to start on nothing.
func setAside(live string) (folder string, err error) {
	for _, suffix := range []string{"", "-wal", "-shm", "-journal"} {
		if _, err := os.Lstat(live + suffix); errors.Is(err, os.ErrNotExist) {
			continue
		}
		if folder == "" {
			if folder, err = os.MkdirTemp(filepath.Dir(live), time.Now().Format("replaced-2006-01-02-")); err != nil {
				return "", err
			}
		}
		aside := filepath.Join(folder, filepath.Base(live)+suffix)
		if suffix == "" && canLinkOpenFiles && os.Link(live, aside) == nil {
			continue
		}
		if err := os.Rename(live+suffix, aside); err != nil {
			return folder, fmt.Errorf("set the database aside, which needs the server to be stopped: %w", err)
		}
	}
	return folder, nil
}

// CheckNotCopiedOver refuses a backup that was copied over a database whose write-ahead
// log is still there. SQLite would apply that log to the backup, and so ruin it.
//
// Call it before this process opens the database: closing a file drops the process's locks on it.
func CheckNotCopiedOver(live string) error {
	if log, err := os.Stat(live + "-wal"); err == nil && log.Size() > 0 && !usesLog(live) {
		return fmt.Errorf("%w: %s does not belong with %[2]s-wal, as when a backup is copied over a database that was not stopped cleanly. %s",
			operate.ErrDamaged, live, operate.RestoreAdvice)
	}
	return nil
}

// usesLog is false for a SQLite file whose header says that it has no write-ahead log, as a backup's does.
func usesLog(path string) bool {
	f, err := os.Open(path)
	if err != nil {
		return true
	}
	defer f.Close()
	// See https://www.sqlite.org/fileformat2.html#the_database_header.
	const versionAt, rollbackJournal = 18, 1
	var version [1]byte
	_, err = f.ReadAt(version[:], versionAt)
	return err != nil || version[0] != rollbackJournal
}
