package migrate

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// These list the columns of the tables whose names are filled in.
const (
	postgresColumns = `SELECT relname, attname FROM pg_class c
		JOIN pg_namespace n ON n.oid = relnamespace JOIN pg_attribute ON attrelid = c.oid
		WHERE nspname = $1 AND relname IN (%s) AND relkind IN ('r', 'p') AND attnum > 0 AND NOT attisdropped`
	sqliteColumns = `SELECT t.name, c.name FROM sqlite_schema t, pragma_table_xinfo(t.name) c WHERE t.type = 'table' AND t.name IN (%s)`
)

// recognise returns the version of tables that have no row in patrolsync_schema, as
// in a database loaded from a dump of the schema alone. It goes by their
// columns, and fails unless those fit just one version. With no tables it returns 0.
func (s Schema) recognise(ctx context.Context, db Querier, d Dialect) (int, error) {
	steps, err := s.read(s.steps(d))
	if err != nil {
		return 0, err
	}
	whole, err := s.read(s.whole(d))
	if err != nil {
		return 0, err
	}
	found, err := s.findTables(ctx, db, d, objects(slices.Concat(steps, whole)...))
	if err != nil || len(found) == 0 {
		return 0, err
	}
	var fits []int
	expected := layout{}
	for i, step := range steps {
		if i == len(steps)-1 && len(whole) > 0 {
			expected, step = layout{}, whole[0]
		}
		expected.apply(step)
		if maps.EqualFunc(found, expected, maps.Equal) {
			fits = append(fits, i+1)
		}
	}
	if len(fits) == 1 {
		return fits[0], nil
	}
	doubt, likely := "their columns fit no version", len(steps)
	if len(fits) > 1 {
		doubt, likely = fmt.Sprint("their columns fit each of the versions ", fits), slices.Max(fits)
	}
	table := "patrolsync_schema"
	if s.Namespace != "" {
		table = Quote(s.Namespace) + "." + table
	}
	return 0, fmt.Errorf("%w: the tables %s exist, but patrolsync_schema has no row for %s, and %s. If they came from a dump "+
		"of the schema alone, and the original's row says %[5]d, run: INSERT INTO %[6]s (component, version) VALUES ('%[3]s', %[5]d)",
		ErrOlderSchema, strings.Join(slices.Sorted(maps.Keys(found)), ", "), s.Name, doubt, likely, table)
}

func (s Schema) findTables(ctx context.Context, db Querier, d Dialect, names string) (layout, error) {
	query, args := sqliteColumns, s.QueryOptions
	if d == Postgres {
		namespace, err := s.Locate(ctx, db)
		if err != nil {
			return nil, err
		}
		query, args = postgresColumns, slices.Concat(args, []any{namespace})
	}
	rows, err := db.QueryContext(ctx, fmt.Sprintf(query, names), args...)
	if err != nil {
		return nil, err
	}
	defer func() { _ = rows.Close() }()
	found := layout{}
	for rows.Next() {
		var table, column string
		if err := rows.Scan(&table, &column); err != nil {
			return nil, err
		}
		if found[table] == nil {
			found[table] = map[string]bool{}
		}
		found[table][column] = true
	}
	return found, rows.Err()
}
