package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
)

type backupCommand struct {
	File         string `arg:"" help:"The file to write, which must not exist."`
	app.Database `embed:""`
}

func (b *backupCommand) Run(ctx context.Context, c console) error {
	if _, sqlite := b.SQLitePath(); !sqlite {
		return errors.New("backup copies SQLite only: use pg_dump for Postgres")
	}
	if b.File == "" {
		return errors.New("the name of the backup's file is empty")
	}
	db, err := openExisting(ctx, b.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	if err := backup.Write(ctx, db, b.File); err != nil {
		return err
	}
	key := "ENCRYPTION_KEY"
	if _, err := os.Stat(b.KeyFile()); err == nil {
		key = b.KeyFile() + " (or ENCRYPTION_KEY, if you set it)"
	}
	_, err = fmt.Fprintf(c.out, "Wrote %s.\nIt does not hold the key to leaders' logins: keep a copy of %s apart from it.\n", b.File, key)
	return err
}

type restoreCommand struct {
	File         string `arg:"" help:"The backup, a copy of the data folder, or - for standard input. It is left as it is."`
	SignOut      bool   `help:"Leave out the leaders' logins and sessions, as when the key to them is lost. Every leader signs in again."`
	app.Database `embed:""`
}

func (r *restoreCommand) Run(ctx context.Context, c console) error {
	live, sqlite := r.SQLitePath()
	if !sqlite {
		return errors.New("restore is for SQLite only: use pg_restore for Postgres, which the server notices by itself")
	}
	if info, err := os.Stat(r.File); err == nil && info.IsDir() {
		r.File = filepath.Join(r.File, filepath.Base(live))
	}
	source := backup.Source{Content: os.Stdin, SignOut: r.SignOut}
	if r.File != "-" {
		file, err := os.Open(r.File)
		if err != nil {
			return err
		}
		defer file.Close()
		source.Content = file
		// A plain copy of a data folder has its latest changes in the log.
		if file, err := os.Open(r.File + "-wal"); err == nil {
			defer file.Close()
			source.Log = file
		} else if !errors.Is(err, os.ErrNotExist) {
			return err
		}
	}
	replaced, err := backup.Restore(ctx, live, source, app.Migrate)
	if err != nil {
		return err
	}
	message := fmt.Sprintf("Restored %s. When the server starts, it asks leaders about the awards that the backup holds as unsynced.\n", live)
	if replaced != "" {
		message += fmt.Sprintf("The database that was there is in %s, which you can delete once all is well.\n", replaced)
	}
	if _, err := os.Stat(r.KeyFile()); err != nil && !r.SignOut {
		message += fmt.Sprintf("Unless you use ENCRYPTION_KEY, put your copy of the key at %s first, or every leader must sign in again.\n", r.KeyFile())
	}
	_, err = io.WriteString(c.out, message)
	return err
}

type restoredCommand struct {
	app.Database `embed:""`
}

func (r *restoredCommand) Run(ctx context.Context, c console) error {
	db, err := openExisting(ctx, r.Database)
	if err != nil {
		return err
	}
	if err := errors.Join(sdk.MarkRestored(ctx, db), db.Close()); err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.out, "Marked the database as restored. The server makes its unsynced awards conflicts, for leaders to settle.")
	return err
}
