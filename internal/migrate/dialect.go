package migrate

import (
	"context"
	"database/sql"
	"errors"
	"strings"
)

// Dialect is a kind of database.
type Dialect string

// The dialects, as the names of migration files spell them.
const (
	Postgres Dialect = "postgres"
	SQLite   Dialect = "sqlite"
)

// Ask finds out which kind of database db is, whatever its driver.
func Ask(ctx context.Context, db *sql.DB) (Dialect, error) {
	if db == nil {
		return "", errors.New("the database is nil")
	}
	var version string
	err := db.QueryRowContext(ctx, "SELECT version()").Scan(&version)
	if err == nil && strings.HasPrefix(version, "PostgreSQL") {
		return Postgres, nil
	}
	if db.QueryRowContext(ctx, "SELECT sqlite_version()").Scan(&version) == nil {
		return SQLite, nil
	}
	return "", errors.Join(errors.New("the database answers as neither Postgres nor SQLite"), err)
}

// NowMicros is the SQL for the database's time, in microseconds since 1970.
func (d Dialect) NowMicros() string {
	if d == Postgres {
		return "(extract(epoch FROM statement_timestamp()) * 1000000)::bigint"
	}
	return "CAST(unixepoch('subsec') * 1000000 AS INTEGER)"
}
