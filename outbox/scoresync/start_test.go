package scoresync_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// owedAcrossAStart leaves the Eagles at 18 with an award of 20 owed, and no replica running.
func owedAcrossAStart(w *world) scoresync.Award {
	w.osm.SetTotal(scouts, eagles, 18)
	r := w.newReplica()
	r.shown(eagles)
	return r.queue(leader, eagles, 20).Awards[0]
}

// sentInTheLostHistory does to OSM what a server did after the backup was taken.
func sentInTheLostHistory(w *world, total int64) { w.osm.SetTotal(scouts, eagles, total) }

func resend(r *replica, key string, patrolID, points int64) scoresync.Receipt {
	sub := submission(leader, key, update(patrolID, points))
	sub.FirstAttemptAge = time.Hour
	return r.submit(sub)
}

func TestALedgerThatIsPutBackDoublesNoAward(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		owedAcrossAStart(w)
		sentInTheLostHistory(w, 38)

		r := w.start()
		require.Zero(t, r.award(leader, eagles, 1).Unapplied, "a new award is not in question")
		asked := w.conflict()
		require.Equal(t, scoresync.ReasonRestored, asked.Reason)
		require.Equal(t, []int64{20, 18, 38}, []int64{asked.Points, *asked.Before, *asked.Seen})
		require.Equal(t, int64(39), r.shownTotal(eagles))

		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonRestored}, resend(r, "lost", eagles, 5).Wait)
		require.Zero(t, resend(r, "on a patrol that has not moved", owls, 5).Unapplied)
		r.answer(asked, scoresync.ActionCounted)
		r.answer(w.conflict(), scoresync.ActionRetry)
		w.settlesAt(eagles, 44)
	})
}

func TestAPlainRestartAsksNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		owedAcrossAStart(w)
		require.Zero(t, resend(w.start(), "k", eagles, 5).Unapplied)
		w.settlesAt(eagles, 43)
	})
}

func TestAnEditWhileTheServerWasOffQuestionsNoNewAward(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		r.stop()
		w.osm.SetTotal(scouts, eagles, 50)
		require.Zero(t, w.start().award(leader, eagles, 1).Unapplied)
		w.settlesAt(eagles, 51)
		edits, err := w.Ledger.Count(t.Context(), scoresync.Filter{SeenInOSM: true})
		require.NoError(t, err)
		require.Equal(t, 1, edits)
	})
}

func TestAPatrolIsTrustedOnceALostWriteCanNoLongerLand(t *testing.T) {
	for after, want := range map[time.Duration]int{30 * time.Second: 1, 2 * time.Minute: 0} {
		inMemory(t, func(t *testing.T, w *world) {
			w.newReplica().shown(eagles)
			r := w.start()
			time.Sleep(after)
			r.look()
			sentInTheLostHistory(w, 5)
			require.Equal(t, want, resend(r, "k", eagles, 5).Unapplied, "after %s", after)
		})
	}
}

func TestAnUndoBeforeOSMIsReadIsAskedAboutToo(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		award := owedAcrossAStart(w)
		sentInTheLostHistory(w, 38)
		require.Equal(t, scoresync.StatusDiscarded, w.newReplica().undo(leader, award).Undone.Status)

		r := w.start()
		r.look()
		r.answer(w.conflict(), scoresync.ActionCounted)
		require.Equal(t, award.ID, w.conflict().Undoes, "the lost history may have had an undo as well")
		r.answer(w.conflict(), scoresync.ActionRetry)
		w.settlesAt(eagles, 18)
	})
}

func TestAnUndoThatTheLedgerHasLostIsNotMadeTwice(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		award := r.award(leader, eagles, 5).Awards[0]
		r.stop()
		sentInTheLostHistory(w, 0)
		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonRestored}, w.start().undo(leader, award).Wait)
		require.Zero(t, w.osm.Total(scouts, eagles))
	})
}

func TestAResetThatTheLedgerHasLostIsNotMadeTwice(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 50)
		r.stop()
		sentInTheLostHistory(w, 3)
		req := scoresync.StandingsRequest{UserID: leader, SectionID: scouts, Key: "k", Name: "Autumn", Reset: true, FirstAttemptAge: time.Hour}
		_, _, err := w.start().SaveStandings(t.Context(), req)
		require.ErrorContains(t, err, "the reset may have been made")
		require.Equal(t, int64(3), w.osm.Total(scouts, eagles))
	})
}

func TestAMachineWithAWrongClockDoublesNoAward(t *testing.T) {
	var wrongBy atomic.Int64
	now := func() time.Time { return time.Now().Add(time.Duration(wrongBy.Load())) }
	t.Run("that starts with its clock behind", func(t *testing.T) {
		inMemory(t, func(t *testing.T, w *world) {
			owedAcrossAStart(w)
			sentInTheLostHistory(w, 38)
			wrongBy.Store(int64(-2 * time.Hour))
			w.cfg.Now = now
			w.start().award(leader, eagles, 1)
			time.Sleep(time.Minute)
			require.Equal(t, int64(39), w.osm.Total(scouts, eagles))
		})
	})
	t.Run("that is resumed from an image with its memory", func(t *testing.T) {
		inMemory(t, func(t *testing.T, w *world) {
			wrongBy.Store(0)
			w.cfg.Now = now
			r := w.start()
			time.Sleep(2 * time.Minute)
			r.look()
			r.queue(leader, eagles, 20)
			sentInTheLostHistory(w, 20)
			wrongBy.Store(int64(10 * time.Minute))
			time.Sleep(time.Minute)
			require.Equal(t, scoresync.ReasonRestored, w.conflict().Reason)
			require.Equal(t, int64(20), w.osm.Total(scouts, eagles))
		})
	})
}

// slowAccept calls a function ahead of each Accept.
type slowAccept struct {
	scoresync.Ledger
	before func()
}

func (l slowAccept) Accept(ctx context.Context, b scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	l.before()
	return l.Ledger.Accept(ctx, b, awards, messages)
}

func TestAResendThatIsStoredJustAfterTheGapWasFoundIsAskedAbout(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.newReplica().shown(eagles)
		sentInTheLostHistory(w, 5)
		var r *replica
		w.cfg.Ledger = slowAccept{w.Ledger, sync.OnceFunc(func() { r.look() })}
		r = w.start()
		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonRestored}, resend(r, "k", eagles, 5).Wait)
		require.Empty(t, w.writes())
	})
}

// slowSection calls a function ahead of each Section.
type slowSection struct {
	scoresync.Ledger
	before func()
}

func (l slowSection) Section(ctx context.Context, sectionID int64) (scoresync.SectionState, error) {
	l.before()
	return l.Ledger.Section(ctx, sectionID)
}

func TestAFirstAttemptThatStalledAcrossAStartIsAskedAbout(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.newReplica().shown(eagles)
		w.cfg.Ledger = slowSection{w.Ledger, sync.OnceFunc(func() {
			time.Sleep(20 * time.Second)
			sentInTheLostHistory(w, 5)
		})}
		r := w.newReplica()
		r.queue(leader, eagles, 5)
		w.background(func(ctx context.Context) { _ = r.Run(ctx) })
		time.Sleep(time.Minute)
		require.Equal(t, int64(5), w.osm.Total(scouts, eagles))
		require.Equal(t, scoresync.ReasonRestored, w.conflict().Reason)
	})
}

// losesUndos goes back in time just after it has stored an undo.
type losesUndos struct{ scoresync.Ledger }

func (l losesUndos) Commit(ctx context.Context, change scoresync.Change) error {
	if len(change.Undos) > 0 {
		return nil
	}
	return l.Ledger.Commit(ctx, change)
}

func TestAnUndoThatIsLostWhileItsCallerWaitsGetsNoReceipt(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.Ledger = losesUndos{w.Ledger}
		r := w.start()
		award := r.award(leader, eagles, 5).Awards[0]
		_, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: award.ID, UserID: leader})
		require.ErrorContains(t, err, "lost the undo")
	})
}

func TestAWriteThatARestartInterruptedAsksNothing(t *testing.T) {
	inMemory(t, func(_ *testing.T, w *world) {
		w.cfg.InteractiveWait = scoresync.NoWait
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply})
		r := w.start()
		r.award(leader, eagles, 5)
		time.Sleep(time.Millisecond)
		r.queue(leader, eagles, 2)
		r.stop()
		w.start()
		w.settlesAt(eagles, 7)
	})
}
