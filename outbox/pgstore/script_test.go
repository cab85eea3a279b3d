package pgstore_test

import (
	"crypto/rand"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

func script(t *testing.T, from int, schema string) string {
	t.Helper()
	steps, err := pgstore.Script(from)
	require.NoError(t, err)
	return migrate.GolangMigrate.Wrap(steps, schema, from > 0)
}

// Postgres alters tables wherever they are on the search path, but makes new ones in its first schema.
func TestAPrintedUpgradeDoesNotSplitTheOutboxBetweenSchemas(t *testing.T) {
	t.Parallel()
	d := openFirstVersion(t, testenv.PostgresDatabase(t, ""))
	d.exec("CREATE SCHEMA AUTHORIZATION CURRENT_USER")
	_, err := d.ExecContext(t.Context(), script(t, 1, ""))
	require.ErrorContains(t, err, "the tables are in the schema public, which must come first on the search path")

	d.exec(script(t, 1, "public"))
	d = d.restart()
	d.enqueue(keyed("a", "k"))
	require.Equal(t, []string{"a"}, d.drain(ordered()))
}

func TestAPrintedScriptCreatesItsSchemaOnlyIfThatIsMissing(t *testing.T) {
	t.Parallel()
	d, role := connect(t, testenv.PostgresDatabase(t, "")), "migrator_"+strings.ToLower(rand.Text())
	tx, err := d.BeginTx(t.Context(), nil) // It is never committed, which leaves no role behind.
	require.NoError(t, err)
	defer func() { _ = tx.Rollback() }()
	for _, statements := range []string{
		script(t, 0, `Out "box$$'`), `SELECT FROM "Out ""box$$'".outbox_keys`,
		"CREATE ROLE " + role + "; CREATE SCHEMA given AUTHORIZATION " + role + "; SET LOCAL ROLE " + role,
		script(t, 0, "given"), "SELECT FROM given.outbox_keys",
	} {
		_, err = tx.ExecContext(t.Context(), statements)
		require.NoError(t, err)
	}
}

func TestAWaitingUpgradeOutlastsTheRolesStatementTimeout(t *testing.T) {
	t.Parallel()
	d := openFirstVersion(t, testenv.PostgresDatabase(t, ""))
	pool := newPool(t, withSetting(t, d.url, "statement_timeout", "2s"))
	report, migrated := d.holdSnapshot(), make(chan error, 1)
	go func() { migrated <- pgstore.Migrate(t.Context(), pool, pgstore.Config{}) }()
	require.Eventually(t, func() bool {
		return len(migrated) > 0 || d.count(`SELECT count(*) FROM pg_stat_activity
			WHERE datname = current_database() AND wait_event = 'PgSleep' AND query_start < now() - interval '3 seconds'`) > 0
	}, patience, 100*time.Millisecond)
	require.NoError(t, report.Rollback())
	require.NoError(t, receive(t, migrated))
}

func TestAPrintedUpgradeRefusesTablesOfAnotherVersion(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	_, err := d.ExecContext(t.Context(), script(t, 1, ""))
	require.ErrorContains(t, err, "this script starts from version 1 of the outbox schema, and the database has version 3")
}

func TestPlainSQLCannotStoreJSONAsBinary(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	for _, name := range []string{" Application/JSON", "application/json; charset=utf-8", `application/json;charset="UTF-8"`} {
		_, err := d.ExecContext(t.Context(), "INSERT INTO outbox_messages (topic, payload, content_type, binary_payload) VALUES ('t', 'null', $1, '')", name)
		require.ErrorContains(t, err, "and_not_json", name)
	}
}

// At the stricter level the script would not see a message that commits while it waits for the tables.
func TestAPrintedUpgradeLosesNothingAtRepeatableRead(t *testing.T) {
	t.Parallel()
	d := openFirstVersion(t, testenv.PostgresURL(t))
	late := d.begin(insertion("late", "k") + "LOCK patrolsync_schema") // The script waits for this table with no time limit.
	d.insertMany(1, "status", "'acked'")
	strict, migrated := newPool(t, withSetting(t, d.url, "default_transaction_isolation", "repeatable read")), make(chan error, 1)
	steps := script(t, 1, d.lines("SELECT current_schema()")[0])
	go func() {
		_, err := strict.Exec(t.Context(), steps)
		migrated <- err
	}()
	require.Eventually(t, func() bool {
		return d.count("SELECT count(*) FROM pg_locks WHERE relation = 'patrolsync_schema'::regclass AND NOT granted") > 0
	}, patience, 10*time.Millisecond)
	require.NoError(t, late.Commit())
	require.NoError(t, receive(t, migrated))
	require.Equal(t, []string{"late"}, d.restart().drain(request()))
}
