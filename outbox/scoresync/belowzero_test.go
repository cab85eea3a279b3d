package scoresync_test

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

func TestAnUndoAsksBeforeItTakesALoweredTotalBelowZero(t *testing.T) {
	for name, tc := range map[string]struct {
		edit, later   int64
		agreed, asked bool
		total         int64
	}{
		"zeroed in OSM":                {edit: 0, asked: true, total: -20},
		"zeroed, and awarded to since": {edit: 0, later: 5, asked: true, total: -15},
		"zeroed, with more won since":  {edit: 0, later: 25, asked: true, total: 5},
		"agreed beforehand":            {edit: 0, agreed: true, total: -20},
		"lowered, with enough left":    {edit: 20, total: 0},
		"lowered only by a penalty":    {edit: 30, later: -25, total: -15},
	} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				w.osm.SetTotal(scouts, eagles, 10)
				r := w.start()
				award := r.award(leader, eagles, 20).Awards[0]
				w.settlesAt(eagles, 30)
				w.osm.SetTotal(scouts, eagles, tc.edit)
				if tc.later != 0 {
					r.award(leader, eagles, tc.later)
					w.settlesAt(eagles, tc.edit+tc.later)
				}
				receipt, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: award.ID, UserID: leader, BelowZero: tc.agreed})
				require.NoError(t, err)
				if tc.asked {
					w.until("the undo fails", func() bool { return w.count(scoresync.StatusFailed) == 1 })
					require.Equal(t, scoresync.ReasonBelowZero, w.history()[0].Reason)
					require.Equal(t, tc.edit+tc.later, w.osm.Total(scouts, eagles))
					_, err = r.Resolve(t.Context(), receipt.BatchID, scoresync.Resolution{Action: scoresync.ActionRetry, Reason: scoresync.ReasonBelowZero, UserID: leader})
					require.NoError(t, err)
				}
				w.settlesAt(eagles, tc.total)
			})
		})
	}
}

func TestAnUndoAsksIfTheTotalWasZeroedBeforeItsAwardWasCountedByHand(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		w.osm.SetTotal(scouts, eagles, 10)
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { w.osm.SetTotal(scouts, eagles, 0) }})
		r.award(leader, eagles, 20)
		w.until("it is in conflict", func() bool { return w.count(scoresync.StatusConflict) == 1 })
		award := w.history()[0]
		r.award(leader, eagles, 5)
		time.Sleep(time.Minute)
		r.answer(award, scoresync.ActionCounted)

		receipt := r.undo(leader, award)
		require.EqualValues(t, 5, w.osm.Total(scouts, eagles))
		require.Equal(t, scoresync.ReasonBelowZero, receipt.Wait.Reason)
	})
}

func TestOnlyARetryOfTheQuestionAgreesToANegativeTotal(t *testing.T) {
	retryOne := func(r *replica, id string, seen scoresync.Reason) error {
		_, err := r.Resolve(r.w.t.Context(), id, scoresync.Resolution{Action: scoresync.ActionRetry, Reason: seen, UserID: leader})
		return err
	}
	for name, retry := range map[string]func(r *replica, id string) error{
		"one": func(r *replica, id string) error { return retryOne(r, id, "") },
		"all": func(r *replica, _ string) error {
			_, err := r.RetryFailed(r.w.t.Context(), leader, scouts)
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				r := w.start()
				award := r.award(leader, eagles, 20).Awards[0]
				w.settlesAt(eagles, 20)
				failsWith := func(want scoresync.Reason) {
					t.Helper()
					w.until("the undo has an outcome", func() bool { return w.count(scoresync.StatusPending) == 0 })
					history := w.history()
					require.Equal(t, want, history[slices.IndexFunc(history, func(a scoresync.Award) bool { return a.Undoes != "" })].Reason)
				}
				w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
				id := r.undo(leader, award).BatchID
				failsWith(scoresync.ReasonRefused)

				w.osm.SetTotal(scouts, eagles, 0)
				require.NoError(t, retry(r, id))
				failsWith(scoresync.ReasonBelowZero)
				count, err := r.RetryFailed(t.Context(), leader, scouts)
				require.NoError(t, err)
				require.Zero(t, count, "to try everything again does not answer the question")
				require.ErrorIs(t, retryOne(r, id, scoresync.ReasonRefused), scoresync.ErrAlreadyResolved, "nor does an answer to the failure before")
				require.ErrorContains(t, retryOne(r, id, ""), "must be below_zero")
				failsWith(scoresync.ReasonBelowZero)

				w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
				require.NoError(t, retryOne(r, id, scoresync.ReasonBelowZero))
				failsWith(scoresync.ReasonRefused)
				require.NoError(t, retry(r, id))
				w.settlesAt(eagles, -20) // The leader is not asked twice.
			})
		})
	}
}

func TestAnUndoThatWasDiscardedLosesItsAgreementToANegativeTotal(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		award := r.award(leader, eagles, 20).Awards[0]
		w.settlesAt(eagles, 20)
		w.osm.SetTotal(scouts, eagles, 0)
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		agreed := scoresync.UndoRequest{AwardID: award.ID, UserID: leader, BelowZero: true}
		failsAndIsDiscarded := func(req scoresync.UndoRequest, want scoresync.Reason) {
			t.Helper()
			receipt, err := r.Undo(t.Context(), req)
			require.NoError(t, err)
			w.until("the undo has an outcome", func() bool { return w.count(scoresync.StatusPending) == 0 })
			opposite, err := r.Resolve(t.Context(), receipt.BatchID, scoresync.Resolution{Action: scoresync.ActionDiscard, UserID: leader})
			require.NoError(t, err)
			require.Equal(t, want, opposite.Reason)
		}
		failsAndIsDiscarded(agreed, scoresync.ReasonRefused)
		failsAndIsDiscarded(scoresync.UndoRequest{AwardID: award.ID, UserID: leader}, scoresync.ReasonBelowZero)
		_, err := r.Undo(t.Context(), agreed)
		require.NoError(t, err)
		w.settlesAt(eagles, -20)
	})
}
