package credentials_test

import (
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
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

func record(userID, version int64) credentials.Record {
	return credentials.Record{
		Account: credentials.Account{
			Profile: osmclient.Profile{UserID: userID, Name: "Ó'Neill ? \\ \x00", Sections: []osmclient.Section{{
				ID: 2, Name: "Scouts", GroupName: "1st", Type: "scouts",
				Terms: []osmclient.Term{{ID: 3, Name: "Autumn", Start: "2026-09-01", End: "2026-12-18"}},
			}}},
			ReadAt: time.UnixMicro(1_790_000_000_000_001), UsedAt: time.UnixMicro(1_790_000_000_000_002), Revoked: userID%2 == 0,
		},
		Version: version,
		Sealed:  []byte("\x00\xff'?"),
	}
}

func TestStoreComparesAndSets(t *testing.T) {
	eachStore(t, func(t *testing.T, s credentials.Store) {
		ctx := t.Context()
		did := func(ok bool, err error) bool { require.NoError(t, err); return ok }
		require.False(t, did(s.Put(ctx, record(1, 6), 5)))
		require.False(t, did(s.Delete(ctx, 1, 0)))
		require.True(t, did(s.Put(ctx, record(1, 5), 0)))
		require.False(t, did(s.Put(ctx, record(1, 6), 0)))
		require.False(t, did(s.Put(ctx, record(1, 6), 4)))
		require.True(t, did(s.Put(ctx, record(1, 6), 5)))
		for range 2 {
			got, err := s.Get(ctx, 1)
			require.NoError(t, err)
			require.Equal(t, record(1, 6), got)
			got.Sealed[0], got.Sections[0].Terms[0].ID = 1, 1
		}
		require.False(t, did(s.Delete(ctx, 1, 5)))
		require.True(t, did(s.Delete(ctx, 1, 6)))
		_, err := s.Get(ctx, 1)
		require.ErrorIs(t, err, credentials.ErrNotFound)
	})
}

func TestStoreHasOneWinner(t *testing.T) {
	eachStore(t, func(t *testing.T, s credentials.Store) {
		for old := range int64(2) {
			var winners atomic.Int32
			var group sync.WaitGroup
			for range 8 {
				group.Go(func() {
					if won, err := s.Put(t.Context(), record(1, old+1), old); assert.NoError(t, err) && won {
						winners.Add(1)
					}
				})
			}
			group.Wait()
			require.EqualValues(t, 1, winners.Load())
		}
	})
}

func TestStoreListsAndCounts(t *testing.T) {
	eachStore(t, func(t *testing.T, s credentials.Store) {
		for _, id := range []int64{5, 1 << 40, 3, 1, 2} {
			_, err := s.Put(t.Context(), record(id, 1), 0)
			require.NoError(t, err)
		}
		page, err := s.List(t.Context(), 1, 2)
		require.NoError(t, err)
		require.Equal(t, []credentials.Record{record(2, 1), record(3, 1)}, page)
		page, err = s.List(t.Context(), 1<<40, 2)
		require.NoError(t, err)
		require.Empty(t, page)
		active, err := s.CountActive(t.Context())
		require.NoError(t, err)
		require.Equal(t, 3, active)
	})
}
