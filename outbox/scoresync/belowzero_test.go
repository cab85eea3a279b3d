package scoresync_test

import (
	"context"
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
					_, err = r.Resolve(t.Context(), receipt.BatchID, scoresync.Resolution{Action: scoresync.ActionRetry, UserID: leader})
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
