package migrate_test

import (
	"database/sql"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/migrate"
)

func exec(t *testing.T, db *sql.DB, statements string) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), statements)
	require.NoError(t, err)
}

func eachDialect(t *testing.T, test func(t *testing.T, open func(*testing.T) *sql.DB, d migrate.Dialect)) {
	t.Helper()
	for d, url := range map[migrate.Dialect]func(testing.TB) string{migrate.Postgres: testenv.PostgresURL, migrate.SQLite: testenv.SQLiteURL} {
		t.Run(string(d), func(t *testing.T) {
			test(t, func(t *testing.T) *sql.DB { return testenv.Open(t, url(t)) }, d)
		})
	}
}

// notes returns a schema that has these steps.
func notes(steps ...string) migrate.Schema {
	files := fstest.MapFS{}
	for i, step := range steps {
		files[fmt.Sprintf("migrations/%04d.sql", i+1)] = &fstest.MapFile{Data: []byte(step + "\n")}
	}
	return migrate.Schema{Name: "notes", Files: files}
}

// upTo returns s as it was at a version.
func upTo(t *testing.T, s migrate.Schema, d migrate.Dialect, version int) migrate.Schema {
	t.Helper()
	names, err := fs.Glob(s.Files, "migrations/*.sql")
	require.NoError(t, err)
	files := fstest.MapFS{}
	earlier := migrate.Schema{Name: s.Name, Files: files}
	for ; earlier.Latest(d) < version; names = names[1:] {
		text, err := fs.ReadFile(s.Files, names[0])
		require.NoError(t, err)
		files[names[0]] = &fstest.MapFile{Data: text}
	}
	return earlier
}

// packages returns the project's schemas that have a folder to themselves.
func packages(t *testing.T, d migrate.Dialect) (all []migrate.Schema) {
	t.Helper()
	store := map[migrate.Dialect]string{migrate.Postgres: "outbox/pgstore", migrate.SQLite: "outbox/sqlitestore"}[d]
	for _, folder := range []string{
		store, "credentials/sqlcreds", "internal/kv/sqlkv", "outbox/scoresync/sdk", "outbox/scoresync/sqlledger",
		"server/internal/board", "server/internal/board/pairing", "server/internal/signin",
	} {
		s := migrate.Schema{Name: path.Base(folder), Files: os.DirFS("../../" + folder)}
		require.NotZero(t, s.Latest(d), folder)
		all = append(all, s)
	}
	return all
}

func TestEachVersionIsRecognisedInADumpOfTheSchemaAlone(t *testing.T) {
	eachDialect(t, func(t *testing.T, open func(*testing.T) *sql.DB, d migrate.Dialect) {
		for _, s := range packages(t, d) {
			for version := 1; version <= s.Latest(d); version++ {
				t.Run(fmt.Sprint(s.Name, version), func(t *testing.T) {
					ctx, db := t.Context(), open(t)
					require.NoError(t, upTo(t, s, d, version).Migrate(ctx, db, d))
					exec(t, db, "DELETE FROM patrolsync_schema")

					err := s.Require(ctx, db, d)
					if strings.Contains(fmt.Sprint(err), "fit each of the versions") { // A step changed no column.
						require.Regexp(t, fmt.Sprintf(`versions \[[\d ]*%d`, version), err.Error())
						return
					}
					require.Equal(t, s.Check(version, d), err)
					require.NoError(t, s.Migrate(ctx, db, d))
					recorded, err := s.Versions(ctx, db, d)
					require.NoError(t, err)
					require.Equal(t, map[string]int{s.Name: s.Latest(d)}, recorded)
				})
			}
		}
	})
}

func TestTablesThatAreNotRecognisedGetTheStatementToRun(t *testing.T) {
	const table = "CREATE TABLE notes (id integer);"
	eachDialect(t, func(t *testing.T, open func(*testing.T) *sql.DB, d migrate.Dialect) {
		for doubt, c := range map[string]struct {
			schema migrate.Schema
			change string
		}{
			"fit no version":                 {notes(table), "ALTER TABLE notes ADD COLUMN mine text;"},
			"fit each of the versions [1 2]": {notes(table, "UPDATE notes SET id = id + 1;"), ""},
		} {
			ctx, db := t.Context(), open(t)
			require.NoError(t, c.schema.Migrate(ctx, db, d))
			exec(t, db, c.change+"DELETE FROM patrolsync_schema")
			require.ErrorContains(t, c.schema.Migrate(ctx, db, d), doubt)
			err := c.schema.Require(ctx, db, d)
			require.ErrorIs(t, err, migrate.ErrOlderSchema)
			require.ErrorContains(t, err, doubt)

			_, statement, _ := strings.Cut(err.Error(), "run: ")
			exec(t, db, statement)
			require.NoError(t, c.schema.Require(ctx, db, d))
		}
	})
}
