package sqlitestore

import (
	"context"
	"database/sql"
	"embed"
	"errors"
	"fmt"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox"
)

// SchemaVersion is the version that [Migrate] brings a database to.
const SchemaVersion = 2

//go:embed migrations
var migrations embed.FS

var (
	schema   = migrate.Schema{Name: "outbox", Files: migrations}
	errNilDB = errors.New("the database is nil")
)

// Migrate creates or updates the store's tables. Several processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error {
	if db == nil {
		return errNilDB
	}
	return schema.Migrate(ctx, db, migrate.SQLite)
}

// Script returns the SQL that [Migrate] runs on a database of the given version,
// for other migration tools. An empty database has version 0.
func Script(from int) (string, error) { return schema.Script(migrate.SQLite, from) }

// version is what a database can do.
type version int

// versionOf goes by the table itself, since a migration tool may have been given
// the tables without the row that records their version.
func versionOf(ctx context.Context, db *sql.DB) (version, error) {
	if db == nil {
		return 0, errNilDB
	}
	if _, err := schema.Version(ctx, db, migrate.SQLite); err != nil {
		return 0, err
	}
	var v version
	err := db.QueryRowContext(ctx,
		"SELECT count(*) FROM pragma_table_info('outbox_messages') WHERE name IN ('seq', 'content_type')").Scan(&v)
	if err == nil && v == 0 {
		return 0, errors.New("there is no table outbox_messages, which Migrate creates")
	}
	return v, err
}

// pick returns the SQL for a database of this version.
func (v version) pick(first, current string) string {
	if v < SchemaVersion {
		return first
	}
	return current
}

// require returns an error unless the database has the latest schema.
func (v version) require(ability string) error {
	if v < SchemaVersion {
		return fmt.Errorf("%w: %s need version 2 of the outbox's schema: call Migrate, or apply the SQL of Script(1), and then open the store again",
			outbox.ErrUnsupported, ability)
	}
	return nil
}
