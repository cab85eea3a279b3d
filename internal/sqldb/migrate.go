package sqldb

import (
	"context"
	"database/sql"
	"io/fs"

	"github.com/patrolsync/patrolsync/internal/migrate"
)

// The errors for a database that another release has migrated last.
var (
	ErrNewerSchema = migrate.ErrNewerSchema
	ErrOlderSchema = migrate.ErrOlderSchema
)

// Schema is a [migrate.Schema] for a package that runs on either database.
type Schema struct {
	// Name identifies the package in the table patrolsync_schema.
	Name string
	// Files holds the steps, as [migrate.Schema] describes.
	Files fs.FS
}

// Migrate brings the tables up to date in one transaction. Several processes may call it at once.
func (s Schema) Migrate(ctx context.Context, pool *sql.DB) error {
	dialect, err := DialectOf(ctx, pool)
	if err != nil {
		return err
	}
	return migrate.Schema{Name: s.Name, Files: s.Files}.Migrate(ctx, pool, dialect)
}

// Require returns [ErrOlderSchema] or [ErrNewerSchema] unless the tables are at the latest version.
func (s Schema) Require(ctx context.Context, pool *sql.DB) error {
	dialect, err := DialectOf(ctx, pool)
	if err != nil {
		return err
	}
	return migrate.Schema{Name: s.Name, Files: s.Files}.Require(ctx, pool, dialect)
}

// Versions returns the version of each Schema that a database has, by name.
func Versions(ctx context.Context, pool *sql.DB) (map[string]int, error) {
	dialect, err := DialectOf(ctx, pool)
	if err != nil {
		return nil, err
	}
	return migrate.Schema{}.Versions(ctx, pool, dialect)
}

// DialectOf tells which of the two databases pool is.
func DialectOf(ctx context.Context, pool *sql.DB) (migrate.Dialect, error) {
	db, err := Wrap(ctx, pool)
	if err != nil {
		return "", err
	}
	return dialectIf(IsPostgres(db)), nil
}

func dialectIf(postgres bool) migrate.Dialect {
	if postgres {
		return migrate.Postgres
	}
	return migrate.SQLite
}
