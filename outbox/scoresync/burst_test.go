package scoresync_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// tap submits one award as part of a burst, and returns it.
func (r *replica) tap(burst string, patrolID, points int64) scoresync.Award {
	sub := submission(leader, fmt.Sprint(r.w.keys.Add(1)), update(patrolID, points))
	sub.Burst = burst
	return r.submit(sub).Awards[0]
}

func (r *replica) takeBack(a scoresync.Award) {
	_, err := r.Undo(r.w.t.Context(), scoresync.UndoRequest{AwardID: a.ID, UserID: leader, Background: true})
	require.NoError(r.w.t, err)
}

// writesSince lists each write to OSM as its time and its total.
func (w *world) writesSince(start time.Time) (list []string) {
	for _, call := range w.writes() {
		list = append(list, fmt.Sprint(call.At.Sub(start).Round(100*time.Millisecond), " ", call.Total))
	}
	return list
}

func TestABurstIsShownAtOnceAndWrittenOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.shown(eagles)
		start, reads := time.Now(), w.osm.Count(osmclient.EndpointPatrols)
		for i := range int64(5) {
			r.tap("a", eagles, 1)
			require.Equal(t, i+1, r.shown(eagles).PendingDelta)
			time.Sleep(3 * time.Second)
		}
		w.settlesAt(eagles, 5)
		require.Equal(t, []string{"16.5s 5"}, w.writesSince(start))
		require.Equal(t, reads+1, w.osm.Count(osmclient.EndpointPatrols))
	})
}

func TestABurstThatNeverPausesIsWrittenInParts(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r, start := w.start(), time.Now()
		for range 70 {
			r.tap("a", eagles, 1)
			time.Sleep(time.Second)
		}
		w.settlesAt(eagles, 70)
		require.Equal(t, []string{"34.5s 31", "1m5.5s 62", "1m13.5s 70"}, w.writesSince(start))
	})
}

func TestAnotherAwardIsWrittenAtOnceAndLeavesATapToBeUndone(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r, start := w.start(), time.Now()
		tapped := r.tap("a", eagles, 5)
		require.Zero(t, r.award(leader, eagles, 1).Unapplied)
		time.Sleep(4 * time.Second)
		r.takeBack(tapped)
		time.Sleep(time.Minute)
		require.Equal(t, []string{"0s 1"}, w.writesSince(start))
		require.Equal(t, 1, w.count(scoresync.StatusDiscarded))
	})
}

func TestUndoingAWholeBurstCostsOneWrite(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r, start := w.start(), time.Now()
		taps := []scoresync.Award{r.tap("a", eagles, 5), r.tap("a", eagles, 5), r.tap("a", eagles, 1)}
		time.Sleep(10 * time.Second)
		for _, a := range taps {
			r.takeBack(a)
			time.Sleep(100 * time.Millisecond)
		}
		w.settlesAt(eagles, 0)
		require.Equal(t, []string{"4.5s 11", "11.2s 0"}, w.writesSince(start))
	})
}

func TestABurstsFailedTapsOnAPatrolTakeOneAnswer(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		const missing, alsoMissing = 998, 999
		r := w.start()
		retried, discarded := r.tap("a", missing, 5), r.tap("b", missing, 20)
		r.tap("a", missing, 1)
		r.tap("b", missing, 30)
		r.tap("a", alsoMissing, 7)
		w.until("every tap fails", func() bool { return w.count(scoresync.StatusFailed) == 5 })
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: missing, Name: "Kites", Members: 1})
		for id, action := range map[string]scoresync.Action{retried.ID: scoresync.ActionRetry, discarded.ID: scoresync.ActionDiscard} {
			_, err := r.Resolve(t.Context(), id, scoresync.Resolution{Action: action, UserID: leader})
			require.NoError(t, err)
		}
		w.until("the retried taps are applied", func() bool { return w.count(scoresync.StatusApplied) == 2 })
		require.EqualValues(t, 6, w.osm.Total(scouts, missing))
		require.Equal(t, []int64{6}, w.totalsSent())
		require.Equal(t, 2, w.count(scoresync.StatusDiscarded))
		require.Equal(t, 1, w.count(scoresync.StatusFailed))
	})
}

func TestAResetEndsABurst(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.cfg.BurstPause, w.cfg.InteractiveWait = time.Hour, time.Minute
		r := w.start()
		r.tap("a", eagles, 5)
		require.Equal(t, "a", w.history()[0].Burst)
		saved, _, err := r.SaveStandings(t.Context(), scoresync.StandingsRequest{UserID: leader, SectionID: scouts, Key: "end", Name: "Autumn", Reset: true})
		require.NoError(t, err)
		require.Equal(t, int64(5), saved.Patrols[0].Total)
		w.settlesAt(eagles, 0)
	})
}

func TestABurstsNameMustBeStorable(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		for _, name := range []string{"a\x00", strings.Repeat("a", 256)} {
			sub := submission(leader, "k", update(eagles, 1))
			sub.Burst = name
			_, err := w.newReplica().Submit(t.Context(), sub)
			require.EqualError(t, err, "burst must be text of at most 255 characters")
		}
	})
}
