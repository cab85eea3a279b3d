package relay

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// Database says where the outbox is.
type Database struct {
	DatabaseURL string `setting:"DATABASE_URL" help:"postgres://… or sqlite:<path>. Required."`
	Schema      string `setting:"OUTBOX_SCHEMA" help:"The Postgres schema of the outbox. By default the search path decides."`
}

// Check implements cli.Checker.
func (d *Database) Check(p *cli.Problems) {
	if d.DatabaseURL == "" {
		p.Add("DATABASE_URL", "is required: postgres://… or sqlite:<path>")
	} else if err := sqldb.Check(d.DatabaseURL); err != nil {
		p.Add("DATABASE_URL", "is wrong: %v", err)
	}
	if d.Schema != "" && d.isSQLite() {
		p.Add("OUTBOX_SCHEMA", "is only for Postgres")
	} else if len(d.Schema) > 63 || !text.Storable(d.Schema) {
		p.Add("OUTBOX_SCHEMA", "must be text of at most 63 bytes")
	}
}

func (d Database) isSQLite() bool {
	_, ok := sqldb.SQLitePath(d.DatabaseURL)
	return ok
}

type outboxStore interface {
	outbox.Enqueuer
	outbox.Store
	outbox.Admin
}

// open connects, migrates if asked to, and closes the database after use.
func (d Database) open(ctx context.Context, migrate bool, use func(*sql.DB, outboxStore) error) (err error) {
	db, err := sqldb.Open(ctx, d.DatabaseURL)
	if err != nil {
		return fmt.Errorf("%w (check DATABASE_URL)", err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if migrate {
		if err := d.migrate(ctx, db); err != nil {
			return fmt.Errorf("%w (if another role or tool migrates, start with OUTBOX_MIGRATE=false)", err)
		}
	}
	var store outboxStore
	if d.isSQLite() {
		store, err = sqlitestore.New(ctx, db)
	} else {
		store, err = pgstore.New(ctx, db, pgstore.Config{Schema: d.Schema})
	}
	if err != nil {
		return fmt.Errorf("%w (check DATABASE_URL and OUTBOX_SCHEMA, or run outbox-relay migrate)", err)
	}
	return use(db, store)
}

func (d Database) migrate(ctx context.Context, db *sql.DB) error {
	if d.isSQLite() {
		return sqlitestore.Migrate(ctx, db)
	}
	return pgstore.Migrate(ctx, db, pgstore.Config{Schema: d.Schema})
}

// existing uses an outbox that is there already, so that a mistyped path is an
// error and not an empty queue.
func (d Database) existing(ctx context.Context, console Console, use func(outboxStore) error) error {
	if path, ok := sqldb.SQLitePath(d.DatabaseURL); ok {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w (check DATABASE_URL, or run outbox-relay migrate)", err)
		}
	}
	return d.forCommand(ctx, console, false, use)
}

// forCommand is open for a command that has no log to warn in.
func (d Database) forCommand(ctx context.Context, console Console, migrate bool, use func(outboxStore) error) error {
	return d.open(ctx, migrate, func(_ *sql.DB, store outboxStore) error {
		if others := d.otherOutboxes(ctx, store); others != "" {
			_, _ = fmt.Fprintln(console.Log, "Warning:", others) // The command matters more than the warning.
		}
		return use(store)
	})
}

// otherOutboxes returns a warning if the database has an outbox that the operator
// may have meant, or else "". One who has chosen a schema needs none.
func (d Database) otherOutboxes(ctx context.Context, store outboxStore) string {
	postgres, ok := store.(*pgstore.Store)
	if !ok || d.Schema != "" || strings.Contains(d.DatabaseURL, "search_path") {
		return ""
	}
	others, _ := postgres.OtherOutboxes(ctx) // If the database has failed, the next statement says so.
	if len(others) == 0 {
		return ""
	}
	return fmt.Sprintf("there is another outbox in the schema %.200q, whose messages this relay does not see: set OUTBOX_SCHEMA to the one that you mean",
		strings.Join(others, ", "))
}

type migrateCommand struct {
	Database `embed:""`
}

func (c *migrateCommand) Run(ctx context.Context, console Console) error {
	return c.forCommand(ctx, console, true, func(outboxStore) error {
		_, err := fmt.Fprintln(console.Out, "The outbox's tables are up to date.")
		return err
	})
}
