package migrate

import (
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// Querier is a pool or a transaction.
type Querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

// locate passes over the role's own schema, which Postgres's default search
// path puts first, if the tables are further along the path.
const locate = `SELECT coalesce(
	(SELECT n.nspname FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
	 WHERE c.oid = to_regclass('patrolsync_schema')
	   AND current_schema() = current_user AND current_setting('search_path') ~ '^\s*"?\$user'),
	current_schema(), '')`

// Locate returns the Postgres schema of the tables: Namespace if it is set, and
// otherwise the first schema on the search path. It is empty if the path names
// no schema that exists.
func (s Schema) Locate(ctx context.Context, db Querier) (namespace string, err error) {
	if s.Namespace != "" {
		return s.Namespace, nil
	}
	err = db.QueryRowContext(ctx, locate, s.QueryOptions...).Scan(&namespace)
	return namespace, err
}

// Require returns [ErrOlderSchema] or [ErrNewerSchema] unless the tables are at the latest version.
// It recognises tables that were loaded from a dump of the schema alone.
func (s Schema) Require(ctx context.Context, db Querier, d Dialect) error {
	all, err := s.Versions(ctx, db, d)
	if err != nil {
		return err
	}
	have, recorded := all[s.Name]
	if !recorded && all != nil {
		if have, err = s.recognise(ctx, db, d); err != nil {
			return err
		}
	}
	if err := s.Check(have, d); err != nil {
		return err
	}
	return s.warnOfInherited(ctx, db, d)
}

// Check is [Schema.Require] for a version that the caller has read.
func (s Schema) Check(have int, d Dialect) error {
	switch need := s.Latest(d); {
	case have > need:
		return fmt.Errorf("%w: %s is at version %d and this program knows %d, so run the newer release", ErrNewerSchema, s.Name, have, need)
	case have == 0 && need > 0:
		return fmt.Errorf("%w: %s is at version 0 and this program needs %d, so run the migration (in Go, call Migrate), "+
			"which also recognises tables that were loaded from a dump of the schema alone", ErrOlderSchema, s.Name, need)
	case have < need:
		return fmt.Errorf("%w: %s is at version %d and this program needs %d, so stop any older programs and run the migration (in Go, call Migrate)",
			ErrOlderSchema, s.Name, have, need)
	}
	return nil
}

// Versions returns the version of every package's tables, by name, or nil if there is no patrolsync_schema.
// It only reads, so a role that may not create tables can start on a schema that is up to date.
func (s Schema) Versions(ctx context.Context, db Querier, d Dialect) (map[string]int, error) {
	table, probe, args := "patrolsync_schema", "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'patrolsync_schema'", s.QueryOptions
	if d == Postgres {
		namespace, err := s.Locate(ctx, db)
		if err != nil {
			return nil, err
		}
		table = Quote(namespace) + "." + table
		probe = "SELECT count(*) > 0 FROM pg_tables WHERE tablename = 'patrolsync_schema' AND schemaname = $1"
		args = slices.Concat(args, []any{namespace})
	}
	var exists bool
	if err := db.QueryRowContext(ctx, probe, args...).Scan(&exists); err != nil || !exists {
		return nil, err
	}
	rows, err := db.QueryContext(ctx, "SELECT component, version FROM "+table, s.QueryOptions...) //nolint:gosec // The name is quoted.
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	all := map[string]int{}
	for rows.Next() {
		var (
			name    string
			version int
		)
		if err := rows.Scan(&name, &version); err != nil {
			return nil, err
		}
		all[name] = version
	}
	return all, rows.Err()
}
