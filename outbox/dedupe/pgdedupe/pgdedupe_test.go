package pgdedupe_test

import (
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/dedupetest"
	"github.com/patrolsync/patrolsync/outbox/dedupe/pgdedupe"
)

func open(t *testing.T, url string, cfg pgdedupe.Config) (*pgxpool.Pool, *pgdedupe.Store) {
	pool, err := pgxpool.New(t.Context(), url)
	require.NoError(t, err)
	t.Cleanup(pool.Close)
	_, err = pgdedupe.New(t.Context(), pool, cfg)
	require.ErrorIs(t, err, migrate.ErrOlderSchema)
	require.NoError(t, pgdedupe.Migrate(t.Context(), pool, cfg))
	store, err := pgdedupe.New(t.Context(), pool, cfg)
	require.NoError(t, err)
	return pool, store
}

func TestExample(t *testing.T) {
	require.Equal(t, "false <nil>\ntrue <nil>\n", testenv.PostgresExample(t, ExampleStore_OnceTx))
}

func TestStore(t *testing.T) {
	dedupetest.TestStore(t, func(t *testing.T) dedupe.Store {
		_, store := open(t, testenv.PostgresURL(t), pgdedupe.Config{})
		return store
	})
}

func TestTheMarkCommitsWithItsEffectInANamedSchemaBehindAPooler(t *testing.T) {
	ctx := t.Context()
	pool, store := open(t, testenv.PgBouncer(t, testenv.PostgresDatabase(t, ""), "transaction"), pgdedupe.Config{Schema: `Our "Marks" 100%`})
	_, err := pool.Exec(ctx, "CREATE TABLE effects ()")
	require.NoError(t, err)
	deliver := func(result error) error {
		_, err := store.OnceTx(ctx, "c", "e", func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO effects DEFAULT VALUES")
			assert.NoError(t, err)
			return result
		})
		return err
	}
	require.ErrorIs(t, deliver(assert.AnError), assert.AnError)
	var wg sync.WaitGroup
	for range 20 {
		wg.Go(func() { assert.NoError(t, deliver(nil)) })
	}
	wg.Wait()

	var effects, marks int
	require.NoError(t, pool.QueryRow(ctx, `SELECT count(*), (SELECT count(*) FROM "Our ""Marks"" 100%".patrolsync_values) FROM effects`,
		pgx.QueryExecModeExec).Scan(&effects, &marks))
	require.Equal(t, []int{1, 1}, []int{effects, marks})
}
