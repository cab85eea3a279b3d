package scoresync_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

// line returns a patrol's opening total and each later one. It checks that the statement sums to the last.
func (r *replica) line(patrolID int64, period scoresync.Period) (totals []int64) {
	t := r.w.t
	t.Helper()
	all, err := r.Series(t.Context(), leader, scouts, period)
	require.NoError(t, err)
	i := slices.IndexFunc(all, func(s scoresync.Series) bool { return s.PatrolID == patrolID })
	require.GreaterOrEqual(t, i, 0, "the patrol has a line")
	totals = append(totals, all[i].Opening)
	for _, step := range all[i].Steps {
		totals = append(totals, step.Total)
	}
	var sum int64
	for entry, err := range r.Statement(t.Context(), leader, scouts, period) {
		require.NoError(t, err)
		if entry.PatrolID == patrolID {
			sum += entry.Change
		}
	}
	require.Equal(t, totals[len(totals)-1], sum, "the statement sums to the last total")
	return totals
}

func (r *replica) awardAged(points int64, age time.Duration) scoresync.Award {
	sub := submission(leader, fmt.Sprint(r.w.keys.Add(1)), update(eagles, points))
	sub.Age = age
	return r.submit(sub).Awards[0]
}

func TestALateAwardIsInTheTotalsFromWhenItWasMade(t *testing.T) {
	eachBackend(t, func(t *testing.T, w *world) {
		r := w.start()
		w.osm.SetTotal(scouts, owls, 9)
		for _, award := range [][2]int64{{6, 80}, {30, 25}, {105, 0}, {5, 20}} {
			r.awardAged(award[0], time.Duration(award[1])*day)
		}
		w.settlesAt(eagles, 146)
		between := func(from, to time.Duration) scoresync.Period {
			return scoresync.Period{From: time.Now().Add(-from * day), To: time.Now().Add(-to * day)}
		}
		require.Equal(t, []int64{6, 36, 41}, r.line(eagles, between(27, 19)))
		require.Equal(t, []int64{41}, r.line(eagles, between(19, 10)))
		require.Equal(t, []int64{146}, r.line(eagles, between(-1, -2)))
		require.Equal(t, []int64{0, 6, 36, 41, 146}, r.line(eagles, scoresync.Period{}))
		require.Equal(t, []int64{9}, r.line(owls, between(27, 19)), "a patrol with no award has its line")
	})
}

func TestALongSeriesKeepsItsPeaksAndItsEnd(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		for i := range 8 {
			r.submit(submission(leader, fmt.Sprint("many", i), slices.Repeat([]scoresync.Update{update(eagles, 1)}, 100)...))
		}
		r.award(leader, eagles, -700)
		w.settlesAt(eagles, 100)
		line := r.line(eagles, scoresync.Period{})
		require.LessOrEqual(t, len(line), 601)
		require.Equal(t, []int64{800, 100}, []int64{slices.Max(line), line[len(line)-1]})
	})
}

// diary does things to the Eagles' total, and notes each total that they then have.
type diary struct {
	*replica
	random  *rand.Rand
	opening int64
	steps   []scoresync.Step
	// setAt is when the total was last edited or reset.
	setAt time.Time
	// watched has the targets of the writes that OSM never confirmed.
	watched []int64
	log     []string
}

func (d *diary) total() int64 {
	if len(d.steps) == 0 {
		return d.opening
	}
	return d.steps[len(d.steps)-1].Total
}

// added notes points that belong at a time, and so in every total since.
func (d *diary) added(points int64, at time.Time) {
	i, before := 0, d.opening
	for ; i < len(d.steps) && !d.steps[i].At.After(at); i++ {
		before = d.steps[i].Total
	}
	d.steps = slices.Insert(d.steps, i, scoresync.Step{At: at, Total: before})
	for ; i < len(d.steps); i++ {
		d.steps[i].Total += points
	}
}

func (d *diary) set(total int64) {
	d.setAt = time.Now()
	if total != d.total() {
		d.added(total-d.total(), d.setAt)
	}
}

// unwatched returns the first total, from this one up, that is no watched
// write's target. An edit to such a target cannot be told from that write landing late.
func (d *diary) unwatched(total int64) int64 {
	for slices.Contains(d.watched, total) {
		total++
	}
	return total
}

func (d *diary) give(age time.Duration) scoresync.Award {
	points, made := 1+d.random.Int64N(40), time.Now().Add(-age)
	if made.Before(d.setAt) {
		made = d.setAt
	}
	d.added(points, made)
	return d.awardAged(points, age)
}

func (d *diary) takeBack(award scoresync.Award) {
	_, err := d.Undo(d.w.t.Context(), scoresync.UndoRequest{AwardID: award.ID, UserID: leader, Background: true})
	require.NoError(d.w.t, err)
}

func (d *diary) pause() {
	time.Sleep(time.Duration(240+d.random.Int64N(60)) * time.Second)
}

// doubt loses the reply to an award, and has the total edited before the write is checked.
func (d *diary) doubt(answer scoresync.Action) {
	d.watched = append(d.watched, d.total()+30)
	edited := d.unwatched(d.total() + 100 + d.random.Int64N(50))
	d.w.breakWrite(osmtest.Fault{Effect: osmtest.LostRequest})
	award := d.awardAged(30, 0)
	if answer == scoresync.ActionCounted {
		d.added(30, award.MadeAt)
	}
	d.w.osm.SetTotal(scouts, eagles, edited)
	d.w.until("there is a question", func() bool { return d.w.count(scoresync.StatusConflict) == 1 })
	if d.set(edited); answer == scoresync.ActionRetry {
		d.added(30, d.setAt)
	}
	if d.pause(); d.random.IntN(2) == 0 {
		d.give(0)
		d.pause()
	}
	d.answer(d.w.conflict(), answer)
}

// goBack lets a write land after its retry and another award.
func (d *diary) goBack(answer scoresync.Action) {
	d.w.breakWrite(osmtest.Fault{Effect: osmtest.LateWrite})
	d.give(0)
	d.pause()
	old, lost := d.total(), d.give(0).Points
	d.watched = append(d.watched, old)
	d.pause()
	d.w.osm.LandWrites()
	d.look()
	d.set(old)
	d.pause()
	if d.answer(d.w.question(), answer); answer == scoresync.ActionRetry {
		d.added(lost, time.Now())
	}
}

func (d *diary) act() {
	w := d.w
	actions := []struct {
		name string
		do   func()
	}{
		{"award", func() { d.give(0) }},
		{"late award", func() { d.give(time.Duration(1+d.random.Int64N(200))*7*time.Hour + time.Millisecond) }},
		{"edit", func() {
			d.set(d.unwatched(d.total() - 50 - d.random.Int64N(50)))
			w.osm.SetTotal(scouts, eagles, d.total())
			d.look()
		}},
		{"undo", func() {
			award := d.give(0)
			d.pause()
			d.added(-award.Points, time.Now())
			d.takeBack(award)
		}},
		{"undo unsent", func() {
			mend := w.osm.Inject(osmtest.Fault{Effect: osmtest.Unreachable, Times: osmtest.Always})
			d.takeBack(d.awardAged(500, 0))
			mend()
		}},
		{"refused", func() {
			w.breakWrite(osmtest.Fault{Effect: osmtest.BadRequest})
			d.awardAged(700, 0)
		}},
		{"counted", func() { d.doubt(scoresync.ActionCounted) }},
		{"added again", func() { d.doubt(scoresync.ActionRetry) }},
		{"went back", func() { d.goBack(scoresync.ActionCounted) }},
		{"put back", func() { d.goBack(scoresync.ActionRetry) }},
	}
	action := actions[d.random.IntN(len(actions))]
	d.log = append(d.log, action.name)
	action.do()
	d.pause()
	require.Equal(w.t, d.total(), d.look().Score, "the diary is wrong after %v", d.log)
}

// want returns what replica.line should.
func (d *diary) want(period scoresync.Period) []int64 {
	totals := []int64{d.opening}
	for _, step := range d.steps {
		if step.At.Before(period.From) {
			totals[0] = step.Total
		} else if period.To.IsZero() || step.At.Before(period.To) {
			totals = append(totals, step.Total)
		}
	}
	return totals
}

var seriesSeeds = flag.Uint64("series-seeds", 25, "how many random histories to check the series of")

func TestEveryPointOfASeriesIsATotalThatTheLedgerHad(t *testing.T) {
	t.Parallel()
	for seed := range *seriesSeeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				w.idleCheaply()
				d := &diary{replica: w.start(), random: rand.New(rand.NewPCG(seed, 25)), opening: 32}
				w.osm.SetTotal(scouts, eagles, d.opening)
				d.look()
				start := time.Now()
				for range 10 {
					d.act()
				}
				if d.random.IntN(2) == 0 {
					_, _, err := d.SaveStandings(t.Context(), scoresync.StandingsRequest{UserID: leader, SectionID: scouts, Key: "k", Name: "Autumn", Reset: true})
					require.NoError(t, err)
					d.set(0)
					d.pause()
				}
				w.osm.Inject(osmtest.Fault{Effect: osmtest.Unreachable, Times: osmtest.Always})
				d.give(0) // This one is still owed.

				require.Equal(t, d.want(scoresync.Period{}), d.line(eagles, scoresync.Period{}), "%v", d.log)
				// A period is cut just before and after each step, where it is most likely to go wrong.
				cuts := []time.Time{start.Add(-day), time.Now().Add(day)}
				for _, step := range d.steps {
					cuts = append(cuts, step.At.Add(-2*time.Minute-time.Second/2), step.At.Add(2*time.Minute+time.Second/2))
				}
				for _, cut := range cuts {
					from, to := cut, cuts[d.random.IntN(len(cuts))]
					if to.Before(from) {
						from, to = to, from
					}
					for _, period := range []scoresync.Period{{From: from, To: to}, {From: cut}} {
						require.Equal(t, d.want(period), d.line(eagles, period), "%v over %v", d.log, period)
					}
				}
			})
		})
	}
}
