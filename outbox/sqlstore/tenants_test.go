package sqlstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

func TestATransactionsSearchPathChoosesItsOutbox(t *testing.T) {
	t.Parallel()
	home, tenant := open(t, testenv.PostgresURL(t)), open(t, testenv.PostgresURL(t))
	var schema string
	require.NoError(t, tenant.QueryRowContext(t.Context(), "SELECT current_schema()").Scan(&schema))

	tx, err := home.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "SELECT set_config('search_path', $1, true)", schema)
	require.NoError(t, err)
	require.NoError(t, home.store.EnqueueTx(t.Context(), tx, message("a")))
	require.NoError(t, home.store.EnqueueTx(t.Context(), tx, message("b"), message("c")))
	require.NoError(t, tx.Commit())
	require.NoError(t, home.store.Enqueue(t.Context(), message("d")))

	for want, store := range map[int]outbox.Admin{1: home.store, 3: tenant.store} {
		stats, err := store.Stats(t.Context(), "t")
		require.NoError(t, err)
		require.Equal(t, want, stats.Pending)
	}
}
