package sqlstore

import (
	"context"
	"database/sql"
	"errors"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// Config says where the outbox is. Its zero value works.
type Config struct {
	// Schema is [pgstore.Config.Schema]. SQLite has none.
	Schema string
}

// onPostgres reports whether db is Postgres, and refuses a setting that SQLite cannot honour.
func (c Config) onPostgres(ctx context.Context, db *sql.DB) (bool, error) {
	dialect, err := sqldb.DialectOf(ctx, db)
	if err == nil && dialect == migrate.SQLite && c.Schema != "" {
		err = errors.New("a schema was named for the outbox, but the database is SQLite, which has none")
	}
	return dialect == migrate.Postgres, err
}

// Migrate creates or updates the tables of the store and the locker. Several
// processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error { return MigrateWith(ctx, db, Config{}) }

// MigrateWith is [Migrate] with settings. If they name a schema, it leaves out
// the locker's table, which is found only by the search path.
func MigrateWith(ctx context.Context, db *sql.DB, cfg Config) error {
	postgres, err := cfg.onPostgres(ctx, db)
	switch {
	case err != nil:
	case postgres:
		err = pgstore.Migrate(ctx, db, pgstore.Config{Schema: cfg.Schema})
	default:
		err = sqlitestore.Migrate(ctx, db)
	}
	if err != nil || cfg.Schema != "" {
		return err
	}
	return sqlkv.Schema.Migrate(ctx, db)
}

// PostgresSchema returns the SQL that [Migrate] runs on an empty Postgres
// database, for other migration tools. Migrate accepts the result as its own.
// [pgstore.Script] has the steps from an earlier version.
func PostgresSchema() string {
	return embedded(pgstore.Script(0)) + embedded(sqlkv.Schema.Script(true))
}

// SQLiteSchema is [PostgresSchema] for SQLite.
func SQLiteSchema() string {
	return embedded(sqlitestore.Script(0)) + embedded(sqlkv.Schema.Script(false))
}

func embedded(script string, err error) string {
	if err != nil {
		panic(err) // The files are part of the program.
	}
	return script
}
