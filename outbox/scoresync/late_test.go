package scoresync_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// holdWrite gives the Eagles 100, and awards +5 in a write that OSM holds until LandWrites.
func holdWrite(w *world, r *replica) scoresync.Award {
	w.osm.SetTotal(scouts, eagles, 100)
	w.breakWrite(osmtest.Fault{Effect: osmtest.LateWrite})
	return r.award(leader, eagles, 5).Awards[0]
}

// overtake holds the write of +5, lets its retry through, and awards +7 on top.
func overtake(w *world, r *replica) {
	holdWrite(w, r)
	w.settlesAt(eagles, 105)
	r.award(leader, eagles, 7)
	w.settlesAt(eagles, 112)
}

// untilWatched waits until the Eagles' open write has been given up for lost.
func (w *world) untilWatched() {
	w.t.Helper()
	w.until("the write is closed", func() bool { return w.watchlist() != nil })
}

func (w *world) watchlist() *scoresync.Watchlist {
	state, err := w.Ledger.Section(w.t.Context(), scouts)
	require.NoError(w.t, err)
	return state.Patrols[eagles].Watchlist
}

// look reads OSM as a screen does once its snapshot has expired, and returns the Eagles' score.
func (r *replica) look() scoresync.Score {
	require.NoError(r.w.t, r.cache.Drop(r.w.t.Context(), scouts))
	return r.shown(eagles)
}

// conflict returns the one conflict.
func (w *world) conflict() scoresync.Award {
	w.t.Helper()
	conflicts, err := w.Ledger.Awards(w.t.Context(), scoresync.Filter{Statuses: []scoresync.Status{scoresync.StatusConflict}})
	require.NoError(w.t, err)
	require.Len(w.t, conflicts, 1)
	return conflicts[0]
}

// question returns the one conflict, which must be a correction.
func (w *world) question() scoresync.Award {
	w.t.Helper()
	conflict := w.conflict()
	require.True(w.t, conflict.Correction)
	return conflict
}

func TestLeadersAreAskedWhenOSMGoesBack(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		overtake(w, r)
		w.osm.LandWrites()
		for range 2 {
			require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles", Score: 105}, r.look())
		}
		question := w.question()
		require.Equal(t, "OSM went back from 112 to 105. Put 7 back?", question.Message())
		require.Equal(t, []int64{112, 112, 105}, []int64{*question.Before, *question.Target, *question.Seen})
		backlog, err := r.Backlog(t.Context(), leader, []int64{scouts})
		require.NoError(t, err)
		require.Equal(t, scoresync.Backlog{NeedsAttention: 1}, backlog)
		_, err = r.Undo(t.Context(), scoresync.UndoRequest{AwardID: question.ID, UserID: leader})
		require.ErrorIs(t, err, scoresync.ErrNotUndoable)

		r.award(leader, eagles, 1)
		require.Equal(t, int64(106), w.osm.Total(scouts, eagles), "later awards go on, and nothing is put back unasked")
		r.answer(question, scoresync.ActionRetry)
		require.Equal(t, w.osm.Profile(otherLeader).Name, r.answer(question, scoresync.ActionRetry).UserName)
		w.settlesAt(eagles, 113)
	})
}

func TestALeaderCanLeaveATotalThatWentBack(t *testing.T) {
	for _, action := range []scoresync.Action{scoresync.ActionCounted, scoresync.ActionDiscard} {
		inMemory(t, func(t *testing.T, w *world) {
			r := w.start()
			overtake(w, r)
			w.osm.LandWrites()
			r.award(leader, owls, 1) // The worker's read notices it too, whichever patrol it is for.
			question := w.question()
			r.answer(question, action)
			require.Equal(t, scoresync.StatusDiscarded, r.answer(question, action).Status)
			time.Sleep(time.Hour)
			require.Equal(t, int64(105), r.look().Score)
			require.Zero(t, w.count(scoresync.StatusConflict))
		})
	}
}

func TestAWriteThatLandsBeforeItsRetryIsNotAddedAgain(t *testing.T) {
	for name, notice := range map[string]func(*testing.T, *replica){
		"seen by the worker": func(*testing.T, *replica) {},
		"seen by a screen": func(t *testing.T, r *replica) {
			require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles", Score: 105}, r.look())
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				holdWrite(w, r)
				w.untilWatched()
				w.osm.LandWrites()
				notice(t, r)
				time.Sleep(time.Minute)
				w.settlesAt(eagles, 105)
				require.Len(t, w.writes(), 1)
				require.Equal(t, []int64{100, 105}, []int64{*w.history()[0].Before, *w.history()[0].After})
			})
		})
	}
}

func TestTheQuestionMakesUpForAllThatALateWriteDid(t *testing.T) {
	for name, c := range map[string]struct {
		meanwhile func(*world, *replica, scoresync.Award)
		question  string
		total     int64
	}{
		"its award failed and another went ahead": {func(w *world, r *replica, _ scoresync.Award) {
			w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
			w.until("it has failed", func() bool { return w.count(scoresync.StatusFailed) == 1 })
			r.award(leader, eagles, 7)
		}, "OSM went back from 107 to 105. Put 7 back?", 112},
		"its award was undone": {func(_ *world, r *replica, a scoresync.Award) {
			r.undo(leader, a)
		}, "OSM went from 100 to 105. Take 5 off?", 100},
		"the total was edited": {func(w *world, r *replica, _ scoresync.Award) {
			w.settlesAt(eagles, 105)
			w.osm.SetTotal(scouts, eagles, 200)
			r.look()
		}, "OSM went back from 200 to 105. Put 95 back?", 200},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				award := holdWrite(w, r)
				w.untilWatched()
				c.meanwhile(w, r, award)
				w.osm.LandWrites()
				r.look()
				require.Equal(t, c.question, w.question().Message())
				r.answer(w.question(), scoresync.ActionRetry)
				time.Sleep(time.Minute)
				require.Equal(t, c.total, w.osm.Total(scouts, eagles))
				require.Zero(t, w.count(scoresync.StatusPending, scoresync.StatusFailed, scoresync.StatusConflict))
				require.Zero(t, w.deadMessages(), "the operator is still asked about an award that is applied")
			})
		})
	}
}

func TestALateWriteSettlesItsOwnConflict(t *testing.T) {
	for _, answeredFirst := range []bool{false, true} {
		inMemory(t, func(t *testing.T, w *world) {
			r := w.start()
			holdWrite(w, r)
			w.osm.SetTotal(scouts, eagles, 150)
			w.until("it is a conflict", func() bool { return w.count(scoresync.StatusConflict) == 1 })
			w.osm.LandWrites()
			if answeredFirst {
				r.answer(w.history()[0], scoresync.ActionCounted)
			}
			r.look()
			require.Equal(t, "OSM went back from 150 to 105. Put 50 back?", w.question().Message())
		})
	}
}

func TestAnAwardThatWasCountedByHandIsNotPutBackTwice(t *testing.T) {
	for question, meanwhile := range map[string]func(*replica){
		"OSM went back from 150 to 105. Put 45 back?": func(r *replica) { r.look() },
		"OSM went back from 157 to 105. Put 52 back?": func(r *replica) { r.award(leader, eagles, 7) },
	} {
		inMemory(t, func(t *testing.T, w *world) {
			r := w.start()
			holdWrite(w, r)
			w.osm.SetTotal(scouts, eagles, 150) // A leader types in the 5 and 45 more.
			w.until("it is a conflict", func() bool { return w.count(scoresync.StatusConflict) == 1 })
			r.answer(w.history()[0], scoresync.ActionCounted)
			time.Sleep(time.Minute)
			meanwhile(r)
			w.osm.LandWrites()
			r.look()
			require.Equal(t, question, w.question().Message())
		})
	}
}

func TestAwardsThatReturnToAWatchedTotalAskNothing(t *testing.T) {
	for _, effect := range []osmtest.Effect{"", osmtest.LostReply, osmtest.LostRequest} {
		inMemory(t, func(_ *testing.T, w *world) {
			r := w.start()
			overtake(w, r)
			w.breakWrite(osmtest.Fault{Effect: effect})
			r.undo(leader, w.history()[0])
			r.look()
			w.settlesAt(eagles, 105)
			w.osm.LandWrites()
			r.look()
			r.award(leader, eagles, 1)
			w.settlesAt(eagles, 106)
		})
	}
}

func TestAWriteThatLandsDuringAnothersDoubtMakesNoConflict(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		holdWrite(w, r)
		w.untilWatched()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostRequest, After: func(context.Context, osmtest.Call) { w.osm.LandWrites() }})
		r.award(leader, eagles, 7)
		w.settlesAt(eagles, 112)
		require.Equal(t, []int64{105, 112, 112}, w.totalsSent())
		require.Equal(t, 2, w.count())
	})
}

func TestAWriteThatLandsInTheMiddleOfARunIsNoticed(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		overtake(w, r)
		// Two slow writes make the run read again before the third.
		w.breakWrite(osmtest.Fault{Times: 2, After: func(context.Context, osmtest.Call) {
			time.Sleep(6 * time.Second)
			w.osm.LandWrites()
		}})
		r.submit(submission(leader, "k", update(owls, 1), update(foxes, 1), update(eagles, 1)))
		time.Sleep(time.Minute)
		require.Equal(t, int64(7), w.question().Points)
		require.Equal(t, int64(106), w.osm.Total(scouts, eagles))
	})
}

func TestALateWriteIsNotShownTwiceWhileTheLedgerCannotRecordIt(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		holdWrite(w, r)
		w.untilWatched()
		r.stop()
		w.osm.LandWrites()
		w.hookCommits(func(scoresync.Change, func() error) error { return errors.New("the disk is full") })
		require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles", Score: 100, PendingDelta: 5, HasPending: true}, w.newReplica().look())
	})
}

func TestAWriteIsWatchedUntilASuccessfulReadADayLater(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		overtake(w, r)
		time.Sleep(23 * time.Hour)
		r.look()
		require.NotNil(t, w.watchlist())

		time.Sleep(72 * time.Hour)
		mend := w.osm.Inject(always(osmtest.BadGateway, osmclient.EndpointPatrols))
		_, err := r.Scores(t.Context(), patrolcache.Request{UserID: leader, SectionID: scouts})
		require.NoError(t, err)
		require.NotNil(t, w.watchlist())

		mend()
		w.osm.LandWrites()
		r.look()
		require.Equal(t, int64(7), w.question().Points)
		require.Nil(t, w.watchlist())
	})
}

func TestARetryThatMayNotHaveLandedIsWatchedToo(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		holdWrite(w, r)
		w.untilWatched()
		r.stop()
		time.Sleep(23 * time.Hour)
		// The first write lands while the retry is held, which looks as if the retry had.
		w.breakWrite(osmtest.Fault{Effect: osmtest.LateWrite, Before: func(context.Context, osmtest.Call) { w.osm.LandWrites() }})
		r = w.start()
		w.settlesAt(eagles, 105)
		time.Sleep(2 * time.Hour)
		r.award(leader, eagles, 7)
		require.Equal(t, 1, w.osm.LandWrites())
		r.look()
		require.Equal(t, int64(7), w.question().Points)
	})
}

func TestAnEditBackToAConfirmedTotalIsOrdinary(t *testing.T) {
	for _, effect := range []osmtest.Effect{"", osmtest.LostReply, osmtest.Unreachable} {
		inMemory(t, func(_ *testing.T, w *world) {
			r := w.start()
			w.breakWrite(osmtest.Fault{Effect: effect})
			r.award(leader, eagles, 5)
			r.award(leader, eagles, 7)
			w.osm.SetTotal(scouts, eagles, 5)
			r.award(leader, eagles, 1)
			w.settlesAt(eagles, 6)
		})
	}
}
