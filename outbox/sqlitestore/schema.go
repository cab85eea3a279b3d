package sqlitestore

import (
	"context"
	"database/sql"
	"embed"
	"errors"

	"github.com/patrolsync/patrolsync/internal/migrate"
)

// SchemaVersion is the version that [Migrate] brings a database to.
const SchemaVersion = 3

//go:embed migrations schema.sqlite.sql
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
