// Package migrate creates and upgrades tables through database/sql alone, so
// that a package which uses it links no driver.
package migrate

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/patrolsync/patrolsync/internal/text"
)

var (
	// ErrNewerSchema means that a later release has migrated the database.
	ErrNewerSchema = errors.New("the database schema is newer than this program")
	// ErrOlderSchema means that the database has not been migrated for this release.
	ErrOlderSchema = errors.New("the database has not been migrated")
)

// Schema is the tables of one package. Each package has its own version, so a
// program creates only the tables that it uses.
type Schema struct {
	// Name identifies the package in the table patrolsync_schema.
	Name string
	// Files holds one step for each version, in name order: migrations/0001_name.sql,
	// or 0001_name.postgres.sql and 0001_name.sqlite.sql. A released step never changes.
	// If it holds schema.postgres.sql or schema.sqlite.sql, an empty database gets that in place of the steps.
	Files fs.FS
	// Namespace is the Postgres schema that holds the tables. See [Schema.Locate] for the default.
	Namespace string
	// QueryOptions go before the arguments of each query, where pgx takes its options.
	QueryOptions []any
}

// CheckNamespace refuses a name that Postgres would cut short or could not store.
func CheckNamespace(name string) error {
	if len(name) > 63 || !text.Storable(name) {
		return errors.New("the name of a schema must be text of at most 63 bytes")
	}
	return nil
}

// Latest returns the version that [Schema.Migrate] brings the tables to.
func (s Schema) Latest(d Dialect) int { return len(s.steps(d)) }

const createVersions = `CREATE TABLE IF NOT EXISTS patrolsync_schema (
    component text PRIMARY KEY,
    version integer NOT NULL
);
`

// readCommitted must come before an upgrade's first query. At a stricter level, its steps
// would not see the rows that commit while they wait for a table.
const readCommitted = "SET TRANSACTION ISOLATION LEVEL READ COMMITTED;\n"

// checkStart stops an upgrade that would alter the tables in one Postgres schema and add to them in
// another, or that starts from the wrong version. Its arguments are the package's name and that version.
const checkStart = `DO $$
DECLARE
    v_schema regnamespace := (SELECT relnamespace FROM pg_class WHERE oid = 'patrolsync_schema'::regclass);
    v_version integer := (SELECT version FROM patrolsync_schema WHERE component = '%[1]s');
BEGIN
    IF v_schema <> quote_ident(current_schema())::regnamespace THEN
        RAISE 'the tables are in the schema %%, which must come first on the search path', v_schema;
    ELSIF v_version <> %[2]d THEN
        RAISE 'this script starts from version %[2]d of the %[1]s schema, and the database has version %%', v_version;
    END IF;
END $$;
`

// Script returns the SQL that takes the tables from a version to the latest. An
// empty database is at version 0. The script belongs in one transaction.
func (s Schema) Script(d Dialect, from int) (string, error) {
	names := s.steps(d)
	if from < 0 || from > len(names) {
		return "", fmt.Errorf("there is no version %d of the %s schema: the versions are 0 to %d", from, s.Name, len(names))
	}
	records := record(s.Name, len(names))
	names = names[from:]
	if whole := s.whole(d); from == 0 && len(whole) > 0 {
		names = whole
	}
	if len(names) == 0 {
		return "", nil // Recording the version would make older tables pass for the latest.
	}
	parts, err := s.read(names)
	if err != nil {
		return "", err
	}
	all, err := s.objects(d)
	if err != nil {
		return "", err
	}
	var before, after []string
	switch {
	case from == 0 && d == Postgres:
		before, after = []string{createVersions}, []string{fmt.Sprintf(revokeDefaults, objects(parts...))}
	case from == 0:
		before = []string{createVersions}
	case d == Postgres:
		before, after = []string{readCommitted, fmt.Sprintf(checkStart, s.Name, from), refuseInherited(all), suspendDefaults}, []string{resumeDefaults}
	}
	return strings.Join(slices.Concat(before, parts, after, []string{records}), "\n"), nil
}

func (s Schema) read(names []string) ([]string, error) {
	texts := make([]string, len(names))
	for i, name := range names {
		text, err := fs.ReadFile(s.Files, name)
		if err != nil {
			return nil, err
		}
		texts[i] = string(text)
	}
	return texts, nil
}

// objects lists what any version creates.
func (s Schema) objects(d Dialect) (string, error) {
	scripts, err := s.read(append(s.steps(d), s.whole(d)...))
	return objects(scripts...), err
}

// whole returns the name of the file that holds today's schema, if there is one.
func (s Schema) whole(d Dialect) []string { return s.glob("schema." + string(d) + ".sql") }

func record(name string, version int) string {
	return fmt.Sprintf("INSERT INTO patrolsync_schema (component, version) VALUES ('%s', %d)\n"+
		"ON CONFLICT (component) DO UPDATE SET version = excluded.version;\n", name, version)
}

func (s Schema) steps(d Dialect) (names []string) {
	other := Postgres
	if d == Postgres {
		other = SQLite
	}
	for _, name := range s.glob("migrations/*.sql") {
		if !strings.HasSuffix(name, "."+string(other)+".sql") {
			names = append(names, name)
		}
	}
	return names
}

func (s Schema) glob(pattern string) []string {
	names, _ := fs.Glob(s.Files, pattern) // Only a malformed pattern is an error.
	return names
}

// Quote returns name as an SQL identifier.
func Quote(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
