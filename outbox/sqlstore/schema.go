package sqlstore

import (
	"context"
	"database/sql"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// Migrate creates or updates the tables of the store and the locker. Several
// processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error {
	dialect, err := sqldb.DialectOf(ctx, db)
	switch {
	case err != nil:
	case dialect == migrate.Postgres:
		err = pgstore.Migrate(ctx, db, pgstore.Config{})
	default:
		err = sqlitestore.Migrate(ctx, db)
	}
	if err != nil {
		return err
	}
	return sqlkv.Migrate(ctx, db)
}

// PostgresSchema returns the SQL that [Migrate] runs on an empty Postgres
// database, for other migration tools. Migrate accepts the result as its own.
// [pgstore.Script] has the steps from an earlier version.
func PostgresSchema() string {
	return embedded(pgstore.Script(0)) + embedded(sqlkv.Schema("").Script(migrate.Postgres, 0))
}

// SQLiteSchema is [PostgresSchema] for SQLite.
func SQLiteSchema() string {
	return embedded(sqlitestore.Script(0)) + embedded(sqlkv.Schema("").Script(migrate.SQLite, 0))
}

func embedded(script string, err error) string {
	if err != nil {
		panic(err) // The files are part of the program.
	}
	return script
}
