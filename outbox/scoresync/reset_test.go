package scoresync_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// A leader who sees that a reset has not arrived may well zero the total on OSM's own site.
func TestATotalZeroedByHandIsNotResetAgain(t *testing.T) {
	zeroed := []string{"Eagles +5", "Eagles -5"}
	for name, c := range map[string]struct {
		fault osmtest.Effect
		// meanwhile happens while the reset of the Eagles' 5 is held up by the fault.
		meanwhile func(*world, *replica)
		want      int64
		trail     []string
	}{
		"and the worker sees it": {osmtest.RateLimited, func(w *world, _ *replica) { w.osm.SetTotal(scouts, eagles, 0) }, 0, zeroed},
		"after the reset has failed": {osmtest.BadRequest, func(w *world, r *replica) {
			w.osm.SetTotal(scouts, eagles, 0)
			r.look()
		}, 0, zeroed},
		"with a later award behind it": {osmtest.RateLimited, func(w *world, r *replica) {
			r.queue(leader, eagles, 2)
			w.osm.SetTotal(scouts, eagles, 0)
		}, 2, append(zeroed, "Eagles +2")},
		"with a later award ahead of it": {osmtest.RateLimited, func(w *world, r *replica) {
			r.award(otherLeader, eagles, 2)
			w.osm.SetTotal(scouts, eagles, 0)
		}, 0, append(zeroed, "Eagles +2", "Eagles seen 2 to 0")},
		"but any other edit is built on": {osmtest.RateLimited, func(w *world, _ *replica) { w.osm.SetTotal(scouts, eagles, 8) }, 3, append(zeroed, "Eagles seen 5 to 8")},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				r.award(leader, eagles, 5)
				w.breakWrite(osmtest.Fault{Effect: c.fault})
				_, receipt, err := r.trySave(leader, "k", true)
				require.NoError(t, err)
				require.Equal(t, 1, receipt.Unapplied)
				c.meanwhile(w, r)
				w.settlesAt(eagles, c.want)
				require.Equal(t, c.trail, r.trail(allTime))
				require.Zero(t, w.deadMessages())
			})
		})
	}
}

func TestATotalZeroedInTheMiddleOfARunIsNotResetAgain(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.submit(submission(leader, "k", update(eagles, 5), update(foxes, 6), update(owls, 7)))
		// Two slow writes make the run read OSM again before its third.
		w.breakWrite(osmtest.Fault{Times: 2, After: func(context.Context, osmtest.Call) {
			time.Sleep(6 * time.Second)
			w.osm.SetTotal(scouts, owls, 0)
		}})
		_, _, err := r.trySave(leader, "k", true)
		require.NoError(t, err)
		w.settlesAt(owls, 0)
		require.Equal(t, []int64{5, 6, 7, 0, 0}, w.totalsSent())
	})
}

func TestAResetThatAnotherHasOvertakenSparesTheNewTerm(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		_, _, err := w.beforeCommit(isReset, func() {
			time.Sleep(time.Millisecond)
			r.save(otherLeader, "theirs", true)
			r.award(otherLeader, eagles, 2)
		}).trySave(leader, "k", true)
		require.ErrorIs(t, err, scoresync.ErrAlreadyReset)

		// The same goes for a phone that got no reply, and tries again a week later.
		const week = 7 * 24 * time.Hour
		r.stop()
		time.Sleep(week)
		_, _, err = r.SaveStandings(t.Context(), scoresync.StandingsRequest{
			UserID: leader, SectionID: scouts, Key: "k", Name: "Autumn", Reset: true, FirstAttemptAge: week + time.Minute,
		})
		require.ErrorIs(t, err, scoresync.ErrAlreadyReset)
		w.settlesAt(eagles, 2)

		w.start().save(leader, "asked afresh", true)
		w.settlesAt(eagles, 0)
	})
}

// awardsHook calls before ahead of each read of awards.
type awardsHook struct {
	scoresync.Ledger
	before func(scoresync.Filter)
}

func (l awardsHook) Awards(ctx context.Context, filter scoresync.Filter) ([]scoresync.Award, error) {
	l.before(filter)
	return l.Ledger.Awards(ctx, filter)
}

func TestAnAwardThatAResetLeavesInTheTotalCanBeUndone(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		var tap scoresync.Award
		w.cfg.Ledger = awardsHook{w.Ledger, func(filter scoresync.Filter) {
			if filter.Limit == 1 && tap.ID == "" {
				tap = r.queue(otherLeader, eagles, 2).Awards[0]
			}
		}}
		if _, _, err := w.newReplica().trySave(leader, "k", true); err != nil {
			require.ErrorContains(t, err, "on their way")
		}
		r.undo(otherLeader, tap)
	})
}

func TestAResetSaysThatAnAwardWaitsForItsLeader(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		w.osm.Revoke(leader)
		held := r.award(leader, eagles, 2).Awards[0]
		r.wantUnsettled("sign in again")
		r.undo(otherLeader, held)
		r.save(otherLeader, "k", true)
		require.Zero(t, w.osm.Total(scouts, eagles))
	})
}

func TestAnAwardFromBeforeAResetWaitsForALeader(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		r.save(leader, "k", true)
		time.Sleep(time.Millisecond)
		late := submission(otherLeader, "late", update(eagles, 2), update(owls, 3))
		late.Age = time.Hour
		receipt := r.submit(late)
		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonBeforeReset}, receipt.Wait)
		resent := submission(otherLeader, "resent", update(eagles, 7))
		resent.FirstAttemptAge = time.Hour
		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonBeforeReset}, r.submit(resent).Wait, "it was made before it was first sent")
		require.Zero(t, r.shownTotal(eagles))

		since := submission(otherLeader, "since", update(eagles, 1))
		since.Age = time.Microsecond
		require.Zero(t, r.submit(since).Unapplied)
		r.answer(receipt.Awards[1], scoresync.ActionDiscard)
		r.answer(receipt.Awards[0], scoresync.ActionRetry)
		w.until("the retry is applied", func() bool { return w.osm.Total(scouts, eagles) == 3 })
		require.Zero(t, w.osm.Total(scouts, owls))
	})
}
