package scoresync_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

const leaver, stayer = 71, 72

// keep stores awards as they are given, each in a batch of its own.
func keep(t *testing.T, ledger scoresync.Ledger, awards ...scoresync.Award) {
	t.Helper()
	for _, a := range awards {
		a.BatchID, a.SectionID, a.PatrolID, a.CreatedAt = a.ID, scouts, eagles, noon
		_, err := ledger.Accept(t.Context(), scoresync.Batch{ID: a.ID, UserID: a.UserID, Key: a.ID, CreatedAt: noon}, []scoresync.Award{a}, nil)
		require.NoError(t, err)
	}
}

func everyAward(t *testing.T, ledger scoresync.Ledger) []scoresync.Award {
	t.Helper()
	awards, err := ledger.Awards(t.Context(), scoresync.Filter{})
	require.NoError(t, err)
	return awards
}

func TestForgetReplacesOneLeadersNameAndNoWriterPutsItBack(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		const applied = scoresync.StatusApplied
		keep(t, w.Ledger,
			scoresync.Award{ID: "own", UserID: leaver, UserName: "Leaver", Status: applied, Undo: scoresync.Undo{ID: "u1", UserID: stayer, UserName: "Stayer"}},
			scoresync.Award{ID: "answered", UserID: stayer, UserName: "Stayer", Status: applied, Resolution: scoresync.Resolution{UserID: leaver, UserName: "Leaver"}},
			scoresync.Award{ID: "undone", UserID: stayer, UserName: "Stayer", Status: scoresync.StatusDiscarded, Undo: scoresync.Undo{ID: "u2", UserID: leaver, UserName: "Leaver"}},
			scoresync.Award{ID: "helped", UserID: leaver, UserName: "Leaver's helper", HelperID: "h", Status: applied},
			scoresync.Award{ID: "another's", UserID: stayer, UserName: "Stayer", Status: scoresync.StatusPending},
		)
		saved := scoresync.Standings{ID: "s", SectionID: scouts, SavedAt: noon, UserID: 73, UserName: "Saver", Key: "s"}
		require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{Standings: &saved}))
		before := everyAward(t, w.Ledger)
		names, err := scoresync.LeaderNames(t.Context(), w.Ledger)
		require.NoError(t, err)
		require.Equal(t, map[int64]string{leaver: "Leaver", stayer: "Stayer", 73: "Saver"}, names)

		require.NoError(t, scoresync.Forget(t.Context(), w.Ledger, leaver))
		after := everyAward(t, w.Ledger)
		require.NotContains(t, fmt.Sprint(after), "Leaver")
		require.Equal(t, before[0], after[0])
		require.Equal(t, []string{scoresync.ForgottenName, "Stayer"}, []string{after[4].UserName, after[4].Undo.UserName})
		for _, readEarlier := range before[3:] {
			readEarlier.Revision++
			require.ErrorIs(t, w.Ledger.Commit(t.Context(), scoresync.Change{Awards: []scoresync.Award{readEarlier}}), scoresync.ErrStale)
		}
		require.NoError(t, scoresync.Forget(t.Context(), w.Ledger, leaver))
		require.Equal(t, after, everyAward(t, w.Ledger))

		require.NoError(t, scoresync.Forget(t.Context(), w.Ledger, 73))
		names, err = scoresync.LeaderNames(t.Context(), w.Ledger)
		require.NoError(t, err)
		require.Equal(t, map[int64]string{leaver: scoresync.ForgottenName, stayer: "Stayer", 73: scoresync.ForgottenName}, names)

		var invalid *scoresync.InvalidError
		require.ErrorAs(t, scoresync.Forget(t.Context(), w.Ledger, 0), &invalid)
	})
}

// interrupted is a ledger in which something happens just before each commit.
type interrupted struct {
	scoresync.Ledger
	before func()
}

func (l interrupted) Commit(ctx context.Context, change scoresync.Change) error {
	l.before()
	return l.Ledger.Commit(ctx, change)
}

func TestForgetIsRefusedByAnUnsyncedAwardHoweverLateItComes(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		for i, unsynced := range []func(userID int64) scoresync.Award{
			func(id int64) scoresync.Award { return scoresync.Award{UserID: id, Status: scoresync.StatusPending} },
			func(id int64) scoresync.Award {
				return scoresync.Award{UserID: id, Status: scoresync.StatusAuthRevoked}
			},
			func(id int64) scoresync.Award { return scoresync.Award{UserID: id, Status: scoresync.StatusConflict} },
			func(id int64) scoresync.Award { return scoresync.Award{UserID: id, Status: scoresync.StatusFailed} },
			func(id int64) scoresync.Award {
				return scoresync.Award{UserID: stayer, Status: scoresync.StatusPending, Resolution: scoresync.Resolution{UserID: id}}
			},
			func(id int64) scoresync.Award {
				return scoresync.Award{UserID: stayer, Status: scoresync.StatusApplied, Undo: scoresync.Undo{ID: "u", UserID: id, Waiting: true}}
			},
		} {
			userID := int64(100 + i)
			late := unsynced(userID)
			late.ID = fmt.Sprint("late", i)
			keep(t, w.Ledger, scoresync.Award{ID: fmt.Sprint("old", i), UserID: userID, UserName: "Leaver", Status: scoresync.StatusApplied})
			var refusal *scoresync.UnsyncedError
			require.ErrorAs(t, scoresync.Forget(t.Context(), interrupted{w.Ledger, func() { keep(t, w.Ledger, late) }}, userID), &refusal, "case %d", i)
			require.Len(t, refusal.Awards, 1)
			require.Equal(t, late.ID, refusal.Awards[0].ID)
		}
		require.NotContains(t, fmt.Sprint(everyAward(t, w.Ledger)), scoresync.ForgottenName)
	})
}
