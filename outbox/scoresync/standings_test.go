package scoresync_test

import (
	"context"
	"fmt"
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

func (r *replica) trySave(userID int64, key string, reset bool) (scoresync.Standings, scoresync.Receipt, error) {
	return r.SaveStandings(r.w.t.Context(), scoresync.StandingsRequest{UserID: userID, SectionID: scouts, Key: key, Name: " Autumn\t'26 ", Reset: reset})
}

func (r *replica) save(userID int64, key string, reset bool) scoresync.Standings {
	r.w.t.Helper()
	saved, receipt, err := r.trySave(userID, key, reset)
	require.NoError(r.w.t, err)
	require.Zero(r.w.t, receipt.Unapplied)
	return saved
}

// results lists the saved standings, newest first, with the patrols that have points.
func (r *replica) results() (results []string) {
	r.w.t.Helper()
	list, err := r.Standings(r.w.t.Context(), leader, scouts)
	require.NoError(r.w.t, err)
	for _, s := range list {
		result := fmt.Sprintf("%s by %d:", s.Name, s.UserID)
		for _, p := range s.Patrols {
			if p.Total != 0 {
				result += fmt.Sprintf(" %d. %s %d", p.Place, p.Name, p.Total)
			}
		}
		results = append(results, result)
	}
	return results
}

func (r *replica) wantUnsettled(mention string) {
	r.w.t.Helper()
	_, _, err := r.trySave(otherLeader, "refused", true)
	var unsettled *scoresync.UnsettledError
	require.ErrorAs(r.w.t, err, &unsettled)
	require.Contains(r.w.t, unsettled.Problem, mention)
}

// beforeCommit runs interfere once, just before the first commit that matches.
func (w *world) beforeCommit(matches func(scoresync.Change) bool, interfere func()) *replica {
	var once sync.Once
	w.hookCommits(func(change scoresync.Change, commit func() error) error {
		if matches(change) {
			once.Do(interfere)
		}
		return commit()
	})
	defer func() { w.cfg.Ledger = w.Ledger }()
	return w.newReplica()
}

func isReset(change scoresync.Change) bool { return change.Standings != nil && change.Standings.Reset }

func TestAResetTakesEveryTotalToZeroOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		before := r.award(leader, eagles, 5).Awards[0]
		// The cache has none of these.
		w.osm.SetTotal(scouts, foxes, 1_000_000)
		w.osm.SetTotal(scouts, owls, -7)
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: 507, Name: "Emptied", Points: 5})

		saved := r.save(otherLeader, "k", true)
		require.Equal(t, []int64{5, 0, 0, 0, 0}, w.totalsSent())
		require.Len(t, saved.Patrols, 7)
		require.Equal(t, "Other Leader", saved.UserName)

		// A tap from before the reset that arrives after it is not lost, and a replay leaves it alone.
		offline := submission(leader, "offline", update(eagles, 2))
		offline.Age = time.Hour
		late := r.submit(offline).Awards[0]
		r.answer(late, scoresync.ActionRetry)
		again, receipt, err := r.trySave(otherLeader, "k", true)
		require.NoError(t, err)
		require.True(t, receipt.Replayed)
		require.Equal(t, saved, again)
		_, _, err = r.trySave(otherLeader, "k", false)
		require.ErrorIs(t, err, scoresync.ErrKeyReused)
		w.settlesAt(eagles, 2)
		require.Equal(t, []string{"Autumn '26 by 4102: 1. Foxes 1000000 2. Eagles 5 2. Emptied 5 7. Owls -7"}, r.results())

		for _, a := range w.history() {
			require.Equal(t, a.ID == late.ID, a.CanUndo())
		}
		for _, a := range []scoresync.Award{before, receipt.Awards[0]} {
			_, err := r.Undo(t.Context(), scoresync.UndoRequest{AwardID: a.ID, UserID: leader})
			require.ErrorIs(t, err, scoresync.ErrBeforeReset)
			require.ErrorIs(t, err, scoresync.ErrNotUndoable)
		}
		r.undo(leader, late)
		w.settlesAt(eagles, 0)
		_, _, err = r.trySave(leader, "k", true)
		require.ErrorIs(t, err, scoresync.ErrAlreadyReset)
	})
}

func TestAResetLosesToWhateverCommitsFirst(t *testing.T) {
	for name, c := range map[string]struct {
		first func(*replica)
		err   error
		want  string
	}{
		"another reset": {func(r *replica) { r.save(otherLeader, "theirs", true) }, scoresync.ErrAlreadyReset, "4102: 1. Eagles 5"},
		"its own copy":  {func(r *replica) { r.save(leader, "k", true) }, nil, "4101: 1. Eagles 5"},
		"a write":       {func(r *replica) { r.award(otherLeader, eagles, 3) }, nil, "4101: 1. Eagles 8"},
	} {
		t.Run(name, func(t *testing.T) {
			eachBackend(t, func(t *testing.T, w *world) {
				r := w.start()
				r.award(leader, eagles, 5)
				_, _, err := w.beforeCommit(isReset, func() { c.first(r) }).trySave(leader, "k", true)
				require.ErrorIs(t, err, c.err)
				w.settlesAt(eagles, 0)
				require.Equal(t, []string{"Autumn '26 by " + c.want}, r.results())
			})
		})
	}
}

func TestAnUndoAndAResetAtOnceNeverBothHappen(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		undo := scoresync.UndoRequest{AwardID: r.award(leader, eagles, 5).Awards[0].ID, UserID: leader, Background: true}
		isUndo := func(change scoresync.Change) bool { return len(change.Undos) > 0 }
		_, err := w.beforeCommit(isUndo, func() { r.save(leader, "first", true) }).Undo(t.Context(), undo)
		require.ErrorIs(t, err, scoresync.ErrBeforeReset)
		w.settlesAt(eagles, 0)

		undo.AwardID = r.award(leader, eagles, 7).Awards[0].ID
		r.stop() // So the undo moves no patrol's version.
		w.beforeCommit(isReset, func() {
			_, err := r.Undo(t.Context(), undo)
			assert.NoError(t, err)
		}).wantUnsettled("on their way")
	})
}

func TestAResetWaitsForWhatIsUnsettled(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { w.osm.SetTotal(scouts, eagles, 100) }})
		r.award(leader, eagles, 5)
		r.wantUnsettled("on their way")
		r.save(leader, "needs no reset", false)
		w.until("it is a conflict", func() bool { return w.count(scoresync.StatusConflict) == 1 })
		r.wantUnsettled("may or may not")
		r.answer(w.history()[0], scoresync.ActionCounted)

		mistake := r.award(leader, owls, 1).Awards[0]
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		opposite := r.undo(leader, mistake).Awards[0]
		r.wantUnsettled("An undo has failed")
		r.answer(opposite, scoresync.ActionRetry)
		w.settlesAt(owls, 0)

		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: eagles, Name: "Eagles", Members: 2, PointsUnreadable: true})
		r.wantUnsettled("no readable total for Eagles")
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: eagles, Name: "Eagles", Members: 2, Points: 100})

		w.breakWrite(osmtest.Fault{Effect: osmtest.RateLimited})
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		_, receipt, err := r.trySave(leader, "k", true)
		require.NoError(t, err)
		require.Equal(t, scoresync.ReasonRateLimited, receipt.Wait.Reason)
		r.wantUnsettled("Another reset")
		w.until("it fails", func() bool { return w.count(scoresync.StatusFailed) == 1 })
		r.wantUnsettled("last reset needs an answer")
		r.answer(w.history()[0], scoresync.ActionRetry)
		w.settlesAt(eagles, 0)
		require.Equal(t, []string{"Autumn '26 by 4101: 1. Eagles 100", "Autumn '26 by 4101: 1. Eagles 5"}, r.results())
	})
}

func TestARefusedResetStoresNothing(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		good := scoresync.StandingsRequest{UserID: otherLeader, SectionID: scouts, Key: "k", Name: "Autumn", Reset: true}
		refused := func(edit func(*scoresync.StandingsRequest)) error {
			req := good
			edit(&req)
			_, _, err := r.SaveStandings(t.Context(), req)
			return err
		}
		for _, name := range []string{" ", strings.Repeat("é", 61), "a\x00"} {
			require.ErrorContains(t, refused(func(req *scoresync.StandingsRequest) { req.Name = name }), "name must be")
		}
		require.ErrorContains(t, refused(func(req *scoresync.StandingsRequest) { req.Key = "" }), "idempotency key")
		require.ErrorIs(t, refused(func(req *scoresync.StandingsRequest) { req.SectionID = osmtest.Cubs }), patrolcache.ErrNoAccess)
		r.restored()
		require.ErrorContains(t, refused(func(req *scoresync.StandingsRequest) { req.FirstAttemptAge = time.Minute }), "restored from a backup")
		w.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
		require.ErrorIs(t, refused(func(*scoresync.StandingsRequest) {}), osmclient.ErrUnavailable)
		require.Empty(t, r.results())
		require.Equal(t, 1, w.count())

		r.save(otherLeader, "k", false)
		require.Equal(t, []string{"Autumn '26 by 4102: 1. Eagles 5"}, r.results(), "with no reset, the cache will do")
	})
}

func TestATermThatNobodyEndsIsSavedOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r, other := w.start(), w.newReplica()
		r.submit(submission(leader, "k", update(eagles, 5), update(owls, 9)))
		day := func(n int) string { return time.Now().AddDate(0, 0, n).Format(time.DateOnly) }
		w.osm.SetTerms(scouts, osmclient.Term{ID: osmtest.ScoutsTerm, Name: "Autumn", Start: day(-30), End: day(-2)}, osmclient.Term{ID: 303, Name: "Spring", Start: day(-1), End: day(90)})
		// Nothing reads OSM between the end of the term and these.
		w.osm.SetTotal(scouts, eagles, 0)
		w.osm.RemovePatrol(scouts, owls)
		r.signIn(otherLeader)

		var screens sync.WaitGroup
		for _, replica := range []*replica{r, other, r, other} {
			screens.Go(func() { replica.look() })
		}
		screens.Wait()
		r.award(leader, eagles, 1)
		require.Equal(t, []string{"Autumn by 0: 1. Owls 9 2. Eagles 5"}, r.results())

		require.NoError(t, r.Cleanup(t.Context(), time.Hour))
		require.Len(t, r.results(), 1)
		_, err := w.Ledger.Prune(t.Context(), time.Now().Add(time.Hour))
		require.NoError(t, err)
		require.Empty(t, r.trail(allTime))
		require.Len(t, r.results(), 1, "no clean-up takes standings")
	})
}

func TestWhatCountsAsEndingATerm(t *testing.T) {
	const day = 24 * time.Hour
	const byLeader, automatic = "Autumn '26 by 4101: 1. Eagles 5", "This term by 0: 1. Eagles "
	for name, c := range map[string]struct {
		// The sample's term has 90 days left. The leader saves on day at, and may award 2 more.
		at          time.Duration
		reset, more bool
		want        []string
	}{
		"a reset at the last meeting":  {85 * day, true, true, []string{byLeader}},
		"saving the last totals":       {40 * day, false, false, []string{byLeader}},
		"a reset in the holidays":      {95 * day, true, false, []string{byLeader}},
		"not a reset at half term":     {40 * day, true, true, []string{automatic + "2", byLeader}},
		"not saving before the finish": {85 * day, false, true, []string{automatic + "7", byLeader}},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				r := w.start()
				r.award(leader, eagles, 5)
				r.stop()
				time.Sleep(c.at)
				r = w.start()
				if r.save(leader, "k", c.reset); c.more {
					r.award(leader, eagles, 2)
				}
				r.stop()
				time.Sleep(100*day - c.at)
				require.Equal(t, c.want, r.results())
			})
		})
	}
}

func TestStandingsAreKeptUntilALeaderDeletesThem(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		old := time.Now().AddDate(-10, 0, 0)
		for i, saved := range []scoresync.Standings{{ID: "kept"}, {ID: "automatic"}, {ID: "again", UserID: leader}} {
			saved.SectionID, saved.Key, saved.Name, saved.SavedAt = scouts, saved.ID, saved.ID, old.Add(time.Duration(i)*time.Hour)
			require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{Standings: &saved}))
		}
		names := func() (names []string) {
			list, err := r.Standings(t.Context(), leader, scouts)
			require.NoError(t, err)
			for _, saved := range list {
				names = append(names, saved.Name)
			}
			return names
		}
		require.NoError(t, r.Cleanup(t.Context(), 400*24*time.Hour))
		require.ErrorIs(t, r.DeleteStandings(t.Context(), otherLeader, osmtest.Cubs, "again"), patrolcache.ErrNoAccess)
		require.NoError(t, r.DeleteStandings(t.Context(), leader, osmtest.Cubs, "again"))
		require.Equal(t, []string{"again", "kept"}, names())

		for range 2 {
			require.NoError(t, r.DeleteStandings(t.Context(), otherLeader, scouts, "again"))
			require.Equal(t, []string{"kept"}, names(), "what the leader had saved again goes too")
		}
	})
}

func TestAPatrolThatIsEmptiedKeepsItsPlaceWhileItHasPoints(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		const disbanded = 599
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: disbanded, Name: "Ravens", Points: 70})
		r := w.start()
		r.award(leader, owls, 9)
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: owls, Name: "Owls", Points: 9})
		r.award(leader, eagles, 1) // This reads OSM.
		assert.EqualValues(t, 9, r.shown(owls).Score)
		assert.Zero(t, r.shown(disbanded), "it was never seen with members")
		r.award(leader, owls, -9)
		assert.Zero(t, r.shown(owls))
	})
}
