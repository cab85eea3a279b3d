package scoresync_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

const day = 24 * time.Hour

// idleCheaply makes days of virtual time quick, by polling and sweeping seldom.
func (w *world) idleCheaply() { w.cfg.Worker.PollInterval, w.cfg.SweepInterval = time.Hour, time.Hour }

func TestFridaysPointsFlowSoonAfterTheLineIsBackOnSunday(t *testing.T) {
	for _, effect := range []osmtest.Effect{osmtest.Unreachable, osmtest.BadGateway, osmtest.HTMLPage, osmtest.Redirect} {
		t.Run(string(effect), func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				w.idleCheaply()
				w.cfg.Worker.MaxAttempts = 1
				r := w.start()
				r.shown(eagles)
				mend := w.osm.Inject(always(effect, ""))
				tap(r, time.Minute)
				w.osm.ResetCalls()
				time.Sleep(2 * day)
				require.Equal(t, int64(5), r.shownTotal(eagles))
				require.Equal(t, scoresync.ReasonUnavailable, w.history()[0].Reason)
				require.WithinDuration(t, time.Now(), w.history()[0].NextTry, 5*time.Minute)
				require.InDelta(t, 2*24*12, w.osm.Count(), 20, "one call in five minutes, however many awards wait")

				mend()
				time.Sleep(5*time.Minute + time.Second)
				require.Equal(t, 30, w.count(scoresync.StatusApplied))
				require.Equal(t, int64(5), w.osm.Total(scouts, eagles))
			})
		})
	}
}

func TestTheWaitsOfAnOutageGrowToFiveMinutesOrTheCap(t *testing.T) {
	for limit, longest := range map[time.Duration]time.Duration{8 * time.Hour: 5 * time.Minute, time.Minute: time.Minute} {
		inMemory(t, func(t *testing.T, w *world) {
			w.cfg.Worker.Backoff = outbox.Exponential{Initial: 2 * time.Second, Factor: 4, Cap: limit}.Delay
			w.osm.Inject(always(osmtest.BadGateway, ""))
			w.start().award(leader, eagles, 5)
			time.Sleep(40 * time.Minute)
			calls := w.osm.Calls()
			require.Greater(t, len(calls), 10)
			for i, want := 1, 2*time.Second; i < len(calls); i, want = i+1, min(4*want, longest) {
				require.InEpsilon(t, want, calls[i].At.Sub(calls[i-1].At), 0.21)
			}
		})
	}
}

func TestAnOutageSpendsNoAttempt(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.cfg.Worker.MaxAttempts, w.cfg.InteractiveWait = 1, scoresync.NoWait
		w.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Endpoint: osmclient.EndpointPatrols, Times: 3})
		w.start().award(leader, eagles, 5)
		w.settlesAt(eagles, 5)
		require.Zero(t, w.history()[0].OutageSince)
	})
}

func TestAScreensReadEndsTheWaitOfAnOutage(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		mend := w.osm.Inject(always(osmtest.BadGateway, ""))
		r := w.start()
		r.award(leader, eagles, 5)
		time.Sleep(4 * time.Minute)
		mend()
		r.look()
		time.Sleep(time.Second)
		require.Equal(t, int64(5), w.osm.Total(scouts, eagles))
	})
}

func TestAwardsFailAfterFourteenDaysOfOutageAndCanAllBeTriedAgain(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.idleCheaply()
		r := w.start()
		// Days of waiting for something else are not part of the fourteen.
		w.osm.Revoke(leader)
		r.submit(submission(leader, "k", update(eagles, 5), update(owls, 1)))
		time.Sleep(3 * day)
		mend := w.osm.Inject(always(osmtest.Unreachable, ""))
		r.signIn(leader)

		time.Sleep(14*day - time.Minute)
		require.Equal(t, 2, w.count(scoresync.StatusPending))
		time.Sleep(7 * time.Minute)
		require.Equal(t, []int{2, 2}, []int{w.count(scoresync.StatusFailed), w.deadMessages()})
		require.Equal(t, scoresync.ReasonUnavailable, w.history()[0].Reason)

		n, err := r.RetryFailed(t.Context(), leader, scouts)
		require.NoError(t, err)
		time.Sleep(time.Hour)
		require.Equal(t, []int{2, 2}, []int{n, w.count(scoresync.StatusPending)}, "the fourteen days start again")
		mend()
		w.settlesAt(eagles, 5)
	})
}

func TestRetryFailedTakesOnlyTheSectionsFailedAwards(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest, Times: 3})
		r.submit(submission(leader, "k", update(eagles, 5), update(owls, 1)))
		r.submit(scoresync.Submission{UserID: leader, SectionID: osmtest.Cubs, Key: "cubs", Updates: []scoresync.Update{update(osmtest.BlueSix, 1)}})
		w.until("the messages are dead", func() bool { return w.deadMessages() == 3 })

		_, err := r.RetryFailed(t.Context(), otherLeader, osmtest.Cubs)
		require.ErrorIs(t, err, patrolcache.ErrNoAccess)
		for _, want := range []int{2, 0} {
			n, err := r.RetryFailed(t.Context(), otherLeader, scouts)
			require.NoError(t, err)
			require.Equal(t, want, n)
		}
		w.until("both are applied", func() bool { return w.count(scoresync.StatusApplied) == 2 })
		require.Equal(t, []int{1, 1}, []int{w.count(scoresync.StatusFailed), w.deadMessages()})
		require.Equal(t, int64(otherLeader), w.history()[0].Resolution.UserID)
	})
}

func TestARefreshSaysWhyItReadNothing(t *testing.T) {
	fault := func(effect osmtest.Effect) func(*world) {
		return func(w *world) { w.osm.Inject(always(effect, "")) }
	}
	for reason, spoil := range map[scoresync.Reason]func(*world){
		"":                             func(*world) {},
		scoresync.ReasonUnavailable:    fault(osmtest.BadGateway),
		scoresync.ReasonRateLimited:    fault(osmtest.RateLimited),
		scoresync.ReasonServiceBlocked: fault(osmtest.BlockHeader),
		scoresync.ReasonAuthRevoked:    func(w *world) { w.osm.Revoke(leader) },
	} {
		inMemory(t, func(t *testing.T, w *world) {
			r := w.newReplica()
			refresh := func() scoresync.Reason {
				scores, err := r.Scores(t.Context(), patrolcache.Request{UserID: leader, SectionID: scouts, Refresh: true})
				require.NoError(t, err)
				return scores.NotRefreshed
			}
			require.Empty(t, refresh())
			require.Equal(t, scoresync.ReasonTooSoon, refresh())
			time.Sleep(11 * time.Second)
			spoil(w)
			require.Equal(t, reason, refresh())
		})
	}
}
