package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
)

type doctorCommand struct {
	Strict     bool `help:"Exit with 1 after a warning too."`
	app.Config `embed:""`
}

func (d *doctorCommand) Run(ctx context.Context, c console) error {
	return doctor.Run(ctx, d.Deployment(), d.Strict, c.out)
}

// openAndMigrate connects to a database that a server has used, and brings its schema up to date.
func openAndMigrate(ctx context.Context, settings app.Database) (*sql.DB, error) {
	db, err := operate.OpenExisting(ctx, settings.DatabaseURL)
	if err != nil {
		return nil, err
	}
	if err := app.Migrate(ctx, db); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

type unblockCommand struct {
	app.Database `embed:""`
}

func (u *unblockCommand) Run(ctx context.Context, c console) error {
	db, err := openAndMigrate(ctx, u.Database)
	if err != nil {
		return err
	}
	defer db.Close()
	block, was, err := operate.Unblock(ctx, db)
	if err != nil {
		return err
	}
	message := "There was no block to lift."
	if was {
		message = fmt.Sprintf("Lifted the block of %s (%s). Waiting awards go on shortly.", block.Since.UTC().Format(time.RFC3339), block.Reason)
	}
	_, err = fmt.Fprintln(c.out, message)
	return err
}

type backupCommand struct {
	File         string `arg:"" help:"The file to write, which must not exist."`
	app.Database `embed:""`
}

func (b *backupCommand) Run(ctx context.Context, c console) error {
	if _, sqlite := sqldb.SQLitePath(b.DatabaseURL); !sqlite {
		return errors.New("backup copies SQLite only: use pg_dump for Postgres, and run `patrolsync restored` after restoring it")
	}
	if b.File == "" {
		return errors.New("the name of the backup's file is empty")
	}
	db, err := operate.OpenExisting(ctx, b.DatabaseURL)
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

type restoredCommand struct {
	app.Database `embed:""`
}

func (r *restoredCommand) Run(ctx context.Context, c console) error {
	db, err := operate.OpenExisting(ctx, r.DatabaseURL)
	if err != nil {
		return err
	}
	if err := errors.Join(sdk.MarkRestored(ctx, db), db.Close()); err != nil {
		return err
	}
	_, err = fmt.Fprintln(c.out, "Marked the database as restored. The server makes its unsynced awards conflicts, for leaders to settle.")
	return err
}
