// Package credentialstest is the conformance suite for a credentials.Store.
package credentialstest

import (
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
)

// TestStore checks that a store keeps the promises of [credentials.Store].
// newStore returns an empty store for each case. The suite cannot cut your
// database's power, so see for yourself that a record is durable when Put returns.
func TestStore(t *testing.T, newStore func(*testing.T) credentials.Store) {
	t.Helper()
	t.Run("a change needs the old version", func(t *testing.T) { comparesAndSets(t, newStore(t)) })
	t.Run("a record is kept whole", func(t *testing.T) { keepsWhole(t, newStore(t)) })
	t.Run("one writer wins", func(t *testing.T) { oneWinner(t, newStore(t)) })
	t.Run("records are listed in order and counted", func(t *testing.T) { listsAndCounts(t, newStore(t)) })
}

// record sets every field. Even users are revoked. The text has no NUL, which
// osmclient never returns and Postgres's text and jsonb cannot hold.
func record(userID, version int64) credentials.Record {
	return credentials.Record{
		Account: credentials.Account{
			Profile: osmclient.Profile{UserID: userID, Name: "Ó'Neill ? \\ ⚜", Sections: []osmclient.Section{{
				ID: 2, Name: "Scouts", GroupID: 4, GroupName: "1st", Type: "scouts",
				Terms: []osmclient.Term{{ID: 3, Name: "Autumn", Start: "2026-09-01", End: "2026-12-18"}},
			}}},
			ReadAt: time.UnixMicro(1_790_000_000_000_001).UTC(), UsedAt: time.UnixMicro(1_790_000_000_000_002).UTC(), Revoked: userID%2 == 0,
		},
		Version: version,
		Sealed:  []byte("\x00\xff'?"),
	}
}

// requireRecord lets a store return times in any zone.
func requireRecord(t *testing.T, want, got credentials.Record) {
	t.Helper()
	got.ReadAt, got.UsedAt = got.ReadAt.UTC(), got.UsedAt.UTC()
	require.Equal(t, want, got)
}

func create(t *testing.T, s credentials.Store, r credentials.Record) {
	t.Helper()
	created, err := s.Put(t.Context(), r, 0)
	require.NoError(t, err)
	require.True(t, created)
}

func comparesAndSets(t *testing.T, s credentials.Store) {
	ctx := t.Context()
	did := func(ok bool, err error) bool { require.NoError(t, err); return ok }
	require.False(t, did(s.Put(ctx, record(1, 6), 5)), "there is no record to replace")
	require.False(t, did(s.Delete(ctx, 1, 0)), "there is no record to delete")
	create(t, s, record(1, 5))
	require.False(t, did(s.Put(ctx, record(1, 6), 0)), "there is a record already")
	require.False(t, did(s.Put(ctx, record(1, 6), 4)), "the version is another")
	require.True(t, did(s.Put(ctx, record(1, 6), 5)))
	got, err := s.Get(ctx, 1)
	require.NoError(t, err)
	requireRecord(t, record(1, 6), got)
	require.False(t, did(s.Delete(ctx, 1, 5)), "the version is another")
	require.True(t, did(s.Delete(ctx, 1, 6)))
	_, err = s.Get(ctx, 1)
	require.ErrorIs(t, err, credentials.ErrNotFound)
}

func keepsWhole(t *testing.T, s credentials.Store) {
	const version = 1_790_000_000_000_003 // A manager takes versions from the clock.
	create(t, s, record(2, version))
	for range 2 {
		got, err := s.Get(t.Context(), 2)
		require.NoError(t, err)
		requireRecord(t, record(2, version), got)
		got.Sealed[0], got.Sections[0].Terms[0].ID = 1, 1 // The caller owns what it is given.
	}
}

func oneWinner(t *testing.T, s credentials.Store) {
	for old := range int64(2) {
		var winners atomic.Int32
		var writers errgroup.Group
		for range 8 {
			writers.Go(func() error {
				won, err := s.Put(t.Context(), record(1, old+1), old)
				if won {
					winners.Add(1)
				}
				return err
			})
		}
		require.NoError(t, writers.Wait())
		require.EqualValues(t, 1, winners.Load())
	}
}

func listsAndCounts(t *testing.T, s credentials.Store) {
	for _, id := range []int64{5, 1 << 40, 3, 1, 2, 21} {
		create(t, s, record(id, 1))
	}
	for after, want := range map[int64][]int64{0: {1, 2}, 1: {2, 3}, 4: {5, 21}, 21: {1 << 40}, 1 << 40: nil} {
		page, err := s.List(t.Context(), after, 2)
		require.NoError(t, err)
		require.Len(t, page, len(want), "after user %d", after)
		for i, id := range want {
			requireRecord(t, record(id, 1), page[i])
		}
	}
	active, err := s.CountActive(t.Context())
	require.NoError(t, err)
	require.Equal(t, 4, active)
}
