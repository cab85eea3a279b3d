package pgstore

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox"
)

// SchemaVersion is the version of the tables that [Migrate] makes.
const SchemaVersion = 2

// functionsVersion rises with each change to a file in functions/.
const functionsVersion = 1

//go:embed migrations functions
var files embed.FS

// ErrNewerSchema means that a later release has migrated the database.
var ErrNewerSchema = migrate.ErrNewerSchema

func migrations(schema string, options []any) migrate.Schema {
	return migrate.Schema{Name: "outbox", Files: files, Functions: functionsVersion, Namespace: schema, QueryOptions: options}
}

// Migrate creates or updates the outbox's tables and functions, and the schema
// if cfg names one. Several processes may call it at once, and on a database
// that is up to date it only reads.
//
// An upgrade holds up producers for under a second at a time. It cannot finish
// while pg_dump or a long transaction holds the tables, and keeps trying until ctx ends.
func Migrate[P Pool](ctx context.Context, pool P, cfg Config) error {
	if err := cfg.validate(); err != nil {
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

// readVersion returns the version of the tables. A role that only produces may
// have no right to read patrolsync_schema, and goes by which tables exist.
func (d *database) readVersion(ctx context.Context) (version int, err error) {
	var readable bool
	err = d.query(ctx, `SELECT coalesce(has_table_privilege(to_regclass($1), 'SELECT'), false), CASE WHEN to_regclass($2) IS NULL THEN 1 ELSE 2 END`,
		[]any{d.qualify("patrolsync_schema"), d.qualify("outbox_keys")}, scanInto(&readable, &version))
	if err == nil && readable {
		err = d.query(ctx, "SELECT version FROM "+d.qualify("patrolsync_schema")+" WHERE component = 'outbox'", nil, scanInto(&version))
	}
	if err != nil {
		return 0, err
	}
	return version, migrations("", nil).Check(map[string]int{"outbox": version}, migrate.Postgres)
}

// recheckAfter is how often a worker on the first version looks for an upgrade.
const recheckAfter = 5 * time.Second

// upgraded reports whether the tables are past the first version. Another process
// may upgrade them at any time, so it asks again if its last answer is older than maxAge.
func (s *Store) upgraded(ctx context.Context, maxAge time.Duration) (bool, error) {
	if s.version.Load() == 1 && time.Since(*s.versionRead.Load()) >= maxAge {
		version, err := s.db.readVersion(ctx)
		if err != nil {
			return false, err
		}
		s.setVersion(version)
	}
	return s.version.Load() > 1, nil
}

func (s *Store) setVersion(version int) {
	s.versionRead.Store(new(time.Now()))
	s.version.Store(int64(version))
}

// need returns an error that names the missing step, unless the tables are past the first version.
func (s *Store) need(ctx context.Context, ability string) error {
	if ok, err := s.upgraded(ctx, 0); ok || err != nil {
		return err
	}
	return fmt.Errorf("%w: %s needs step 2 of the outbox's schema: call Migrate, or apply `outbox-relay schema postgres --from 1`",
		outbox.ErrUnsupported, ability)
}
