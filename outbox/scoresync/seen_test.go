package scoresync_test

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// trail is the section's whole history, oldest first, read two rows at a time.
func (r *replica) trail(period scoresync.Period) (rows []string) {
	r.w.t.Helper()
	req := scoresync.HistoryRequest{UserID: leader, SectionID: scouts, SeenInOSM: true, Period: period, Limit: 2}
	for {
		page, err := r.History(r.w.t.Context(), req)
		require.NoError(r.w.t, err)
		for _, a := range page.Awards {
			row := fmt.Sprintf("%s %+d", a.PatrolName, a.Points)
			if a.SeenInOSM {
				require.Equal(r.w.t, *a.After-*a.Before, a.Points)
				require.Equal(r.w.t, int64(scouts), a.SectionID)
				row = fmt.Sprintf("%s seen %d to %d", a.PatrolName, *a.Before, *a.After)
			}
			rows = append([]string{row}, rows...)
		}
		if req.Cursor = page.Next; req.Cursor == "" {
			return rows
		}
	}
}

var allTime scoresync.Period

func TestAnEditInOSMIsRecordedOnceWhoeverSeesIt(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r, other := w.start(), w.newReplica()
		w.osm.SetTotal(scouts, eagles, 30)
		r.look()
		require.Empty(t, r.trail(allTime), "the first total is no change")

		w.osm.SetTotal(scouts, eagles, 40)
		var screens sync.WaitGroup
		for _, replica := range []*replica{r, other, r, other} {
			screens.Go(func() { assert.Equal(t, int64(40), replica.look().Score) })
		}
		screens.Wait()
		w.osm.SetTotal(scouts, eagles, 0)
		w.osm.SetTotal(scouts, owls, -3)
		r.award(leader, eagles, 5)
		w.settlesAt(eagles, 5)
		// The snapshot still has the total from before that write.
		require.Equal(t, int64(5), other.shown(eagles).Score)
		other.look()

		require.Equal(t, []string{"Eagles seen 30 to 40", "Eagles +5", "Eagles seen 40 to 0", "Owls seen 0 to -3"}, r.trail(allTime))
		require.Len(t, w.history(), 1, "they are given only when asked for")
		require.Equal(t, 1, w.count())
	})
}

func TestOurOwnWritesAreNeverTakenForEdits(t *testing.T) {
	for name, write := range map[string]func(*world, *replica){
		"a lost reply": func(w *world, r *replica) {
			w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { r.look() }})
			r.award(leader, eagles, 5)
			w.settlesAt(eagles, 5)
		},
		"a late write": func(w *world, r *replica) {
			overtake(w, r)
			w.osm.LandWrites()
			r.look()
			r.answer(w.question(), scoresync.ActionRetry)
			w.settlesAt(eagles, 112)
		},
		"a write that a backup lacks": func(w *world, r *replica) {
			r.look()
			w.osm.SetTotal(scouts, eagles, 5)
			time.Sleep(time.Second)
			r.restored()
			r.shown(eagles) // The backup's snapshot says nothing about the time since.
		},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				write(w, r)
				total := r.look().Score
				require.NotContains(t, fmt.Sprint(r.trail(allTime)), "seen")
				w.osm.SetTotal(scouts, eagles, 900)
				r.look()
				require.Contains(t, r.trail(allTime), fmt.Sprintf("Eagles seen %d to 900", total))
			})
		})
	}
}

func TestAnEditBehindAConflictAddsUpWithEitherAnswer(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, Times: 2, After: func(_ context.Context, call osmtest.Call) {
			w.osm.SetTotal(scouts, call.PatrolID, 100)
		}})
		r.submit(submission(leader, "k", update(eagles, 5), update(owls, 5)))
		w.until("both are conflicts", func() bool { return w.count(scoresync.StatusConflict) == 2 })
		conflicts := w.history()
		r.answer(conflicts[1], scoresync.ActionCounted)
		r.answer(conflicts[0], scoresync.ActionRetry)
		w.settlesAt(owls, 105)
		r.look()
		require.ElementsMatch(t, []string{"Eagles +5", "Owls +5", "Eagles seen 5 to 100", "Owls seen 0 to 100"}, r.trail(allTime))
	})
}

func TestAnEditInTheMiddleOfASlowRunIsRecorded(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		w.osm.Inject(osmtest.Fault{Endpoint: osmclient.EndpointSetPoints, Times: 2, After: func(context.Context, osmtest.Call) {
			w.osm.SetTotal(scouts, owls, 50)
			time.Sleep(6 * time.Second)
		}})
		r.submit(submission(leader, "k", update(eagles, 1), update(foxes, 1), update(owls, 1)))
		w.settlesAt(owls, 51)
		require.Equal(t, []string{"Eagles +1", "Foxes +1", "Owls +1", "Owls seen 0 to 50"}, r.trail(allTime))
	})
}

func TestPeriodsAndTonightsPointsGoByWhenTheTapWasMade(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		tap := func(age time.Duration, patrolID, points int64) scoresync.Award {
			sub := submission(leader, fmt.Sprint("tap ", points), update(patrolID, points))
			sub.Age = age
			return r.submit(sub).Awards[0]
		}
		lastWeek, first := tap(7*24*time.Hour, eagles, 1), tap(time.Hour, eagles, 2)
		tap(48*time.Hour, eagles, 4)
		require.Equal(t, []string{"Eagles +1", "Eagles +4"}, r.trail(scoresync.Period{From: lastWeek.MadeAt, To: first.MadeAt}))

		r.undo(leader, lastWeek)
		r.undo(leader, tap(0, owls, 8))
		w.osm.SetTotal(scouts, foxes, 16)
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		tap(0, owls, 32)
		r.save(leader, "reset", true)
		r.stop()
		r.queue(leader, owls, -64)
		points, err := r.PointsSince(t.Context(), scouts, first.MadeAt)
		require.NoError(t, err)
		require.Equal(t, map[int64]int64{eagles: 2, owls: -64}, points)
	})
}
