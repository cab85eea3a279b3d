package scoresync_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

var (
	editedNight = flag.Duration("night", 20*time.Minute, "how long TestEditsInOSMSurviveABusyNight lasts, in virtual time")
	awardEvery  = flag.Duration("every", 10*time.Second, "the time between one helper's awards on a busy night")
)

// editSize is more than all of a night's awards, so that a total shows how many edits it holds.
const editSize = 1_000_000

// night has ten helpers on one login, who each award a point every 10 s to a
// patrol picked at random. OSM takes 300 ms over a call, and acts half way through it.
type night struct {
	length time.Duration
	// patrols is how many the Scouts have, and cubs gives half of the awards to the Cubs.
	patrols int
	cubs    bool
	// editEvery, if not zero, is the mean time between edits in OSM.
	editEvery time.Duration
}

type nightResult struct {
	// leastLeft is the least that was ever left of the login's budget.
	awards, edits, editsLost, leastLeft int
	longestWait                         time.Duration
}

func (n night) run(t *testing.T, w *world) (result nightResult) {
	for i := len(w.osm.Patrols(scouts)); i < n.patrols; i++ {
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: int64(7000 + i), Name: fmt.Sprint("Patrol ", i), Members: 1})
	}
	halfACall := func(context.Context, osmtest.Call) { time.Sleep(150 * time.Millisecond) }
	w.osm.Inject(osmtest.Fault{Times: osmtest.Always, Before: halfACall, After: halfACall})
	var mu sync.Mutex
	w.cfg.Observer.Moved = func(a scoresync.Award) {
		mu.Lock()
		defer mu.Unlock()
		assert.Equal(t, scoresync.StatusApplied, a.Status)
		result.longestWait = max(result.longestWait, a.AppliedAt.Sub(a.CreatedAt))
	}
	replicas := []*replica{w.start(), w.start()}
	sections := []int64{scouts}
	if n.cubs {
		sections = append(sections, osmtest.Cubs)
	}
	pick := func(random *rand.Rand) (sectionID, patrolID int64) {
		sectionID = sections[random.IntN(len(sections))]
		patrols := w.osm.Patrols(sectionID)
		return sectionID, patrols[random.IntN(len(patrols))].ID
	}
	shown := func() (sum int64) {
		for _, sectionID := range sections {
			scores, err := replicas[0].Scores(t.Context(), patrolcache.Request{UserID: leader, SectionID: sectionID, Board: true})
			assert.NoError(t, err)
			assert.False(t, scores.Stale)
			for _, s := range scores.Patrols {
				sum += (s.Score + s.PendingDelta) % editSize
			}
		}
		return sum
	}
	require.Zero(t, shown())

	end := time.Now().Add(n.length)
	var people sync.WaitGroup
	for helper := range 10 {
		people.Go(func() {
			random := rand.New(rand.NewPCG(1, uint64(helper)))
			for next := time.Now().Add(time.Duration(random.Int64N(int64(*awardEvery)))); next.Before(end); next = next.Add(*awardEvery) {
				time.Sleep(time.Until(next))
				sectionID, patrolID := pick(random)
				replicas[helper%2].submit(scoresync.Submission{
					UserID: leader, SectionID: sectionID, Key: next.String(), Updates: []scoresync.Update{update(patrolID, 1)},
					Helper: scoresync.Helper{ID: fmt.Sprint(helper), Name: "A helper"},
				})
			}
		})
	}
	people.Go(func() {
		for random := rand.New(rand.NewPCG(2, 0)); n.editEvery > 0 && time.Now().Before(end); result.edits++ {
			time.Sleep(time.Duration(random.ExpFloat64() * float64(n.editEvery)))
			sectionID, patrolID := pick(random)
			w.osm.SetTotal(sectionID, patrolID, w.osm.Total(sectionID, patrolID)+editSize)
		}
	})
	for result.leastLeft = 1000; time.Now().Before(end); time.Sleep(5 * time.Second) {
		least, got := w.accepted.Load(), shown()
		assert.True(t, least <= got && got <= w.offered.Load(), "a board shows %d of the %d points", got, least)
		if state, _ := replicas[0].guard.State(t.Context(), leader); state.Known {
			result.leastLeft = min(result.leastLeft, state.Remaining)
		}
		// The stores in memory have no indexes, and a whole night's history would make the test slow.
		_, pruneErr := w.Ledger.Prune(t.Context(), time.Now().Add(-time.Minute))
		_, cleanupErr := w.Outbox.Cleanup(t.Context(), scoresync.Topic, outbox.Retention{Acked: time.Second})
		assert.NoError(t, errors.Join(pruneErr, cleanupErr))
	}
	people.Wait()
	time.Sleep(time.Hour)

	mu.Lock()
	defer mu.Unlock()
	result.editsLost = result.edits
	for _, sectionID := range sections {
		for _, p := range w.osm.Patrols(sectionID) {
			result.awards += int(p.Points % editSize)
			result.editsLost -= int(p.Points / editSize)
		}
	}
	t.Logf("%+v, in %d calls", result, w.osm.Count())
	require.EqualValues(t, 10*n.length / *awardEvery, result.awards)
	return result
}

func TestOneLoginsBudgetLastsABusyNight(t *testing.T) {
	for name, c := range map[string]struct {
		night  night
		within time.Duration
	}{
		"six patrols":               {night{length: 2 * time.Hour, patrols: 6}, time.Minute},
		"twelve patrols":            {night{length: 65 * time.Minute, patrols: 12}, time.Minute},
		"twelve patrols, and edits": {night{length: 10 * time.Minute, patrols: 12, editEvery: 10 * time.Second}, time.Minute},
		"two sections":              {night{length: 10 * time.Minute, patrols: 6, cubs: true}, time.Minute},
		// A write to each of them every minute would take 1,260 calls an hour.
		"twenty patrols": {night{length: 65 * time.Minute, patrols: 20}, 90 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inMemory(t, func(t *testing.T, w *world) {
				result := c.night.run(t, w)
				require.Positive(t, result.leastLeft)
				require.Less(t, result.longestWait, c.within)
			})
		})
	}
}

func TestEditsInOSMSurviveABusyNight(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		result := night{length: *editedNight, patrols: 6, editEvery: 1500 * time.Millisecond}.run(t, w)
		require.Less(t, 50*result.editsLost, result.edits)
		require.Less(t, result.longestWait, time.Minute)
	})
}

func TestALowBudgetIsSpreadOverTheRestOfItsHour(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.osm.SetRemaining(leader, 100)
		time.Sleep(30 * time.Minute)
		result := night{length: 35 * time.Minute, patrols: 6}.run(t, w)
		require.Positive(t, result.leastLeft)
		require.Less(t, result.longestWait, 4*time.Minute)
	})
}

func TestALoneAwardIsWrittenAtOnce(t *testing.T) {
	for _, left := range []int{1000, 100, 10} {
		inMemory(t, func(t *testing.T, w *world) {
			w.osm.SetRemaining(leader, left)
			r, began := w.start(), time.Now()
			_, err := r.Scores(t.Context(), patrolcache.Request{UserID: leader, SectionID: scouts, Refresh: true})
			require.NoError(t, err)
			require.Zero(t, r.award(leader, eagles, 1).Unapplied)
			require.Less(t, time.Since(began), time.Second)
		})
	}
}

func TestOneLoginsPaceHoldsUpNoOther(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.osm.SetRemaining(leader, 100)
		r := w.start()
		r.submit(submission(leader, "all", sixAwards()...))
		paced := r.award(leader, eagles, 1)
		require.Equal(t, 1, paced.Unapplied)
		require.Empty(t, paced.Wait.Reason)
		require.True(t, paced.Wait.Until.After(time.Now()))

		require.Zero(t, r.award(otherLeader, eagles, 2).Unapplied)
		require.Equal(t, 1, w.count(scoresync.StatusPending), "the other's pass spends none of this login's calls")
		w.settlesAt(eagles, 4)
	})
}

func sixAwards() (updates []scoresync.Update) {
	for i := range int64(6) {
		updates = append(updates, update(eagles+i, 1))
	}
	return updates
}

func TestOnlyASectionThatIsBeingEditedIsReadBeforeEachWrite(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		calls := func() int {
			w.osm.ResetCalls()
			require.Zero(t, r.submit(submission(leader, fmt.Sprint(w.keys.Add(1)), sixAwards()...)).Unapplied)
			return w.osm.Count(osmclient.EndpointPatrols, osmclient.EndpointSetPoints)
		}
		require.Equal(t, 7, calls())

		w.osm.SetTotal(scouts, eagles, 50)
		w.breakWrite(osmtest.Fault{PatrolID: eagles, After: func(context.Context, osmtest.Call) { w.osm.SetTotal(scouts, owls, 80) }})
		require.Equal(t, 12, calls())
		require.Equal(t, []int64{51, 81}, []int64{w.osm.Total(scouts, eagles), w.osm.Total(scouts, owls)})

		time.Sleep(31 * time.Minute)
		require.Equal(t, 7, calls())
	})
}
