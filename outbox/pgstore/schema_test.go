package pgstore_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// firstSchema is version 1 of the tables.
func firstSchema(t *testing.T) string {
	t.Helper()
	step, err := os.ReadFile("migrations/0001_outbox.postgres.sql")
	require.NoError(t, err)
	return string(step) + `CREATE TABLE patrolsync_schema (component text PRIMARY KEY, version integer NOT NULL);
		INSERT INTO patrolsync_schema VALUES ('outbox', 1);`
}

func openFirstVersion(t *testing.T, url string) database {
	t.Helper()
	d := connect(t, url)
	d.exec(firstSchema(t))
	return d
}

func TestAnOlderSchemaIsRefusedUntilItIsMigrated(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), connect(t, testenv.PostgresDatabase(t, ""))
	d.exec(`CREATE SCHEMA "Out box"; SET LOCAL search_path = "Out box";` + firstSchema(t))
	cfg := pgstore.Config{Schema: "Out box"}
	_, err := pgstore.New(ctx, d.pool, cfg)
	require.ErrorContains(t, err, "call Migrate")

	require.NoError(t, pgstore.Migrate(ctx, d.pool, cfg))
	d.store, err = pgstore.New(ctx, d.pool, cfg)
	require.NoError(t, err)
	d.exercise()
}

func TestNewChecksTheSchema(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), connect(t, testenv.PostgresDatabase(t, ""))
	_, err := pgstore.New(ctx, d.pool, pgstore.Config{})
	require.ErrorContains(t, err, "Migrate")

	require.NoError(t, pgstore.Migrate(ctx, d.pool, pgstore.Config{Schema: "elsewhere"}))
	_, err = pgstore.New(ctx, d.pool, pgstore.Config{})
	require.ErrorContains(t, err, `there is one in ["elsewhere"]`)

	d = open(t, d.url)
	others, err := d.store.OtherOutboxes(ctx)
	require.NoError(t, err)
	require.Equal(t, []string{"elsewhere"}, others)

	d.exec("UPDATE patrolsync_schema SET version = 99")
	_, err = pgstore.New(ctx, d.pool, pgstore.Config{})
	require.ErrorIs(t, err, pgstore.ErrNewerSchema)
}

func TestARolesOwnSchemaGetsNoSecondOutboxButAnExplicitPathDoes(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresDatabase(t, ""))
	const outboxes = "SELECT count(*) FROM pg_tables WHERE tablename = 'outbox_messages'"
	d.exec("CREATE SCHEMA AUTHORIZATION CURRENT_USER; CREATE SCHEMA a")
	d.enqueue(message("a"))
	require.Equal(t, []string{"a"}, open(t, d.url).drain(request()))
	require.Equal(t, 1, d.count(outboxes))
	open(t, withSetting(t, d.url, "search_path", "a,public"))
	require.Equal(t, 1, d.count(outboxes+" AND schemaname = 'a'"))
}

func TestReplicasMigrateAtOnceAtRepeatableRead(t *testing.T) {
	t.Parallel()
	url := withSetting(t, testenv.PostgresURL(t), "default_transaction_isolation", "repeatable read")
	var replicas errgroup.Group
	for range 3 {
		pool := newPool(t, url)
		replicas.Go(func() error { return pgstore.Migrate(t.Context(), pool, pgstore.Config{}) })
	}
	require.NoError(t, replicas.Wait())
}
