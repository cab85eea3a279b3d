package credentials_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/credentialstest"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func eachStore(t *testing.T, test func(*testing.T, credentials.Store)) {
	t.Helper()
	t.Run("memory", func(t *testing.T) { test(t, memcreds.New()) })
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		require.NoError(t, sqlcreds.Migrate(t.Context(), db))
		store, err := sqlcreds.New(t.Context(), db)
		require.NoError(t, err)
		test(t, store)
	})
}

func TestSQLStore(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		db := testenv.Open(t, url)
		require.NoError(t, sqlcreds.Migrate(t.Context(), db))
		credentialstest.TestStore(t, func(t *testing.T) credentials.Store {
			_, err := db.ExecContext(t.Context(), "DELETE FROM patrolsync_credentials")
			require.NoError(t, err)
			store, err := sqlcreds.New(t.Context(), db)
			require.NoError(t, err)
			return store
		})
	})
}

// The exported suite asks this of no store, but a client of one's own may return such a name.
func TestOurStoresKeepANULInAName(t *testing.T) {
	eachStore(t, func(t *testing.T, store credentials.Store) {
		record := credentials.Record{Version: 1, Sealed: []byte("sealed")}
		record.UserID, record.Name = 1, "a\x00b"
		_, err := store.Put(t.Context(), record, 0)
		require.NoError(t, err)
		got, err := store.Get(t.Context(), 1)
		require.NoError(t, err)
		require.Equal(t, record.Name, got.Name)
	})
}
