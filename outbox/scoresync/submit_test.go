package scoresync_test

import (
	"context"
	"math"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

func TestOneKeySentTwentyTimesCountsOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		replicas := []*replica{w.start(), w.start()}
		receipts := make([]scoresync.Receipt, 20)
		var senders sync.WaitGroup
		for i := range receipts {
			senders.Go(func() {
				var err error
				receipts[i], err = replicas[i%2].Submit(t.Context(), submission(leader, "same", update(eagles, 5)))
				assert.NoError(t, err)
			})
		}
		senders.Wait()

		firsts := 0
		for _, receipt := range receipts {
			require.Equal(t, receipts[0].BatchID, receipt.BatchID)
			if !receipt.Replayed {
				firsts++
			}
		}
		require.Equal(t, 1, firsts)
		w.settlesAt(eagles, 5)
		require.Len(t, w.history(), 1)
	})
}

func TestKeysAreExactAndBelongToOneSubmission(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		for _, key := range []string{"a", "A", "a:1", "%", "_", "a ", "'?", strings.Repeat("ŵ", 255)} {
			require.False(t, r.submit(submission(leader, key, update(eagles, 1))).Replayed, key)
		}
		require.False(t, r.submit(submission(otherLeader, "a", update(eagles, 1))).Replayed)

		first := r.submit(submission(leader, "pair", update(eagles, 1), update(owls, 2)))
		again := r.submit(submission(leader, "pair", update(owls, 2), update(foxes, 0), update(eagles, 1)))
		require.True(t, again.Replayed)
		require.Equal(t, first.BatchID, again.BatchID)

		elsewhere := submission(leader, "a", update(eagles, 1))
		elsewhere.SectionID = osmtest.Cubs
		noted := submission(leader, "a", scoresync.Update{PatrolID: eagles, Points: 1, Note: "late"})
		for _, other := range []scoresync.Submission{submission(leader, "a", update(eagles, 2)), elsewhere, noted} {
			_, err := r.Submit(t.Context(), other)
			require.ErrorIs(t, err, scoresync.ErrKeyReused)
		}
		w.settlesAt(eagles, 10)
	})
}

func TestBadSubmissionsNameTheFieldAndStoreNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		note := func(text string) scoresync.Update { return scoresync.Update{PatrolID: eagles, Points: 1, Note: text} }
		for _, c := range []struct {
			field string
			sub   scoresync.Submission
		}{
			{"idempotency key", submission(leader, "", update(eagles, 1))},
			{"idempotency key", submission(leader, strings.Repeat("k", 256), update(eagles, 1))},
			{"idempotency key", submission(leader, "k\xff", update(eagles, 1))},
			{"updates", submission(leader, "k")},
			{"updates", submission(leader, "k", update(eagles, 0))},
			{"updates", submission(leader, "k", make([]scoresync.Update, 101)...)},
			{"updates[1].points", submission(leader, "k", update(eagles, 1000), update(eagles, 1001))},
			{"updates[1].points", submission(leader, "k", update(eagles, -1000), update(eagles, -1001))},
			{"updates[0].patrolId", submission(leader, "k", update(-2, 1))},
			{"updates[1].note", submission(leader, "k", note(strings.Repeat("ŵ", 200)), note(strings.Repeat("x", 201)))},
			{"updates[0].note", submission(leader, "k", note("a\x00b"))},
		} {
			_, err := r.Submit(t.Context(), c.sub)
			var invalid *scoresync.InvalidError
			require.ErrorAs(t, err, &invalid)
			require.Equal(t, c.field, invalid.Field)
		}

		foreign := submission(otherLeader, "k", update(osmtest.BlueSix, 1))
		foreign.SectionID = osmtest.Cubs
		_, err := r.Submit(t.Context(), foreign)
		require.ErrorIs(t, err, patrolcache.ErrNoAccess)
		require.Zero(t, w.count())
	})
}

func TestTwoLeadersOnTwoReplicasLoseNothing(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		replicas := map[int64]*replica{leader: w.start(), otherLeader: w.start()}
		for _, r := range replicas {
			w.watch(r)
		}
		var leaders sync.WaitGroup
		for userID, r := range replicas {
			leaders.Go(func() {
				for range 10 {
					r.award(userID, eagles, 3)
				}
			})
		}
		leaders.Wait()
		w.settlesAt(eagles, 60)

		steps := map[int64]bool{}
		for _, a := range w.history() {
			require.Equal(t, *a.Before+3, *a.After)
			steps[*a.Before] = true
		}
		require.Len(t, steps, 20, "each award has its own step of the total")
	})
}

func TestSixPatrolsCostSevenCalls(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		var updates []scoresync.Update
		for _, p := range w.osm.Patrols(scouts) {
			updates = append(updates, update(p.ID, 2), update(p.ID, 3))
		}
		receipt := w.start().submit(submission(leader, "k", updates...))
		require.Zero(t, receipt.Unapplied)
		require.Equal(t, 7, w.osm.Count())
		require.Equal(t, "Eagles", receipt.Awards[1].PatrolName)
		require.Equal(t, []int64{2, 5}, []int64{*receipt.Awards[1].Before, *receipt.Awards[1].After})
	})
}

func TestInteractiveSweepsLingeringAwardsAlong(t *testing.T) {
	for coalesce, writes := range map[scoresync.Coalesce]int{scoresync.CoalesceLeader: 2, scoresync.CoalesceSection: 1} {
		t.Run(string(coalesce), func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				w.cfg.Debounce, w.cfg.Coalesce = time.Hour, coalesce
				r := w.start()
				w.watch(r)
				for _, userID := range []int64{leader, otherLeader, leader, otherLeader} {
					require.Equal(t, 1, r.queue(userID, eagles, 1).Unapplied)
				}
				require.Zero(t, w.osm.Count(osmclient.EndpointSetPoints))

				require.Zero(t, r.award(leader, eagles, 5).Unapplied)
				w.settlesAt(eagles, 9)
				require.Equal(t, writes, w.osm.Count(osmclient.EndpointSetPoints))
			})
		})
	}
}

func TestDebounceCountsFromTheFirstAward(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r, start := w.start(), time.Now()
		r.queue(leader, eagles, 1)
		time.Sleep(10 * time.Second)
		r.queue(leader, eagles, 2)
		w.settlesAt(eagles, 3)

		writes := w.writes()
		require.Len(t, writes, 1)
		require.WithinDuration(t, start.Add(15*time.Second), writes[0].At, 100*time.Millisecond)
	})
}

func TestASumOfZeroNeedsNoWrite(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		w.osm.SetTotal(scouts, eagles, 7)
		receipt := w.start().submit(submission(leader, "k", update(eagles, 5), update(eagles, -5)))
		require.Zero(t, receipt.Unapplied)
		require.Empty(t, w.writes())
		require.Equal(t, []int64{12, 7}, []int64{*receipt.Awards[0].After, *receipt.Awards[1].After})
	})
}

func TestHangingUpNeverCancelsAWrite(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		w.osm.Inject(osmtest.Fault{Endpoint: osmclient.EndpointSetPoints, Before: func(context.Context, osmtest.Call) { hangUp() }})
		_, err := w.start().Submit(ctx, submission(leader, "k", update(eagles, 5)))
		require.NoError(t, err)
		w.settlesAt(eagles, 5)
		require.Len(t, w.writes(), 1)
	})
}

func TestHistoryPagesNewestFirst(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		r.submit(submission(leader, "k", update(eagles, 1), update(owls, 2), update(foxes, 3), update(owls, 4)))

		var points []int64
		req := scoresync.HistoryRequest{UserID: otherLeader, SectionID: scouts, Limit: 2}
		for range 2 {
			page, err := r.History(t.Context(), req)
			require.NoError(t, err)
			for _, a := range page.Awards {
				points = append(points, a.Points)
			}
			req.Cursor = page.Next
		}
		require.Equal(t, []int64{4, 3, 2, 1}, points)
		require.Empty(t, req.Cursor)

		var invalid *scoresync.InvalidError
		_, err := r.History(t.Context(), scoresync.HistoryRequest{UserID: leader, SectionID: scouts, Cursor: "-1"})
		require.ErrorAs(t, err, &invalid)
		_, err = r.History(t.Context(), scoresync.HistoryRequest{UserID: otherLeader, SectionID: osmtest.Cubs})
		require.ErrorIs(t, err, patrolcache.ErrNoAccess)
	})
}

func TestAnAwardKeepsWhenItWasMade(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		for age, want := range map[time.Duration]time.Duration{0: 0, 3*time.Hour + 1: 3 * time.Hour, math.MaxInt64: scoresync.MaxAge} {
			sub := submission(leader, age.String(), update(eagles, 1))
			sub.Age = age
			r.submit(sub)
			sub.Age = time.Minute
			require.True(t, r.submit(sub).Replayed, "the age is no part of the fingerprint")
			a := w.history()[0]
			require.Equal(t, want, a.CreatedAt.Sub(a.MadeAt))
		}
		sub := submission(leader, "k", update(eagles, 1))
		sub.FirstAttemptAge = -time.Second
		_, err := r.Submit(t.Context(), sub)
		require.EqualError(t, err, "age cannot be negative")
	})
}

func TestNoWaitNeitherLingersNorWaits(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.Debounce, w.cfg.InteractiveWait = scoresync.NoWait, scoresync.NoWait
		start := time.Now()
		require.Equal(t, 1, w.newReplica().award(leader, owls, 1).Unapplied)
		require.Zero(t, time.Since(start))

		r := w.start()
		w.settlesAt(owls, 1)
		r.queue(leader, eagles, 5)
		time.Sleep(time.Millisecond)
		require.Equal(t, int64(5), w.osm.Total(scouts, eagles))
	})
}
