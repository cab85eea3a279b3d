package sqldb

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/uptrace/bun"
)

// migrationLock is the Postgres advisory lock that replicas take turns under.
const migrationLock = 0x70617472_6f6c7379

const createVersions = `CREATE TABLE IF NOT EXISTS patrolsync_schema (
    component text PRIMARY KEY,
    version integer NOT NULL
);
`

// ErrNewerSchema means that a later release has migrated the database.
var ErrNewerSchema = errors.New("the database schema is newer than this program")

// Schema is the tables of one package. Each package has its own version, so a
// program creates only the tables that it uses.
type Schema struct {
	// Name identifies the package in the table patrolsync_schema.
	Name string
	// Files holds one migration a version, in name order: migrations/0001_name.sql,
	// or the pair 0001_name.postgres.sql and 0001_name.sqlite.sql.
	Files fs.FS
}

// Migrate brings the tables up to date in one transaction. Several processes
// may call it at once. Bun's migrator is not used because its lock is a row,
// which outlives a process that dies holding it.
func (s Schema) Migrate(ctx context.Context, pool *sql.DB) error {
	db, err := Wrap(ctx, pool)
	if err != nil {
		return err
	}
	err = db.RunInTx(ctx, nil, s.migrate)
	if err != nil {
		return fmt.Errorf("migrate %s: %w", s.Name, err)
	}
	return nil
}

func (s Schema) migrate(ctx context.Context, tx bun.Tx) error {
	steps, err := s.steps(IsPostgres(tx))
	if err != nil {
		return err
	}
	if IsPostgres(tx) {
		if _, err := tx.ExecContext(ctx, "SELECT pg_advisory_xact_lock(?)", int64(migrationLock)); err != nil {
			return err
		}
	}
	all, err := versions(ctx, tx)
	have := all[s.Name]
	switch {
	case err != nil:
		return err
	case have > len(steps):
		return fmt.Errorf("%w: it is at version %d and this program knows %d, so run the newer release",
			ErrNewerSchema, have, len(steps))
	case have == len(steps):
		return nil
	}
	// The bare transaction, so that bun does not read a ? in a script as a placeholder.
	_, err = tx.Tx.ExecContext(ctx, s.script(steps, have))
	return err
}

// Versions returns the version of each Schema that a database has, by name.
func Versions(ctx context.Context, pool *sql.DB) (map[string]int, error) {
	db, err := Wrap(ctx, pool)
	if err != nil {
		return nil, err
	}
	return versions(ctx, db)
}

// versions only reads, so a role without the right to create tables can start
// on a schema that is up to date.
func versions(ctx context.Context, db bun.IDB) (map[string]int, error) {
	query := "SELECT count(*) > 0 FROM sqlite_schema WHERE name = 'patrolsync_schema'"
	if IsPostgres(db) {
		query = "SELECT count(*) > 0 FROM pg_tables WHERE tablename = 'patrolsync_schema' AND schemaname = current_schema()"
	}
	var exists bool
	if err := db.QueryRowContext(ctx, query).Scan(&exists); err != nil || !exists {
		return nil, err
	}
	var names []string
	var numbers []int
	err := db.NewRaw("SELECT component, version FROM patrolsync_schema").Scan(ctx, &names, &numbers)
	if err != nil {
		return nil, err
	}
	all := make(map[string]int, len(names))
	for i, name := range names {
		all[name] = numbers[i]
	}
	return all, nil
}

// Script returns the SQL that Migrate runs on an empty database.
func (s Schema) Script(postgres bool) (string, error) {
	steps, err := s.steps(postgres)
	if err != nil {
		return "", err
	}
	return s.script(steps, 0), nil
}

func (s Schema) script(steps []string, from int) string {
	return fmt.Sprintf("%s\n%s\nINSERT INTO patrolsync_schema (component, version) VALUES ('%s', %d)\n"+
		"ON CONFLICT (component) DO UPDATE SET version = excluded.version;\n",
		createVersions, strings.Join(steps[from:], "\n"), s.Name, len(steps))
}

func (s Schema) steps(postgres bool) ([]string, error) {
	otherDialect := ".postgres.sql"
	if postgres {
		otherDialect = ".sqlite.sql"
	}
	names, err := fs.Glob(s.Files, "migrations/*.sql")
	if err != nil {
		return nil, err
	}
	var steps []string
	for _, name := range names {
		if strings.HasSuffix(name, otherDialect) {
			continue
		}
		step, err := fs.ReadFile(s.Files, name)
		if err != nil {
			return nil, err
		}
		steps = append(steps, string(step))
	}
	return steps, nil
}
