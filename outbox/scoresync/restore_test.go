package scoresync_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

func (r *replica) restored() {
	r.w.t.Helper()
	_, err := r.Quarantine(r.w.t.Context())
	require.NoError(r.w.t, err)
}

func TestAResendFromBeforeARestoreIsAConflictUnlessItIsKnown(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		resend := func(key string, firstAttemptAge time.Duration, updates ...scoresync.Update) scoresync.Receipt {
			sub := submission(leader, key, updates...)
			sub.Age, sub.FirstAttemptAge = 2*time.Hour, firstAttemptAge
			return r.submit(sub)
		}
		require.Zero(t, resend("known", time.Hour, update(eagles, 1)).Unapplied, "there has been no restore")
		r.restored()
		time.Sleep(time.Millisecond)

		require.Zero(t, resend("known", time.Hour, update(eagles, 1)).Unapplied)
		require.Zero(t, resend("made before, first sent now", 0, update(eagles, 2)).Unapplied)
		require.Zero(t, resend("first sent since", time.Microsecond, update(eagles, 4)).Unapplied)
		var lost scoresync.Receipt
		for range 2 {
			lost = resend("lost", time.Hour, update(eagles, 8), update(eagles, 16))
			require.Equal(t, 2, lost.Unapplied)
			require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonRestored}, lost.Wait)
		}
		require.Equal(t, int64(7), r.shownTotal(eagles))

		r.answer(lost.Awards[0], scoresync.ActionCounted)
		r.answer(lost.Awards[1], scoresync.ActionRetry)
		w.settlesAt(eagles, 23)
	})
}

func TestAnUndoFromBeforeARestoreIsAConflict(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		awards := r.submit(submission(leader, "k", update(eagles, 5), update(owls, 1))).Awards
		r.restored()
		receipt, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: awards[0].ID, UserID: leader, FirstAttemptAge: time.Hour})
		require.NoError(t, err)
		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonRestored}, receipt.Wait)
		require.Zero(t, r.undo(leader, awards[1]).Unapplied, "an undo that is first tried now is ordinary")
		require.Equal(t, int64(5), w.osm.Total(scouts, eagles))

		r.answer(receipt.Awards[0], scoresync.ActionRetry)
		w.settlesAt(eagles, 0)
	})
}

func TestAnUndoThatWaitsInTheBackupIsAConflict(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.InteractiveWait = scoresync.NoWait
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply})
		award := r.award(leader, eagles, 5).Awards[0]
		time.Sleep(time.Millisecond)
		r.undo(leader, award)
		r.stop()
		time.Sleep(time.Hour)
		r.restored()

		r.answer(w.history()[0], scoresync.ActionCounted)
		opposite := w.history()[0]
		require.Equal(t, award.ID, opposite.Undoes)
		require.Equal(t, scoresync.ReasonRestored, opposite.Reason)
	})
}

func TestARestoreDistrustsWhatTheBackupKnewOfLateWrites(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		overtake(w, r)
		w.osm.LandWrites()
		r.look()
		r.award(leader, eagles, 1)
		r.restored()
		require.Equal(t, scoresync.ReasonRestored, w.question().Reason, "the 7 may have been put back since")

		w.osm.SetTotal(scouts, eagles, 105)
		r.look()
		require.Equal(t, 1, w.count(scoresync.StatusConflict))

		putBack, err := r.Resolve(t.Context(), w.question().ID, scoresync.Resolution{Action: scoresync.ActionRetry, WriteID: w.question().WriteID, UserID: otherLeader})
		require.NoError(t, err)
		require.EqualValues(t, otherLeader, putBack.UserID)
		w.settlesAt(eagles, 112)
	})
}

func TestQuarantineMakesEveryUnsyncedAwardAConflict(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, foxes, 1)
		r.award(leader, 999, 1)
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostRequest})
		r.award(leader, eagles, 5)
		r.queue(leader, owls, 2)
		r.stop()

		n, err := r.Quarantine(t.Context())
		require.NoError(t, err)
		require.Equal(t, 3, n)
		r = w.start()
		time.Sleep(time.Hour)
		require.Len(t, w.writes(), 2)
		require.Equal(t, 3, w.count(scoresync.StatusConflict))

		queued := w.history()[0]
		_, err = r.Resolve(t.Context(), queued.ID, scoresync.Resolution{Action: scoresync.ActionRetry, WriteID: queued.WriteID, UserID: leader})
		require.NoError(t, err)
		require.Zero(t, r.award(leader, eagles, 1).Unapplied, "the patrol is free again")
		require.Equal(t, int64(2), w.osm.Total(scouts, owls))
	})
}
