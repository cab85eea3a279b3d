package scoresync_test

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

func (r *replica) undo(userID int64, a scoresync.Award) scoresync.Receipt {
	receipt, err := r.Undo(r.w.t.Context(), scoresync.UndoRequest{AwardID: a.ID, UserID: userID})
	assert.NoError(r.w.t, err)
	return receipt
}

func (r *replica) answer(a scoresync.Award, action scoresync.Action) scoresync.Award {
	r.w.t.Helper()
	got, err := r.Resolve(r.w.t.Context(), a.ID, scoresync.Resolution{Action: action, WriteID: a.WriteID, UserID: otherLeader})
	require.NoError(r.w.t, err)
	return got
}

func (r *replica) shownTotal(patrolID int64) int64 {
	score := r.shown(patrolID)
	return score.Score + score.PendingDelta
}

func TestManyLeadersOnManyReplicasMakeOneUndo(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.osm.SetTotal(scouts, foxes, 8)
		replicas := []*replica{w.start(), w.start()}
		award := replicas[0].award(leader, foxes, 11).Awards[0]

		receipts := make([]scoresync.Receipt, 6)
		var undoing sync.WaitGroup
		for i := range receipts {
			undoing.Go(func() { receipts[i] = replicas[i%2].undo([]int64{leader, otherLeader}[i/3], award) })
		}
		undoing.Wait()
		w.settlesAt(foxes, 8)
		require.Equal(t, []int64{19, 8}, w.totalsSent())

		firsts := 0
		for _, receipt := range append(receipts, replicas[1].undo(otherLeader, award)) {
			require.Equal(t, w.history()[0].ID, receipt.BatchID)
			if !receipt.Replayed {
				firsts++
			}
		}
		require.Equal(t, 1, firsts)
	})
}

func TestAnUndoIsTiedToItsOwnAward(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		older := r.submit(submission(leader, "k", scoresync.Update{PatrolID: eagles, Points: 5, Note: "Knots"})).Awards[0]
		r.award(leader, eagles, 5)
		receipt, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: older.ID, UserID: otherLeader, Age: time.Hour})
		require.NoError(t, err)
		require.Zero(t, receipt.Unapplied)
		require.Equal(t, int64(otherLeader), w.writes()[2].UserID)

		history := w.history()
		opposite, newer, older := history[0], history[1], history[2]
		require.Equal(t, []scoresync.Award{opposite}, receipt.Awards)
		require.Equal(t, older, *receipt.Undone)
		require.Equal(t, []string{older.ID, opposite.ID, ""}, []string{opposite.Undoes, older.Undo.ID, newer.Undo.ID})
		require.Equal(t, []bool{false, true, false}, []bool{opposite.CanUndo(), newer.CanUndo(), older.CanUndo()})
		require.Equal(t, "Undo of +5 · Knots", opposite.Note)
		require.Equal(t, w.osm.Profile(otherLeader).Name, older.Undo.UserName)
		require.WithinDuration(t, time.Now().Add(-time.Hour), opposite.MadeAt, 10*time.Minute)
	})
}

func TestAnAwardThatIsNotInOSMIsDiscardedByItsUndo(t *testing.T) {
	for name, award := range map[string]func(*world, *replica) scoresync.Receipt{
		"lingering": func(_ *world, r *replica) scoresync.Receipt { return r.queue(leader, eagles, 5) },
		"revoked": func(w *world, r *replica) scoresync.Receipt {
			w.osm.Revoke(leader)
			return r.award(leader, eagles, 5)
		},
		"in an outage": func(w *world, r *replica) scoresync.Receipt {
			defer w.osm.Inject(always(osmtest.BadGateway, ""))()
			return r.award(leader, eagles, 5)
		},
		"failed": func(w *world, r *replica) scoresync.Receipt {
			w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
			defer w.until("its message is dead", func() bool { return w.deadMessages() == 1 })
			return r.award(leader, eagles, 5)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				r.shown(eagles)
				receipt := r.undo(otherLeader, award(w, r).Awards[0])
				require.Zero(t, receipt.Unapplied)
				require.Empty(t, receipt.Awards)
				require.Equal(t, scoresync.ReasonUndone, receipt.Undone.Reason)
				require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles"}, r.shown(eagles))

				r.signIn(leader)
				time.Sleep(time.Hour)
				require.Equal(t, []int{1, 1, 0}, []int{w.count(), w.count(scoresync.StatusDiscarded), w.deadMessages()})
				require.Zero(t, w.osm.Total(scouts, eagles))
			})
		})
	}
}

func TestAnUndoWaitsForAnOpenWrite(t *testing.T) {
	for effect, sent := range map[osmtest.Effect][]int64{"": {5, 0}, osmtest.LostReply: {5, 0}, osmtest.LostRequest: {5}} {
		t.Run(string(effect), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				w.cfg.InteractiveWait = scoresync.NoWait
				r := w.start()
				r.shown(eagles)
				var asked atomic.Bool
				w.breakWrite(osmtest.Fault{Effect: effect, Before: func(context.Context, osmtest.Call) {
					receipt := r.undo(otherLeader, w.history()[0])
					assert.Equal(t, 1, receipt.Unapplied)
					assert.Equal(t, scoresync.ReasonConfirming, receipt.Wait.Reason)
					assert.Equal(t, 1, w.count(), "an older worker would send an opposite award at once")
					assert.Zero(t, r.shownTotal(eagles))
					asked.Store(true)
				}})
				award := r.award(leader, eagles, 5).Awards[0]
				w.until("the worker has carried the undo out", func() bool {
					return asked.Load() && len(w.writes()) == len(sent) && !r.shown(eagles).HasPending
				})
				require.Zero(t, r.undo(leader, award).Unapplied)
				require.Equal(t, sent, w.totalsSent())
				require.Zero(t, w.osm.Total(scouts, eagles))
			})
		})
	}
}

func TestAnUndoDoesNotCostAWriteItsConfirmation(t *testing.T) {
	inMemory(t, func(_ *testing.T, w *world) {
		w.cfg.InteractiveWait = scoresync.NoWait
		r := w.start()
		w.breakWrite(osmtest.Fault{After: func(context.Context, osmtest.Call) {
			r.undo(otherLeader, w.history()[0])
			w.osm.SetTotal(scouts, eagles, 105) // This would be a conflict if the write were still open.
		}})
		r.award(leader, eagles, 5)
		time.Sleep(time.Second)
		w.settlesAt(eagles, 100)
	})
}

func TestAnUndoWaitsForAConflictsAnswer(t *testing.T) {
	for action, total := range map[scoresync.Action]int64{scoresync.ActionCounted: 97, scoresync.ActionRetry: 102} {
		t.Run(string(action), func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				three := conflicted(t, w, r)[0]
				require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonEdited}, r.undo(leader, three).Wait)
				time.Sleep(time.Hour)
				require.Equal(t, []int64{100, 100}, []int64{w.osm.Total(scouts, eagles), r.shownTotal(eagles)})

				require.False(t, r.answer(three, action).Undo.Waiting)
				time.Sleep(time.Second)
				require.Equal(t, total, w.osm.Total(scouts, eagles))
			})
		})
	}
}

func TestTheSweepCarriesOutAnUndoThatAnOlderWorkerLeft(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.osm.SetTotal(scouts, eagles, 1)
		a := accept(t, w.Ledger, "a", 1)[0]
		require.False(t, a.CanUndo(), "it was not accepted by this release")
		a.WriteID, a.Revision = "w", 1
		require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{Awards: []scoresync.Award{a}}))
		w.cfg.InteractiveWait = scoresync.NoWait
		r := w.newReplica()
		require.Equal(t, 1, r.undo(leader, a).Unapplied)

		// The older worker's copy of the award has no undo.
		a.Status, a.WriteID, a.Revision = scoresync.StatusApplied, "", 2
		require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{Awards: []scoresync.Award{a}}))
		require.Zero(t, r.shownTotal(eagles))
		pruned, err := w.Ledger.Prune(t.Context(), noon.Add(time.Hour))
		require.NoError(t, err)
		require.Zero(t, pruned)

		w.start()
		w.until("it is undone", func() bool { return w.count(scoresync.StatusApplied) == 2 })
		require.Zero(t, w.osm.Total(scouts, eagles))
	})
}

func TestAnUndoWhoseCommitsLoseTheirRepliesCountsOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.hookCommits(func(change scoresync.Change, commit func() error) error {
			if err := commit(); err != nil || len(change.Undos) == 0 {
				return err
			}
			return errors.New("connection reset")
		})
		r := w.start()
		req := scoresync.UndoRequest{AwardID: r.award(leader, eagles, 5).Awards[0].ID, UserID: leader}
		w.until("the undo has a receipt", func() bool {
			_, err := r.Undo(t.Context(), req)
			return err == nil
		})
		w.settlesAt(eagles, 0)
		require.Equal(t, 2, w.osm.Count(osmclient.EndpointSetPoints))
	})
}

func TestAnAwardWhoseOppositeIsDiscardedCanBeUndoneAgain(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		award := r.award(leader, eagles, 5).Awards[0]
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		opposite := r.undo(leader, award).Awards[0]
		w.until("its message is dead", func() bool { return w.deadMessages() == 1 })
		require.False(t, w.history()[1].CanUndo(), "the failed opposite is what needs an answer")

		r.answer(w.history()[0], scoresync.ActionDiscard)
		require.Zero(t, w.history()[1].Undo, "OSM still has the award")
		require.True(t, w.history()[1].CanUndo())

		require.False(t, r.undo(otherLeader, award).Replayed)
		require.True(t, r.undo(leader, award).Replayed)
		w.settlesAt(eagles, 0)
		require.Equal(t, []int64{5, 0, 0}, w.totalsSent())
		require.Equal(t, int64(otherLeader), w.writes()[2].UserID)
		undo := w.history()[1].Undo
		require.Equal(t, []string{opposite.ID, w.osm.Profile(otherLeader).Name}, []string{undo.ID, undo.UserName})
	})
}

func TestAnUndoThatWasRenewedBeforeARestoreIsAConflict(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		award := r.award(leader, eagles, 5).Awards[0]
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		r.answer(r.undo(leader, award).Awards[0], scoresync.ActionDiscard)
		_, err := r.Quarantine(t.Context())
		require.NoError(t, err)

		receipt, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: award.ID, UserID: leader, FirstAttemptAge: time.Hour})
		require.NoError(t, err)
		require.Equal(t, scoresync.ReasonRestored, receipt.Wait.Reason)
		require.Equal(t, int64(5), w.osm.Total(scouts, eagles))
	})
}

func TestBadUndosAreRefused(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		award := r.award(leader, eagles, 5).Awards[0]
		opposite := r.undo(leader, r.award(leader, owls, 1).Awards[0]).Awards[0]
		for req, want := range map[scoresync.UndoRequest]error{
			{AwardID: "none", UserID: leader}:      scoresync.ErrNotFound,
			{AwardID: "\x00", UserID: leader}:      scoresync.ErrNotFound,
			{UserID: leader}:                       scoresync.ErrNotFound,
			{AwardID: award.ID, UserID: 7}:         patrolcache.ErrNoAccess,
			{AwardID: opposite.ID, UserID: leader}: scoresync.ErrNotUndoable,
		} {
			_, err := r.Undo(t.Context(), req)
			require.ErrorIs(t, err, want)
		}
		_, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: award.ID, UserID: leader, Age: -1})
		require.EqualError(t, err, "age cannot be negative")
		require.True(t, w.history()[2].CanUndo())
	})
}
