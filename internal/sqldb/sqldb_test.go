package sqldb_test

import (
	"path/filepath"
	"testing"
	"testing/fstest"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
)

func schema(steps ...string) sqldb.Schema {
	files := fstest.MapFS{}
	for i, step := range steps {
		files["migrations/000"+string(rune('1'+i))+"_step.sql"] = &fstest.MapFile{Data: []byte(step)}
	}
	return sqldb.Schema{Name: "things", Files: files}
}

const (
	create = "CREATE TABLE things (name text);"
	insert = "INSERT INTO things VALUES ('why?');"
)

func TestReplicasMigrateAtOnce(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		var replicas errgroup.Group
		for range 6 {
			replicas.Go(func() error {
				db, err := sqldb.Open(t.Context(), url)
				if err != nil {
					return err
				}
				t.Cleanup(func() { _ = db.Close() })
				return schema(create, insert).Migrate(t.Context(), db)
			})
		}
		require.NoError(t, replicas.Wait())

		var rows int
		require.NoError(t, testenv.Open(t, url).QueryRowContext(t.Context(), "SELECT count(*) FROM things").Scan(&rows))
		require.Equal(t, 1, rows)
	})
}

func TestMigrateUpgradesWholeOrNotAtAllAndRefusesANewerSchema(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		require.NoError(t, schema(create).Migrate(t.Context(), db))
		require.Error(t, schema(create, insert, "NONSENSE;").Migrate(t.Context(), db))
		require.NoError(t, schema(create, insert).Migrate(t.Context(), db))

		var rows int
		require.NoError(t, db.QueryRowContext(t.Context(), "SELECT count(*) FROM things WHERE name = 'why?'").Scan(&rows))
		require.Equal(t, 1, rows)
		require.ErrorIs(t, schema(create).Migrate(t.Context(), db), sqldb.ErrNewerSchema)
	})
}

func TestSQLiteIsDurableAtAnyPath(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new folder", "50% #1?.db")
	db := testenv.Open(t, " SQLite:"+path+" ")
	require.FileExists(t, path)

	var file, journal string
	var synchronous int
	require.NoError(t, db.QueryRowContext(t.Context(),
		"SELECT file, journal_mode, synchronous FROM pragma_database_list, pragma_journal_mode, pragma_synchronous",
	).Scan(&file, &journal, &synchronous))
	require.Equal(t, filepath.Base(path), filepath.Base(file))
	require.Equal(t, "wal", journal)
	require.Equal(t, 2, synchronous, "FULL")
}

func TestBadURLsAreRefusedWithoutTheirPassword(t *testing.T) {
	for _, url := range []string{"", "sqlite:", "sqlite::memory:", "mysql://u:hunter2@h/d", "postgres://u:hunter2@h:port/d"} {
		err := sqldb.Check(url)
		require.Error(t, err, url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
