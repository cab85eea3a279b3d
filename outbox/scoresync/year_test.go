package scoresync_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// year takes the Scouts through terms that are named T1, T2 and so on.
type year struct {
	*replica
	term, saves int
}

func startYear(w *world) *year {
	y := &year{replica: w.start()}
	y.nextTerm()
	return y
}

// nextTerm replaces the running term, and has the service notice that.
func (y *year) nextTerm() {
	y.term++
	day := func(n int) string { return time.Now().AddDate(0, 0, n).Format(time.DateOnly) }
	y.w.osm.SetTerms(scouts, osmclient.Term{ID: int64(400 + y.term), Name: fmt.Sprint("T", y.term), Start: day(-1), End: day(90)})
	y.signIn(leader)
	y.read()
}

// read has OSM read now, by awards that cancel out.
func (y *year) read() {
	time.Sleep(time.Millisecond)
	y.award(leader, osmtest.Wolves, 1)
	y.award(leader, osmtest.Wolves, -1)
	time.Sleep(time.Millisecond)
}

func (y *year) end(name string, reset bool) scoresync.Standings {
	y.w.t.Helper()
	y.saves++
	time.Sleep(time.Millisecond)
	saved, _, err := y.SaveStandings(y.w.t.Context(), scoresync.StandingsRequest{UserID: leader, SectionID: scouts, Key: fmt.Sprint("end", y.saves), Name: name, Reset: reset})
	require.NoError(y.w.t, err)
	time.Sleep(time.Millisecond)
	return saved
}

func (y *year) list() []scoresync.Standings {
	list, err := y.Standings(y.w.t.Context(), leader, scouts)
	require.NoError(y.w.t, err)
	return list
}

// ids returns those of the standings with the names.
func (y *year) ids(names ...string) (ids []string) {
	for _, one := range y.list() {
		if slices.Contains(names, one.Name) {
			ids = append(ids, one.ID)
		}
	}
	return ids
}

// sum saves a sum, and returns its patrols that have points.
func (y *year) sum(by scoresync.Method, names ...string) string {
	y.w.t.Helper()
	y.saves++
	sum, err := y.SaveSum(y.w.t.Context(), scoresync.SumRequest{UserID: leader, SectionID: scouts, Key: fmt.Sprint("sum", y.saves), Name: "Year", IDs: y.ids(names...), By: by})
	require.NoError(y.w.t, err)
	return table(sum)
}

func table(s scoresync.Standings) string {
	var rows []string
	for _, p := range s.Patrols {
		if p.Total != 0 {
			rows = append(rows, fmt.Sprintf("%d. %s %d", p.Place, p.Name, p.Total))
		}
	}
	return strings.Join(rows, ", ")
}

func (y *year) wantToEnd(name string) {
	y.w.t.Helper()
	got, err := y.TermToEnd(y.w.t.Context(), leader, scouts)
	require.NoError(y.w.t, err)
	require.Equal(y.w.t, name, got)
}

func TestAYearCountsEachPointOnceHoweverItsTermsEnded(t *testing.T) {
	zeroInOSM := func(y *year) {
		for _, id := range []int64{eagles, foxes} {
			y.w.osm.SetTotal(scouts, id, 0)
		}
		y.read()
	}
	endings := []func(y *year, name string){
		func(y *year, _ string) { y.nextTerm() },
		func(y *year, _ string) { y.nextTerm(); zeroInOSM(y) },
		func(y *year, _ string) { zeroInOSM(y); y.nextTerm() },
		func(y *year, name string) { y.end(name, true); y.nextTerm() },
		func(y *year, name string) { y.end(name, false); y.nextTerm() },
		func(y *year, name string) { y.end(name, false); zeroInOSM(y); y.nextTerm() },
		func(y *year, name string) { y.nextTerm(); y.end(name, true) },
		func(y *year, name string) { y.nextTerm(); y.end(name, false) },
	}
	for seed := range uint64(40) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				y, random, want := startYear(w), rand.New(rand.NewPCG(seed, 0)), map[int64]int64{}
				var picked []string
				for term := range 5 {
					name, counts := fmt.Sprint("T", y.term), term != int(seed%5)
					for half := range 2 {
						for _, id := range []int64{eagles, foxes} {
							points := 1 + random.Int64N(50)
							if y.award(leader, id, points); counts {
								want[id] += points
							}
						}
						if half == 0 && random.IntN(2) == 0 {
							if y.end("Half of "+name, false); counts && random.IntN(2) == 0 {
								picked = append(picked, "Half of "+name)
							}
						}
					}
					if endings[random.IntN(len(endings))](y, name); counts {
						picked = append(picked, name)
					} else if random.IntN(2) == 0 {
						require.NoError(t, y.DeleteStandings(t.Context(), leader, scouts, y.ids(name)[0]))
					}
				}
				got := y.sum(scoresync.ByPoints, picked...)
				require.Regexp(t, fmt.Sprintf(`Eagles %d\b`, want[eagles]), got)
				require.Regexp(t, fmt.Sprintf(`Foxes %d\b`, want[foxes]), got)
			})
		})
	}
}

func TestRenamedEmptiedAndDeletedPatrolsKeepTheirPartOfAYear(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		y := startYear(w)
		y.submit(submission(leader, "first", update(eagles, 100), update(foxes, 10), update(owls, 5)))
		y.nextTerm()
		y.submit(submission(leader, "second", update(eagles, 1), update(foxes, 7), update(owls, 8)))
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: eagles, Name: "Kestrels", Members: 2, Points: 101})
		w.osm.SetPatrol(scouts, osmclient.Patrol{ID: foxes, Name: "Foxes", Points: 17})
		w.osm.RemovePatrol(scouts, owls)
		require.Equal(t, "1. Kestrels 101, 2. Foxes 17, 3. Owls 13", table(y.end("T2", false)))
		y.nextTerm()
		y.award(leader, osmtest.Hawks, 3)
		require.Equal(t, "1. Kestrels 101, 2. Foxes 17, 3. Hawks 3", table(y.end("T3", false)), "the Owls had no part in this term")

		require.Equal(t, "1. Kestrels 101, 2. Foxes 17, 3. Owls 13, 4. Hawks 3", y.sum(scoresync.ByPoints, "T1", "T2", "T3"))
		require.Equal(t, "1. Owls 8, 2. Foxes 7, 3. Hawks 3, 4. Kestrels 1", y.sum(scoresync.ByPoints, "T2", "T3"))
		require.Equal(t, "1. Foxes 10, 1. Kestrels 10, 1. Owls 10, 4. Hawks 6, 4. Otters 6, 4. Wolves 6", y.sum(scoresync.ByPlaces, "T1", "T2"))

		require.NoError(t, y.RenameStandings(t.Context(), leader, scouts, y.ids("T1")[0], "Autumn"))
		require.NoError(t, y.DeleteStandings(t.Context(), leader, scouts, y.ids("T2")[0]))
		sum := y.list()[0]
		require.Len(t, sum.Winners(), 3)
		require.Equal(t, []string{"Autumn", "T2"}, []string{sum.Sum.Terms[0].Name, sum.Sum.Terms[1].Name})
		require.EqualValues(t, 6, sum.Sum.Terms[1].Scores[owls])
	})
}

func TestATermThatWasSavedTwiceIsRankedOnce(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		y := startYear(w)
		y.award(leader, eagles, 50)
		y.end("Autumn", false)
		y.award(leader, foxes, 1)
		y.nextTerm()
		y.award(leader, eagles, 5)
		y.end("Spring", false)
		y.end("Spring, with a reset", true)
		require.Regexp(t, `^1. Eagles 12, 2. Foxes 10, 3. Hawks 9`, y.sum(scoresync.ByPlaces, "Autumn", "T1", "Spring", "Spring, with a reset"))
	})
}

func TestAResetInOSMIsNoticedAfterPointsWereGivenThere(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		y := startYear(w)
		y.submit(submission(leader, "first", update(eagles, 100), update(foxes, 90)))
		y.nextTerm()
		w.osm.SetTotal(scouts, eagles, 4)
		w.osm.SetTotal(scouts, foxes, 85) // This one is a penalty.
		y.end("T2", false)
		require.Equal(t, "1. Eagles 104, 2. Foxes 85", y.sum(scoresync.ByPoints, "T1", "T2"))
	})
}

func TestATermThatWasResetInOSMOnItsLastNightKeepsItsResult(t *testing.T) {
	for name, tc := range map[string]struct {
		zeroed     []int64
		daysBefore time.Duration
		term, year string
	}{
		"a reset":         {[]int64{eagles, foxes}, 5, "1. Eagles 100, 2. Foxes 90", "1. Eagles 100, 2. Foxes 97"},
		"a penalty":       {[]int64{eagles}, 5, "1. Foxes 93", "1. Foxes 97"},
		"a mid-term wipe": {[]int64{eagles, foxes}, 20, "1. Foxes 3", "1. Foxes 7"},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				w.idleCheaply()
				y := startYear(w)
				y.submit(submission(leader, "first", update(eagles, 100), update(foxes, 90)))
				for _, id := range tc.zeroed {
					w.osm.SetTotal(scouts, id, 0)
					y.read()
				}
				y.award(leader, foxes, 3)
				time.Sleep(tc.daysBefore * 24 * time.Hour)
				y.nextTerm()
				require.Equal(t, tc.term, table(y.list()[0]))
				y.award(leader, foxes, 4)
				y.end("T2", false)
				require.Equal(t, tc.year, y.sum(scoresync.ByPoints, "T1", "T2"))
			})
		})
	}
}

func TestAYearCountsOnceThePointsThatAResetFailedToTakeOff(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		y := startYear(w)
		y.award(leader, eagles, 50)
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		y.end("T1", true)
		w.until("the reset fails", func() bool { return w.count(scoresync.StatusFailed) == 1 })
		y.answer(w.history()[0], scoresync.ActionDiscard)
		y.nextTerm()
		y.award(leader, eagles, 10)
		y.end("T2", false)
		require.Equal(t, "1. Eagles 60", y.sum(scoresync.ByPoints, "T1", "T2"))
	})
}

func TestStandingsFromAnEarlierReleaseAddUp(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		y := &year{replica: w.start()}
		for i, old := range []scoresync.Standings{
			{Name: "Autumn", TermID: 1, Patrols: []scoresync.Standing{{Total: 10}}},
			{Name: "Half term", TermID: 2, Patrols: []scoresync.Standing{{Total: 30}}},
			{Name: "Spring", TermID: 2, Patrols: []scoresync.Standing{{Total: 110}}},
			{Name: "Spring", TermID: 3, Patrols: []scoresync.Standing{{Total: 110}}, UserID: leader, Reset: true},
			{Name: "Summer", TermID: 3, Patrols: []scoresync.Standing{{Total: 1000}}},
		} {
			old.ID, old.Key, old.SectionID, old.SavedAt = fmt.Sprint(i), fmt.Sprint(i), scouts, time.Now().AddDate(-1, i, 0)
			old.Patrols[0].PatrolID, old.Patrols[0].Name = eagles, "Eagles"
			require.NoError(t, w.Ledger.Commit(t.Context(), scoresync.Change{Standings: &old}))
		}
		require.Equal(t, "1. Eagles 1100", y.sum(scoresync.ByPoints, "Spring", "Summer"))
		require.Equal(t, "1. Eagles 1110", y.sum(scoresync.ByPoints, "Autumn", "Half term", "Spring", "Summer"))
	})
}

func TestAResetOnTheFirstNightOfATermEndsTheLastOne(t *testing.T) {
	for name, c := range map[string]struct {
		tonight int64
		typed   string
		term    int64
		want    []string
	}{
		"under the name that is offered": {0, "T1", 401, []string{"T1 by 4101: 1. Eagles 5"}},
		"under a name of the leader's":   {0, "Autumn", 401, []string{"Autumn by 4101: 1. Eagles 5"}},
		"after the night's first award":  {2, "T1", 401, []string{"T1 by 4101: 1. Eagles 7", "T1 by 0: 1. Eagles 5"}},
		"unless it has the new name":     {0, "T2", 402, []string{"T2 by 4101: 1. Eagles 5", "T1 by 0: 1. Eagles 5"}},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				y := startYear(w)
				y.award(leader, eagles, 5)
				if y.nextTerm(); c.tonight != 0 {
					y.award(leader, eagles, c.tonight)
				}
				y.wantToEnd("T1")
				require.Equal(t, c.term, y.end(c.typed, true).TermID)
				require.Equal(t, c.want, y.results())
				y.wantToEnd("T2")
			})
		})
	}
}

func TestStandingsSayWhatIsUncertain(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		r.award(leader, eagles, 5)
		doubts := func(reset bool) []string {
			_, _, err := r.SaveStandings(t.Context(), scoresync.StandingsRequest{UserID: leader, SectionID: scouts, Key: "k", Name: "Autumn", Reset: reset, IfCertain: true})
			var uncertain *scoresync.UncertainError
			require.ErrorAs(t, err, &uncertain)
			return uncertain.Doubts
		}
		w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
		failed := r.award(leader, owls, 9).Awards[0]
		for _, reset := range []bool{false, true} {
			require.Equal(t, []string{"+9 to Owls is not in the total, and needs an answer."}, doubts(reset))
		}
		r.answer(failed, scoresync.ActionDiscard)
		w.osm.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
		require.Regexp(t, `^\[OSM could not be read, so any change made there since \d\d:\d\d on 1 January is missing.\]$`, fmt.Sprint(doubts(false)))
		require.Empty(t, r.results())
	})
}

func TestASumAndANewNameAreCheckedAndHappenOnce(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		y := startYear(w)
		require.Empty(t, y.end("Nobody scored", false).Winners())
		y.award(leader, eagles, 5)
		autumn := y.save(leader, "autumn", false)
		good := scoresync.SumRequest{UserID: leader, SectionID: scouts, Key: "k", Name: " The\tyear ", IDs: y.ids("Nobody scored", autumn.Name), By: scoresync.ByPoints}
		sum, err := y.SaveSum(t.Context(), good)
		require.NoError(t, err)
		require.Equal(t, sum, y.list()[0])
		for want, edit := range map[string]func(*scoresync.SumRequest){
			"2 to 60 different": func(r *scoresync.SumRequest) { r.IDs = []string{autumn.ID, autumn.ID} },
			"does not have":     func(r *scoresync.SumRequest) { r.SectionID = osmtest.Cubs },
			"a sum already":     func(r *scoresync.SumRequest) { r.IDs = []string{autumn.ID, sum.ID} },
			"points or places":  func(r *scoresync.SumRequest) { r.By = "" },
			"name must be":      func(r *scoresync.SumRequest) { r.Name = " " },
			"key was used":      func(r *scoresync.SumRequest) { r.Key, r.By = "k", scoresync.ByPlaces },
		} {
			req := good
			req.Key = "new"
			edit(&req)
			_, err := y.SaveSum(t.Context(), req)
			if want == "key was used" {
				want = scoresync.ErrKeyReused.Error()
			}
			require.ErrorContains(t, err, want)
		}

		require.ErrorContains(t, y.RenameStandings(t.Context(), leader, scouts, sum.ID, strings.Repeat("é", 61)), "name must be")
		require.ErrorIs(t, y.RenameStandings(t.Context(), leader, osmtest.Cubs, sum.ID, "Ours"), scoresync.ErrNoStandings)
		require.ErrorIs(t, y.RenameStandings(t.Context(), otherLeader, osmtest.Cubs, sum.ID, "Ours"), patrolcache.ErrNoAccess)
		for _, name := range []string{"First", " Second\n"} {
			for _, id := range []string{sum.ID, autumn.ID} {
				require.NoError(t, y.RenameStandings(t.Context(), otherLeader, scouts, id, name))
			}
		}
		// The phones that lost their replies try again.
		again, err := y.SaveSum(t.Context(), good)
		require.NoError(t, err)
		require.Equal(t, []string{sum.ID, autumn.ID}, []string{again.ID, y.save(leader, "autumn", false).ID})
		require.Equal(t, []string{"Second by 4101: 1. Eagles 5", "Second by 4101: 1. Eagles 5", "Nobody scored by 4101:"}, y.results())
	})
}
