package scoresync_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

func TestAnUnconfirmedWriteEndsAtTheRightTotal(t *testing.T) {
	for name, c := range map[string]struct {
		fault  osmtest.Fault
		writes int
	}{
		"lost reply":                {osmtest.Fault{Effect: osmtest.LostReply}, 1},
		"502 after the write":       {osmtest.Fault{Effect: osmtest.BadGatewayAfterWrite}, 1},
		"page after the write":      {osmtest.Fault{Effect: osmtest.HTMLPage, Applied: true}, 1},
		"status false yet applied":  {osmtest.Fault{Effect: osmtest.StatusFalse, Applied: true}, 1},
		"lost request":              {osmtest.Fault{Effect: osmtest.LostRequest}, 2},
		"502 in place of the write": {osmtest.Fault{Effect: osmtest.BadGateway}, 2},
		"dead token":                {osmtest.Fault{Effect: osmtest.TokenDead200}, 2},
	} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				w.osm.SetTotal(scouts, eagles, 32)
				r := w.start()
				w.watch(r)
				w.breakWrite(c.fault)
				r.award(leader, eagles, 5)
				w.settlesAt(eagles, 37)
				require.Len(t, w.writes(), c.writes)
			})
		})
	}
}

func TestALateWriteCannotEraseANewerAward(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		// The write must land before it has settled, however busy the machine.
		w.cfg.InteractiveWait, w.cfg.Settle = time.Millisecond, 11*time.Second
		r := w.start()
		w.watch(r)
		w.osm.ResetCalls()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LateWrite})
		r.award(leader, eagles, 5)
		w.until("the write is sent", func() bool { return len(w.writes()) == 1 })

		// It lands just after the next look, which sees the old total and the newer award.
		w.osm.Inject(osmtest.Fault{Endpoint: osmclient.EndpointPatrols, After: func(context.Context, osmtest.Call) { w.osm.LandWrites() }})
		r.award(otherLeader, eagles, 3)
		w.settlesAt(eagles, 8)
		require.Equal(t, []int64{5, 8}, w.totalsSent())
	})
}

func TestALostRequestIsRepeatedOnlyAfterItHasSettled(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostRequest})
		r := w.start()
		receipt := r.award(leader, eagles, 5)
		require.Equal(t, scoresync.ReasonConfirming, receipt.Wait.Reason)
		require.WithinDuration(t, w.writes()[0].At.Add(time.Minute), receipt.Wait.Until, time.Second)

		w.settlesAt(eagles, 5)
		require.Greater(t, w.writes()[1].At.Sub(w.writes()[0].At), time.Minute)
		require.Equal(t, 4, w.osm.Count(osmclient.EndpointPatrols), "before the write, shortly after, once settled, before the next")
	})
}

// conflicted returns two awards whose shared write was lost while someone set the total to 100.
func conflicted(t *testing.T, w *world, r *replica) []scoresync.Award {
	t.Helper()
	w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { w.osm.SetTotal(scouts, eagles, 100) }})
	r.submit(submission(leader, "k", update(eagles, 2), update(eagles, 3)))
	w.until("both are in conflict", func() bool { return w.count(scoresync.StatusConflict) == 2 })
	return w.history()
}

func TestAnEditDuringDoubtIsAConflictThatALeaderSettlesOnce(t *testing.T) {
	for action, c := range map[scoresync.Action]struct {
		opposite scoresync.Action
		total    int64
	}{
		scoresync.ActionCounted: {scoresync.ActionRetry, 101},
		scoresync.ActionRetry:   {scoresync.ActionCounted, 106},
	} {
		t.Run(string(action), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				r := w.start()
				awards := conflicted(t, w, r)
				a := awards[0]
				require.Equal(t, scoresync.ReasonEdited, a.Reason)
				require.Equal(t, []int64{0, 5, 100}, []int64{*a.Before, *a.Target, *a.Seen})
				require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles", Score: 100}, r.shown(eagles))
				backlog, err := r.Backlog(t.Context(), otherLeader, []int64{scouts})
				require.NoError(t, err)
				require.Equal(t, scoresync.Backlog{NeedsAttention: 2}, backlog)
				require.Zero(t, r.award(leader, eagles, 1).Unapplied, "later awards go on")

				_, err = r.Resolve(t.Context(), a.ID, scoresync.Resolution{Action: action, WriteID: "older", UserID: leader})
				require.ErrorIs(t, err, scoresync.ErrAlreadyResolved)
				for _, each := range []scoresync.Award{a, a, awards[1]} {
					got, err := r.Resolve(t.Context(), each.ID, scoresync.Resolution{Action: action, WriteID: a.WriteID, UserID: otherLeader})
					require.NoError(t, err)
					require.Equal(t, int64(otherLeader), got.Resolution.UserID)
				}
				taken, err := r.Resolve(t.Context(), a.ID, scoresync.Resolution{Action: c.opposite, WriteID: a.WriteID, UserID: leader})
				require.ErrorIs(t, err, scoresync.ErrAlreadyResolved)
				require.Equal(t, scoresync.Resolution{
					Action: action, WriteID: a.WriteID, UserID: otherLeader, UserName: w.osm.Profile(otherLeader).Name,
				}, taken.Resolution)
				w.settlesAt(eagles, c.total)
			})
		})
	}
}

func TestBadAnswersAreRefused(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		a := conflicted(t, w, r)[0]
		for _, answer := range []scoresync.Resolution{
			{Action: "shrug", WriteID: a.WriteID, UserID: leader},
			{Action: scoresync.ActionDiscard, WriteID: a.WriteID, UserID: leader},
			{Action: scoresync.ActionRetry, UserID: leader},
		} {
			_, err := r.Resolve(t.Context(), a.ID, answer)
			var invalid *scoresync.InvalidError
			require.ErrorAs(t, err, &invalid)
		}
		_, err := r.Resolve(t.Context(), a.ID, scoresync.Resolution{Action: scoresync.ActionRetry, WriteID: a.WriteID, UserID: 7})
		require.ErrorIs(t, err, patrolcache.ErrNoAccess)
		_, err = r.Resolve(t.Context(), "none", scoresync.Resolution{Action: scoresync.ActionRetry, UserID: leader})
		require.ErrorIs(t, err, scoresync.ErrNotFound)
		require.Equal(t, 2, w.count(scoresync.StatusConflict))
	})
}

func TestAnotherLeadersLoginDecidesAWrite(t *testing.T) {
	eachBackend(t, func(_ *testing.T, w *world) {
		r := w.start()
		r.award(otherLeader, owls, 1)
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { w.osm.Revoke(leader) }})
		r.award(leader, eagles, 5)
		w.settlesAt(eagles, 5)
	})
}

func TestAWriteThatCannotBeDecidedBecomesAConflict(t *testing.T) {
	for reason, c := range map[scoresync.Reason]struct {
		spoil func(w *world)
		after time.Duration
	}{
		scoresync.ReasonPatrolGone: {func(w *world) { w.osm.RemovePatrol(scouts, eagles) }, 0},
		scoresync.ReasonUndecided: {func(w *world) {
			w.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
		}, 24 * time.Hour},
	} {
		t.Run(string(reason), func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { c.spoil(w) }})
				w.start().award(leader, eagles, 5)
				if c.after > 0 {
					time.Sleep(c.after)
					require.Equal(t, 1, w.count(scoresync.StatusPending), "a bound award neither fails nor expires")
				}
				w.until("it is a conflict", func() bool { return w.count(scoresync.StatusConflict) == 1 })
				require.Equal(t, reason, w.history()[0].Reason)
			})
		})
	}
}

// commitHook lets a test interfere with the commits of one replica.
type commitHook struct {
	scoresync.Ledger
	hook func(change scoresync.Change, commit func() error) error
}

func (l commitHook) Commit(ctx context.Context, change scoresync.Change) error {
	return l.hook(change, func() error { return l.Ledger.Commit(ctx, change) })
}

func isIntent(change scoresync.Change) bool { return change.Patrol != nil && change.Patrol.Open != nil }

func TestALedgerFaultAroundAWriteLosesAndDoublesNothing(t *testing.T) {
	for name, c := range map[string]struct{ intent, commits bool }{
		"the intent fails":           {true, false},
		"the intent's reply is lost": {true, true},
		"the close fails":            {false, false},
		"the close's reply is lost":  {false, true},
	} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				var struck atomic.Bool
				w.hookCommits(func(change scoresync.Change, commit func() error) error {
					if change.Patrol == nil || isIntent(change) != c.intent || struck.Swap(true) {
						return commit()
					}
					if c.commits {
						return errors.Join(commit(), errors.New("connection reset"))
					}
					return errors.New("connection refused")
				})
				r := w.start()
				w.watch(r)
				r.award(leader, eagles, 5)
				w.settlesAt(eagles, 5)
				require.True(t, struck.Load())
				require.Len(t, w.writes(), 1)
			})
		})
	}
}

func TestAWorkerPausedPastItsDeadlineSendsNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		var paused atomic.Bool
		w.hookCommits(func(change scoresync.Change, commit func() error) error {
			err := commit()
			if isIntent(change) && !paused.Swap(true) {
				time.Sleep(2 * time.Minute)
			}
			return err
		})
		start := time.Now()
		w.start().award(leader, eagles, 5)
		w.settlesAt(eagles, 5)
		require.Len(t, w.writes(), 1)
		require.Greater(t, w.writes()[0].At.Sub(start), 2*time.Minute, "that is the retry, not the paused write")
	})
}

func TestAnIntentOnAnOldReadIsRefused(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		// A worker that has lost its lease finishes a write while this one's read is on its way back.
		w.osm.Inject(osmtest.Fault{Endpoint: osmclient.EndpointPatrols, After: func(ctx context.Context, _ osmtest.Call) {
			w.osm.SetTotal(scouts, eagles, 10)
			patrol := scoresync.PatrolState{SectionID: scouts, PatrolID: eagles, Version: 1, LastTotal: 10}
			if err := w.Ledger.Commit(ctx, scoresync.Change{Patrol: &patrol}); err != nil {
				t.Error(err)
			}
		}})
		r.award(leader, eagles, 5)
		w.settlesAt(eagles, 15)
	})
}

func TestAnOldReadIsTakenAgainBeforeAWrite(t *testing.T) {
	inMemory(t, func(_ *testing.T, w *world) {
		w.breakWrite(osmtest.Fault{Times: 2, After: func(context.Context, osmtest.Call) {
			time.Sleep(6 * time.Second)
			w.osm.SetTotal(scouts, owls, 50)
		}})
		w.start().submit(submission(leader, "k", update(eagles, 1), update(foxes, 1), update(owls, 1)))
		w.settlesAt(owls, 51)
	})
}

func TestASlowReadDoesNotHideANewerWrite(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		r.shown(eagles)
		// The refresh has the total of before the award, and stores it after the award's own snapshot is gone.
		w.osm.Inject(osmtest.Fault{Endpoint: osmclient.EndpointPatrols, After: func(ctx context.Context, _ osmtest.Call) {
			r.award(leader, eagles, 5)
			if err := r.cache.Drop(ctx, scouts); err != nil {
				t.Error(err)
			}
		}})
		scores, err := r.Scores(t.Context(), patrolcache.Request{UserID: leader, SectionID: scouts, Refresh: true})
		require.NoError(t, err)
		require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles", Score: 5}, scores.Patrols[0])
	})
}

func TestAlreadyCountedGivesNoTotalsThatALaterAwardHasPassed(t *testing.T) {
	for _, later := range []bool{false, true} {
		t.Run(fmt.Sprint("later award ", later), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				r := w.start()
				r.award(leader, eagles, 1)
				time.Sleep(time.Millisecond)
				a := conflicted(t, w, r)[0]
				r.award(leader, owls, 1)
				want := new(int64(6))
				if later {
					r.award(leader, eagles, 1)
					want = nil
				}
				require.Equal(t, want, r.answer(a, scoresync.ActionCounted).After)
			})
		})
	}
}
