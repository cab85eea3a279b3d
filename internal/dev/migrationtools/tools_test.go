package migrationtools

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"testing/fstest"
	"time"

	golangmigrate "github.com/golang-migrate/migrate/v4"
	"github.com/golang-migrate/migrate/v4/database"
	migratepgx "github.com/golang-migrate/migrate/v4/database/pgx/v5"
	migratesqlite "github.com/golang-migrate/migrate/v4/database/sqlite"
	"github.com/golang-migrate/migrate/v4/source/iofs"
	"github.com/pressly/goose/v3"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// A tool applies one file to a database.
type tool func(t *testing.T, db *sql.DB, dialect migrate.Dialect, file []byte)

func newGoose(t *testing.T, db *sql.DB, dialect migrate.Dialect, file []byte) *goose.Provider {
	t.Helper()
	dialects := map[migrate.Dialect]goose.Dialect{migrate.Postgres: goose.DialectPostgres, migrate.SQLite: goose.DialectSQLite3}
	provider, err := goose.NewProvider(dialects[dialect], db, fstest.MapFS{"1_outbox.sql": {Data: file}})
	require.NoError(t, err)
	return provider
}

func withGoose(t *testing.T, db *sql.DB, dialect migrate.Dialect, file []byte) {
	t.Helper()
	_, err := newGoose(t, db, dialect, file).Up(t.Context())
	require.NoError(t, err)
}

func newGolangMigrate(t *testing.T, db *sql.DB, dialect migrate.Dialect, file []byte) *golangmigrate.Migrate {
	t.Helper()
	down := []byte(migrate.GolangMigrateDown.File(dialect, string(file), "", false))
	source, err := iofs.New(fstest.MapFS{"1_outbox.up.sql": {Data: file}, "1_outbox.down.sql": {Data: down}}, ".")
	require.NoError(t, err)
	var target database.Driver
	if dialect == migrate.Postgres {
		target, err = migratepgx.WithInstance(db, &migratepgx.Config{})
	} else {
		target, err = migratesqlite.WithInstance(db, &migratesqlite.Config{})
	}
	require.NoError(t, err)
	migrator, err := golangmigrate.NewWithInstance("iofs", source, string(dialect), target)
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = migrator.Close() })
	return migrator
}

func withGolangMigrate(t *testing.T, db *sql.DB, dialect migrate.Dialect, file []byte) {
	t.Helper()
	require.NoError(t, newGolangMigrate(t, db, dialect, file).Up())
}

func asItIs(t *testing.T, db *sql.DB, _ migrate.Dialect, file []byte) {
	t.Helper()
	_, err := db.ExecContext(t.Context(), string(file))
	require.NoError(t, err)
}

// tablesAt returns the tables of an earlier version.
func tablesAt(t *testing.T, dialect migrate.Dialect, version int) string {
	t.Helper()
	store := map[migrate.Dialect]string{migrate.Postgres: "pgstore", migrate.SQLite: "sqlitestore"}[dialect]
	names, err := filepath.Glob("../../../outbox/" + store + "/migrations/*.sql")
	require.NoError(t, err)
	steps := fstest.MapFS{}
	for _, name := range names[:version] {
		step, err := os.ReadFile(name)
		require.NoError(t, err)
		steps["migrations/"+filepath.Base(name)] = &fstest.MapFile{Data: step}
	}
	script, err := migrate.Schema{Name: "outbox", Files: steps}.Script(dialect, 0)
	require.NoError(t, err)
	return script
}

func TestEachToolTakesItsFormatFromEachVersion(t *testing.T) {
	for format, apply := range map[migrate.Format]tool{migrate.Goose: withGoose, migrate.GolangMigrate: withGolangMigrate, migrate.Plain: asItIs} {
		for from := range pgstore.SchemaVersion {
			for _, place := range []struct {
				dialect migrate.Dialect
				schema  string
			}{{migrate.SQLite, ""}, {migrate.Postgres, ""}, {migrate.Postgres, "outbox"}} {
				t.Run(fmt.Sprint(format, " from ", from, " on ", place), func(t *testing.T) {
					t.Parallel()
					url, script := testenv.SQLiteURL(t), sqlitestore.Script
					if place.dialect == migrate.Postgres {
						url, script = testenv.PostgresDatabase(t, ""), pgstore.Script
					}
					db := testenv.Open(t, url)
					if from > 0 {
						asItIs(t, db, place.dialect, []byte(migrate.Plain.Wrap(tablesAt(t, place.dialect, from), place.schema, false)))
					}
					steps, err := script(from)
					require.NoError(t, err)
					apply(t, db, place.dialect, []byte(format.File(place.dialect, steps, place.schema, from > 0)))
					requireLatest(t, db, place.dialect, place.schema)
				})
			}
		}
	}
}

func TestTheWayDownRefusesAndLeavesTheOutboxWhole(t *testing.T) {
	for _, format := range []migrate.Format{migrate.Goose, migrate.GolangMigrate} {
		for dialect, script := range map[migrate.Dialect]func(int) (string, error){migrate.Postgres: pgstore.Script, migrate.SQLite: sqlitestore.Script} {
			t.Run(fmt.Sprint(format, " on ", dialect), func(t *testing.T) {
				t.Parallel()
				url := testenv.SQLiteURL(t)
				if dialect == migrate.Postgres {
					url = testenv.PostgresDatabase(t, "")
				}
				db := testenv.Open(t, url)
				steps, err := script(0)
				require.NoError(t, err)
				file := []byte(format.File(dialect, steps, "", false))
				var refusal error
				if format == migrate.Goose {
					withGoose(t, db, dialect, file)
					_, refusal = newGoose(t, db, dialect, file).Down(t.Context())
					withGoose(t, db, dialect, file)
				} else {
					migrator := newGolangMigrate(t, db, dialect, file)
					require.NoError(t, migrator.Up())
					refusal = migrator.Down()
					require.NoError(t, migrator.Force(1))
					require.ErrorIs(t, migrator.Up(), golangmigrate.ErrNoChange)
				}
				require.ErrorContains(t, refusal, "the outbox has no downgrade")
				require.Less(t, len(refusal.Error()), 500)
				requireLatest(t, db, dialect, "")
			})
		}
	}
}

// requireLatest delivers a binary message, which needs the latest version.
func requireLatest(t *testing.T, db *sql.DB, dialect migrate.Dialect, schema string) {
	t.Helper()
	var (
		store interface {
			outbox.Store
			outbox.Enqueuer
		}
		err error
	)
	if dialect == migrate.Postgres {
		store, err = pgstore.New(t.Context(), db, pgstore.Config{Schema: schema})
	} else {
		store, err = sqlitestore.New(t.Context(), db)
	}
	require.NoError(t, err)
	require.NoError(t, store.Enqueue(t.Context(), outbox.Message{Topic: "t", Key: "k", ContentType: "image/png"}))
	claim, err := store.Claim(t.Context(), outbox.ClaimRequest{Topic: "t", Limit: 1, TTL: time.Minute, MaxAttempts: 1})
	require.NoError(t, err)
	require.Len(t, claim.Lease.Entries, 1)
}
