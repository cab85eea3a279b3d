package pgstore

import (
	"context"
	"database/sql"
	"embed"
	"fmt"

	"github.com/patrolsync/patrolsync/internal/migrate"
)

// SchemaVersion is the version of the tables that [Migrate] makes.
const SchemaVersion = 3

//go:embed migrations schema.postgres.sql
var files embed.FS

// ErrNewerSchema means that a later release has migrated the database.
var ErrNewerSchema = migrate.ErrNewerSchema

func migrations(schema string, options []any) migrate.Schema {
	return migrate.Schema{Name: "outbox", Files: files, Namespace: schema, QueryOptions: options}
}

// Migrate creates or updates the outbox's tables and functions, and the schema
// if cfg names one. Several processes may call it at once, and on a database
// that is up to date it only reads.
//
// An upgrade holds up producers while it runs, for some seconds in each million messages. It cannot finish
// while pg_dump or a long transaction holds the tables, and keeps trying until ctx ends.
func Migrate[P Pool](ctx context.Context, pool P, cfg Config) error {
	if err := migrate.CheckNamespace(cfg.Schema); err != nil {
		return err
	}
	d, err := openDatabase(ctx, pool)
	if err != nil {
		return fmt.Errorf("migrate outbox: %w", err)
	}
	return d.pool.withSQL(func(db *sql.DB) error { return migrations(cfg.Schema, d.options).Migrate(ctx, db, migrate.Postgres) })
}

// Script returns the SQL that [Migrate] runs on tables of version from, which is
// 0 for an empty database. It is for other migration tools, which should run it
// in one transaction, with the outbox's schema first on the search path.
func Script(from int) (string, error) { return migrations("", nil).Script(migrate.Postgres, from) }

// checkVersion refuses tables of another version. A role that only produces may have no
// right to read patrolsync_schema, and goes by whether this version's view exists.
func (d *database) checkVersion(ctx context.Context) error {
	var readable, current bool
	err := d.query(ctx, "SELECT coalesce(has_table_privilege(to_regclass($1), 'SELECT'), false), to_regclass($2) IS NOT NULL",
		[]any{d.qualify("patrolsync_schema"), d.qualify("outbox_deliveries")}, scanInto(&readable, &current))
	switch {
	case err != nil || current && !readable:
		return err
	case !readable:
		return fmt.Errorf("%w: call Migrate as the tables' owner", migrate.ErrOlderSchema)
	}
	return d.pool.withSQL(func(db *sql.DB) error { return migrations(d.schema, d.options).Require(ctx, db, migrate.Postgres) })
}
