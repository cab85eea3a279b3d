package scoresync_test

import (
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

var noon = time.Date(2026, 1, 8, 12, 0, 0, 123000, time.UTC)

// accept stores a batch of n pending awards of one point to the Eagles.
func accept(t *testing.T, ledger scoresync.Ledger, id string, n int) []scoresync.Award {
	t.Helper()
	awards := make([]scoresync.Award, n)
	for i := range awards {
		awards[i] = scoresync.Award{
			ID: id + strconv.Itoa(i), BatchID: id, SectionID: scouts, PatrolID: eagles, Points: 1,
			Note: `it's "?" \ ŵ`, UserID: leader, UserName: "Leader", CreatedAt: noon, Status: scoresync.StatusPending,
		}
	}
	_, err := ledger.Accept(t.Context(), scoresync.Batch{ID: id, UserID: leader, Key: id, CreatedAt: noon}, awards, nil)
	require.NoError(t, err)
	stored, err := ledger.Awards(t.Context(), scoresync.Filter{BatchID: id})
	require.NoError(t, err)
	require.Equal(t, awards[0].Note, stored[0].Note)
	return stored
}

func TestLedgerKeepsEveryField(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		awards := accept(t, w.Ledger, "a", 2)
		a := &awards[0]
		a.PatrolName, a.Status, a.Reason, a.AppliedAt = "Eagles?", scoresync.StatusConflict, scoresync.ReasonEdited, noon
		a.Before, a.After, a.Target, a.Seen = new(int64(0)), new(int64(-1)), new(int64(1<<40)), new(int64(3))
		a.WriteID, a.Revision, a.MessageID, a.MessageDead = "w", 1, "m", true
		a.Resolution = scoresync.Resolution{Action: scoresync.ActionRetry, WriteID: "v", UserID: 2, UserName: "Other"}
		a.OutageSince = noon
		patrol := scoresync.PatrolState{
			SectionID: scouts, PatrolID: eagles, Version: 1, LastTotal: -4,
			Open: &scoresync.Write{ID: "x", Target: 0, SettleAt: noon, Refused: true},
			Watchlist: &scoresync.Watchlist{Writes: []scoresync.UnprovenWrite{
				{ID: `it's "?" \ ŵ`, Before: -1, Target: 1 << 60, AwardIDs: []string{"a0", "a1"}, ClosedAt: noon, Repeated: true},
			}},
		}
		a.Undo = scoresync.Undo{ID: "u", UserID: 2, UserName: "Other?", MadeAt: noon.Add(1e3), FirstAttemptAt: noon.Add(2e3), Waiting: true}
		added := scoresync.Award{
			ID: "b0", BatchID: "b", SectionID: scouts, PatrolID: owls, CreatedAt: noon, MadeAt: noon.Add(-time.Hour),
			Undoes: "a1", Undoable: true, Correction: true, Status: scoresync.StatusFailed, Seq: a.Seq + 1,
		}
		require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{
			Patrol: &patrol, Awards: awards[:1], Undos: map[string]scoresync.Undo{a.ID: a.Undo},
			Batch: &scoresync.Batch{ID: "b", Key: "b"}, Added: []scoresync.Award{added}, RestoredAt: noon,
		}))

		stored, err := w.Ledger.Awards(t.Context(), scoresync.Filter{})
		require.NoError(t, err)
		require.Equal(t, append([]scoresync.Award{added}, awards...), stored)
		state, err := w.Ledger.Section(t.Context(), scouts)
		require.NoError(t, err)
		require.Equal(t, map[int64]scoresync.PatrolState{eagles: patrol}, state.Patrols)
		require.Equal(t, map[int64]int64{eagles: 1}, state.Owed)
		require.Equal(t, noon, state.RestoredAt)
		require.WithinDuration(t, time.Now(), state.Now, time.Hour)
	})
}

func TestLedgerCommitsAllOrNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		awards := accept(t, w.Ledger, "a", 501)
		for i := range awards {
			awards[i].Status, awards[i].Revision = scoresync.StatusApplied, 1
		}
		patrol := scoresync.PatrolState{SectionID: scouts, PatrolID: eagles, Version: 2}
		change := scoresync.Change{
			Patrol: &patrol, Awards: awards,
			Messages: []outbox.Message{{ID: "m", Topic: scoresync.Topic, Payload: []byte("{}")}},
		}
		require.ErrorIs(t, w.Ledger.Commit(t.Context(), change), scoresync.ErrStale)
		patrol.Version, awards[500].Revision = 1, 2
		require.ErrorIs(t, w.Ledger.Commit(t.Context(), change), scoresync.ErrStale)
		require.Zero(t, w.count(scoresync.StatusApplied))

		awards[500].Revision = 1
		require.NoError(t, w.Ledger.Commit(t.Context(), change), "the refused commits left no patrol and no message")
		require.Equal(t, 501, w.count(scoresync.StatusApplied))
		require.ErrorIs(t, w.Ledger.Commit(t.Context(), scoresync.Change{Patrol: &patrol}), scoresync.ErrStale)
	})
}

// The two awards stand for one award that went through the same steps before a failover and after it.
func TestAnAwardAsALostHistoryHadItReplacesNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		r.award(leader, foxes, 5)
		w.settlesAt(foxes, 5)
		both := w.history()
		stale := both[0]
		stale.Status, stale.Revision = scoresync.StatusPending, both[1].Revision+1
		require.ErrorIs(t, w.Ledger.Commit(t.Context(), scoresync.Change{Awards: []scoresync.Award{stale}}), scoresync.ErrStale)
	})
}

func TestLedgerTakesOneUndoForAnAwardAndEndsItsWaitOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		a := accept(t, w.Ledger, "a", 1)[0]
		for i, step := range []struct {
			id      string
			waiting bool
			want    error
		}{
			{"u", true, nil}, {"u", true, scoresync.ErrStale}, {"u", false, nil}, {"u", false, scoresync.ErrStale},
			{"another", true, scoresync.ErrStale}, {"u", true, nil},
		} {
			change := scoresync.Change{Undos: map[string]scoresync.Undo{a.ID: {ID: step.id, Waiting: step.waiting}}}
			require.ErrorIs(t, w.Ledger.Commit(t.Context(), change), step.want, "step %d", i)
		}
	})
}

func TestLedgerAcceptsNothingIfAMessageIsRefused(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		_, err := w.Ledger.Accept(t.Context(), scoresync.Batch{ID: "b", UserID: leader, Key: "a"},
			[]scoresync.Award{{ID: "lost", BatchID: "b"}}, []outbox.Message{{Topic: scoresync.Topic}})
		require.ErrorIs(t, err, outbox.ErrInvalidMessage)
		accept(t, w.Ledger, "a", 1)
		require.Equal(t, 1, w.count())
	})
}

func TestLedgerPrunesOnlyFinishedBatches(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		for _, status := range []scoresync.Status{
			scoresync.StatusPending, scoresync.StatusAuthRevoked, scoresync.StatusConflict, scoresync.StatusFailed, scoresync.StatusDiscarded,
		} {
			awards := accept(t, w.Ledger, string(status), 2)
			awards[0].Status, awards[0].Revision = status, 1
			awards[1].Status, awards[1].Revision = scoresync.StatusApplied, 1
			require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{Awards: awards}))
		}
		for want, before := range []time.Time{noon, noon.Add(time.Second)} {
			pruned, err := w.Ledger.Prune(t.Context(), before)
			require.NoError(t, err)
			require.Equal(t, want, pruned)
		}
		require.Equal(t, 8, w.count())
		require.Zero(t, w.count(scoresync.StatusDiscarded))
	})
}
