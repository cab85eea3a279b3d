package scoresync_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

func TestOneOfThreePatrolsFailsAndFollowsByItself(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		w.watch(r)
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadGateway, PatrolID: foxes})
		r.submit(submission(leader, "k", update(eagles, 1), update(foxes, 2), update(owls, 3)))
		w.settlesAt(foxes, 2)
		require.Equal(t, []int64{1, 2, 3, 2}, w.totalsSent())
	})
}

func TestA429IsRetriedAtRetryAfterAndOtherLeadersGoOn(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.cfg.Worker.MaxAttempts = 1
		r := w.start()
		w.watch(r)
		w.breakWrite(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: 2 * time.Second})
		r.queue(leader, eagles, 5)
		require.Zero(t, r.award(otherLeader, eagles, 1).Unapplied)
		w.settlesAt(eagles, 6)

		var limitedAt time.Time
		for _, call := range w.osm.Calls() {
			if call.Effect == osmtest.RateLimited {
				limitedAt = call.At
			} else if call.UserID == leader && !limitedAt.IsZero() {
				require.GreaterOrEqual(t, call.At.Sub(limitedAt), 2*time.Second)
			}
		}
		require.NotZero(t, limitedAt)
	})
}

func TestALimitedLeaderIsToldUntilWhenAtOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.osm.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: 10 * time.Minute})
		r, start := w.start(), time.Now()
		receipt := r.award(leader, eagles, 5)
		require.Less(t, time.Since(start), time.Second)
		require.Equal(t, scoresync.ReasonRateLimited, receipt.Wait.Reason)
		require.WithinDuration(t, start.Add(10*time.Minute), receipt.Wait.Until, time.Second)

		backlog, err := r.Backlog(t.Context(), leader, nil)
		require.NoError(t, err)
		require.Equal(t, scoresync.Backlog{Owed: 1, Wait: receipt.Wait}, backlog)
		w.settlesAt(eagles, 5)
		require.WithinDuration(t, receipt.Wait.Until, w.writes()[0].At, time.Second)
	})
}

func TestARevokedLeadersAwardsResumeAtSignIn(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.cfg.Worker.MaxAttempts, w.cfg.SweepInterval = 1, 24*time.Hour
		r := w.start()
		w.watch(r)
		w.osm.Revoke(leader)
		require.Equal(t, scoresync.ReasonAuthRevoked, r.award(leader, eagles, 5).Wait.Reason)
		require.Zero(t, r.award(otherLeader, eagles, 1).Unapplied)
		require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles", Score: 1, PendingDelta: 5, HasPending: true}, r.shown(eagles))

		r.signIn(leader)
		w.settlesAt(eagles, 6)
	})
}

func TestASignInJustBeforeTheHoldIsNotMissed(t *testing.T) {
	inMemory(t, func(_ *testing.T, w *world) {
		w.cfg.SweepInterval = 24 * time.Hour
		var r *replica
		w.hookCommits(func(change scoresync.Change, commit func() error) error {
			if len(change.Awards) > 0 && change.Awards[0].Status == scoresync.StatusAuthRevoked {
				r.signIn(leader)
			}
			return commit()
		})
		r = w.start()
		w.osm.Revoke(leader)
		r.award(leader, eagles, 5)
		w.settlesAt(eagles, 5)
	})
}

func TestABlockStopsAllCallsUntilItIsLifted(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.Worker.MaxAttempts = 1
		r := w.start()
		w.watch(r)
		w.breakWrite(osmtest.Fault{Effect: osmtest.BlockHeader200})
		r.submit(submission(leader, "k", update(eagles, 5), update(owls, 1)))
		w.osm.ResetCalls()

		require.Equal(t, scoresync.ReasonServiceBlocked, r.award(otherLeader, foxes, 2).Wait.Reason)
		time.Sleep(10 * time.Minute)
		require.Zero(t, w.osm.Count())

		require.NoError(t, r.guard.Unblock(t.Context()))
		w.settlesAt(eagles, 5)
		require.ElementsMatch(t, []int64{1, 2}, w.totalsSent())
	})
}

func TestPermanentFailuresAreShownAtOnce(t *testing.T) {
	fault := func(effect osmtest.Effect) func(*world) {
		return func(w *world) { w.breakWrite(osmtest.Fault{Effect: effect}) }
	}
	for name, c := range map[string]struct {
		spoil  func(*world)
		reason scoresync.Reason
	}{
		"no right to read":  {func(w *world) { w.osm.SetRight(leader, scouts, osmtest.Listed) }, scoresync.ReasonForbidden},
		"no right to write": {func(w *world) { w.osm.SetRight(leader, scouts, osmtest.ReadOnly) }, scoresync.ReasonForbidden},
		"patrol gone":       {func(w *world) { w.osm.RemovePatrol(scouts, eagles) }, scoresync.ReasonPatrolGone},
		"400":               {fault(osmtest.BadRequest), scoresync.ReasonRefused},
		"410":               {fault(osmtest.Gone), scoresync.ReasonRefused},
		"422":               {fault(osmtest.Unprocessable), scoresync.ReasonRefused},
		"status false":      {fault(osmtest.StatusFalse), scoresync.ReasonRefused},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				c.spoil(w)
				w.start().award(leader, eagles, 5)
				time.Sleep(2 * time.Minute)
				require.Equal(t, scoresync.StatusFailed, w.history()[0].Status)
				require.Equal(t, c.reason, w.history()[0].Reason)
				require.LessOrEqual(t, len(w.writes()), 1)
			})
		})
	}
}

func TestOneLeadersLackOfRightsFailsNoOthersAward(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.Coalesce = scoresync.CoalesceSection
		w.osm.SetRight(leader, scouts, osmtest.ReadOnly)
		r := w.start()
		r.queue(leader, eagles, 5)
		require.Zero(t, r.award(otherLeader, eagles, 1).Unapplied)
		require.Equal(t, int64(1), w.osm.Total(scouts, eagles))
		require.Equal(t, 1, w.count(scoresync.StatusFailed))
	})
}

func TestUnreadablePointsAreNeverOverwritten(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.cfg.InteractiveWait = time.Millisecond
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: eagles, Name: "Eagles", Members: 4, PointsUnreadable: true})
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: owls, Name: "Owls", Members: 0})
		w.start().submit(submission(leader, "k", update(eagles, 5), update(owls, 1)))
		w.until("the leader is told", func() bool { return w.history()[1].Reason == scoresync.ReasonUnreadable })
		require.Equal(t, []int64{1}, w.totalsSent(), "only the patrol that has just emptied")

		w.osm.SetTotal(scouts, eagles, 40)
		w.settlesAt(eagles, 45)
	})
}

func TestRetriesBackOffThenFail(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.osm.Inject(always(osmtest.Unreachable, osmclient.EndpointSetPoints))
		w.start().award(leader, eagles, 5)
		time.Sleep(48 * time.Hour)
		require.Equal(t, scoresync.StatusFailed, w.history()[0].Status)
		require.Equal(t, scoresync.ReasonUnavailable, w.history()[0].Reason)

		calls := w.writes()
		require.Len(t, calls, 10)
		for i, want := 1, 2*time.Second; i < len(calls); i, want = i+1, min(4*want, 8*time.Hour) {
			require.InEpsilon(t, want, calls[i].At.Sub(calls[i-1].At), 0.25)
		}
	})
}

func TestAFailedAwardIsRetriedDiscardedOrRedriven(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		awards := r.submit(submission(leader, "k", update(eagles, 1), update(eagles, 2), update(eagles, 4))).Awards
		w.until("the messages are dead", func() bool { return w.deadMessages() == 3 })
		require.Equal(t, scoresync.Score{PatrolID: eagles, Name: "Eagles"}, r.shown(eagles))

		answer := func(a scoresync.Award, action scoresync.Action) error {
			_, err := r.Resolve(t.Context(), a.ID, scoresync.Resolution{Action: action, UserID: leader})
			return err
		}
		require.NoError(t, answer(awards[0], scoresync.ActionRetry))
		require.NoError(t, answer(awards[0], scoresync.ActionRetry))
		require.ErrorIs(t, answer(awards[0], scoresync.ActionDiscard), scoresync.ErrAlreadyResolved)
		require.NoError(t, answer(awards[1], scoresync.ActionDiscard))
		require.ErrorIs(t, answer(awards[1], scoresync.ActionRetry), scoresync.ErrAlreadyResolved)

		redriven, err := w.Outbox.RedriveAll(t.Context(), scoresync.Topic)
		require.NoError(t, err)
		require.Equal(t, 1, redriven)
		w.until("two are applied", func() bool { return w.count(scoresync.StatusApplied) == 2 })
		require.Equal(t, int64(5), w.osm.Total(scouts, eagles))
	})
}

func TestTheSweepFailsAnAwardWhoseMessageExpired(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, owls, 1)
		w.osm.Revoke(leader)
		r.award(leader, eagles, 5)
		r.stop()
		time.Sleep(8 * 24 * time.Hour)
		require.NoError(t, r.Cleanup(t.Context(), time.Hour))

		w.start()
		w.until("it has failed", func() bool { return w.count(scoresync.StatusFailed) == 1 })
		require.Len(t, w.history(), 1, "the applied award is pruned, and the unsynced one is not")
		require.Equal(t, scoresync.ReasonAbandoned, w.history()[0].Reason)
	})
}

func TestTheSweepWakesAnOpenWriteWithNoMessage(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.InteractiveWait = time.Millisecond
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply})
		r.award(leader, eagles, 5)
		r.stop()

		killer, err := outbox.NewWorker(w.Outbox, outbox.Config{Topic: scoresync.Topic, Handler: outbox.HandlerFunc(
			func(context.Context, []outbox.Delivery) error { return outbox.Permanent(nil) })})
		require.NoError(t, err)
		time.Sleep(time.Minute)
		require.NoError(t, killer.Drain(t.Context()))
		require.Equal(t, 1, w.deadMessages())

		w.start()
		w.settlesAt(eagles, 5)
		require.Len(t, w.writes(), 1)
	})
}

// unclaimable is an outbox whose database is down.
type unclaimable struct{ scoresync.Outbox }

func (unclaimable) Claim(context.Context, outbox.ClaimRequest) (outbox.Claim, error) {
	return outbox.Claim{}, errors.New("connection refused")
}

func TestHealthReportsAWorkerThatCannotClaim(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.Outbox = unclaimable{w.Outbox}
		require.NoError(t, w.newReplica().Health())
		r := w.start()
		time.Sleep(time.Second)
		require.ErrorContains(t, r.Health(), "connection refused")
	})
}
