package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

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
	d.Misspelt = c.misspelt
	return doctor.Run(ctx, d.Deployment(), d.Strict, c.out)
}

// checkNotCopiedOver comes before a command first opens its database.
func checkNotCopiedOver(settings app.Database) error {
	if path, sqlite := settings.SQLitePath(); sqlite {
		return backup.CheckNotCopiedOver(path)
	}
	return nil
}

// openExisting connects to a database that a server has used.
func openExisting(ctx context.Context, settings app.Database) (*sql.DB, error) {
	if err := checkNotCopiedOver(settings); err != nil {
		return nil, err
	}
	return operate.OpenExisting(ctx, settings.DatabaseURL)
}

// openAndMigrate connects to a database that a server has used, and brings its schema up to date.
func openAndMigrate(ctx context.Context, settings app.Database) (*sql.DB, error) {
	db, err := openExisting(ctx, settings)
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
