// Package backup copies a SQLite database, by hand or each day.
package backup

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/operate"
)

// draftPrefix starts the name of the directory that holds a backup until it is whole.
const draftPrefix = ".unfinished-backup-"

// Write makes a consistent, marked copy of a SQLite database to a new file
// that only its owner can read. The name appears last, so an interrupted backup
// never passes for a whole one, and no copy under that name lacks its mark.
func Write(ctx context.Context, db *sql.DB, path string) error {
	taken := fmt.Errorf("%s exists, and a backup replaces nothing: name a new file", path)
	if _, err := os.Lstat(path); err == nil {
		return taken
	}
	// A directory of its own also catches SQLite's side files.
	dir, err := os.MkdirTemp(filepath.Dir(path), draftPrefix)
	if err != nil {
		return fmt.Errorf("write to the directory of %s: %w", path, errors.Unwrap(err))
	}
	defer os.RemoveAll(dir)
	// Absolute, or SQLite would read a name that starts with "file:" as a URI.
	draft, err := filepath.Abs(filepath.Join(dir, "copy"))
	if err != nil {
		return err
	}
	if err := os.WriteFile(draft, nil, 0o600); err != nil {
		return err
	}
	if _, err := db.ExecContext(ctx, "VACUUM INTO $1", draft); err != nil {
		return fmt.Errorf("copy the database: %w", err)
	}
	if err := finish(ctx, draft); err != nil {
		return fmt.Errorf("check and mark the copy: %w", err)
	}
	if err := flush(draft, os.O_RDWR); err != nil {
		return err
	}
	if err = os.Link(draft, path); errors.Is(err, os.ErrExist) {
		return taken
	} else if err != nil {
		// Some file systems, such as FAT, have no links.
		if err := os.Rename(draft, path); err != nil {
			return err
		}
	}
	_ = flush(filepath.Dir(path), os.O_RDONLY) // Not every system can sync a directory.
	return nil
}

func finish(ctx context.Context, path string) (err error) {
	db, err := sqldb.Open(ctx, "sqlite:"+path)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	// Out of WAL mode, so that the mark is in the file itself.
	if _, err := db.ExecContext(ctx, "PRAGMA journal_mode=DELETE"); err != nil {
		return err
	}
	if err := sdk.MarkRestored(ctx, db); err != nil {
		return err
	}
	return operate.CheckSQLite(ctx, db)
}

func flush(path string, flag int) error {
	f, err := os.OpenFile(path, flag, 0)
	if err != nil {
		return err
	}
	return errors.Join(f.Sync(), f.Close())
}
