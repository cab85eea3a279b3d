package manage_test

import (
	"fmt"
	"net/http"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board/device"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const displayPath = "/api/admin/sections/9001/display"

func setDisplay(l servertest.Leader, body string) manage.Display {
	return servertest.Decode[manage.Display](l.Do(http.MethodPatch, displayPath, body).Want(http.StatusOK))
}

// onShow returns the patrols that a board gets, in its order, each with the number that it would show.
func onShow(b servertest.Board) string {
	var rows []string
	for _, p := range b.Scores().Patrols {
		rows = append(rows, fmt.Sprint(p.Name, " ", p.Score+p.PendingDelta))
	}
	return fmt.Sprint(rows)
}

func TestHiddenScoresReachNoBoardAndNoLinkOnAnyReplica(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		a, b := c.StartTwo()
		leader, colleague := a.SignIn(osmtest.Leader), b.SignIn(osmtest.OtherLeader)
		hall, adapter, link, cubs := leader.Pair(osmtest.Scouts), leader.PairAs("scoreboard-rpi", osmtest.Scouts), leader.MakeLink(osmtest.Scouts), leader.Pair(osmtest.Cubs)
		leader.Award(osmtest.Eagles, 777).Want(http.StatusOK)
		socket := hall.Connect()

		assert.True(t, setDisplay(colleague, `{"hidden": true}`).Hidden)
		socket.Until(`{"type":"refresh-scores"}`)
		for _, screen := range []servertest.Board{hall, adapter, link, link.On(b)} {
			got := screen.Scores()
			assert.Equal(t, []any{"Scouts", []scores.Patrol{}, &device.BoardDisplay{Hidden: true}}, []any{got.Section.Name, got.Patrols, got.Display})
			assert.True(t, got.CacheExpiresAt.After(got.CachedAt))
		}
		assert.Len(t, cubs.Scores().Patrols, 3)
		assert.EqualValues(t, 777, leader.Scores().Patrols[0].Score, "leaders still see them")

		// The reply's times move in steps, so this is repeated if a step falls within it.
		servertest.Await(t, "two replies in one step", func() bool {
			before := link.Get(path)
			leader.Award(osmtest.Owls, 5).Want(http.StatusOK)
			c.OSM.ResetCalls()
			after := link.Get(path)
			require.Zero(t, c.OSM.Count())
			if !servertest.Decode[device.BoardScores](after).CachedAt.Truncate(10 * time.Second).Equal(servertest.Decode[device.BoardScores](before).CachedAt) {
				return false
			}
			require.Equal(t, []string{before.Body, before.Header.Get("ETag")}, []string{after.Body, after.Header.Get("ETag")})
			return true
		})

		setDisplay(leader, `{"hidden": false}`)
		assert.Nil(t, link.On(b).Scores().Display)
		assert.Contains(t, onShow(link), "Eagles 777")
	})
}

func TestARevealGoesFromLastToFirstOneStepForAnyNumberOfTaps(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		for patrol, total := range map[int64]int64{501: 40, 502: -3, 503: 10, 504: 10, 505: 40, 506: 20} {
			c.OSM.SetTotal(osmtest.Scouts, patrol, total)
		}
		c.Set("SYNC_DEBOUNCE=1h")
		a, b := c.StartTwo()
		leader, colleague := a.SignIn(osmtest.Leader), b.SignIn(osmtest.OtherLeader)
		link, adapter := leader.MakeLink(osmtest.Scouts), leader.PairAs("scoreboard-rpi", osmtest.Scouts)
		leader.InBackground().Award(osmtest.Owls, 1).Want(http.StatusAccepted)
		leader.Do(http.MethodPatch, displayPath, `{"reveal": 1}`).WantError(http.StatusConflict, "changed", "not hidden")
		setDisplay(leader, `{"hidden": true, "days": 30}`)

		var last manage.Display
		for i, step := range []struct {
			shown     string
			nextPlace int
		}{
			{"[Foxes -3]", 4},
			{"[Foxes -3 Hawks 10 Otters 10]", 3},
			{"[Foxes -3 Hawks 10 Otters 10 Wolves 20]", 2},
			{"[Eagles 40 Foxes -3 Hawks 10 Otters 10 Wolves 20]", 1},
			{"[Eagles 40 Foxes -3 Hawks 10 Otters 10 Owls 41 Wolves 20]", 0},
		} {
			var taps sync.WaitGroup
			for _, phone := range []servertest.Leader{leader, colleague, leader} {
				taps.Go(func() {
					assert.Equal(t, http.StatusOK, phone.Do(http.MethodPatch, displayPath, fmt.Sprintf(`{"reveal": %d}`, i+1)).Status)
				})
			}
			taps.Wait()
			leader.InBackground().Award(502, 100).Want(http.StatusAccepted) // It comes too late to count.
			last = setDisplay(colleague, `{"reveal": 1}`)
			assert.Equal(t, []int{i + 1, step.nextPlace}, []int{last.Revealed, last.NextPlace})
			assert.Equal(t, step.shown, onShow(link.On(b)))
			assert.Len(t, regexp.MustCompile(`"score"`).FindAllString(link.Get(path).Body, -1), len(link.Scores().Patrols))
			assert.Equal(t, "[{501 Eagles} {502 Foxes} {503 Hawks} {504 Otters} {505 Owls} {506 Wolves}]", fmt.Sprint(link.Scores().Display.Lineup))
		}
		assert.Equal(t, "Owls", adapter.Scores().Patrols[0].Name)
		assert.WithinDuration(t, time.Now().Add(15*time.Minute), *last.Until, 5*time.Minute)
		leader.Do(http.MethodPatch, displayPath, `{"reveal": 6}`).WantError(http.StatusBadRequest, "invalid_request", "Every place")

		setDisplay(leader, `{"hidden": true}`)
		colleague.Do(http.MethodPatch, displayPath, `{"reveal": 3}`).WantError(http.StatusConflict, "changed", "hidden again")
		assert.Equal(t, "[]", onShow(link))
	})
}

func TestTonightsPointsTakeThePlaceOfTotals(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		c.OSM.SetTotal(osmtest.Scouts, osmtest.Eagles, 500)
		leader := c.Start("SYNC_DEBOUNCE=1h").SignIn(osmtest.Leader)
		hall := leader.Pair(osmtest.Scouts)
		leader.Sending("X-Award-Age", "86400").Award(osmtest.Eagles, 70).Want(http.StatusOK)
		leader.Award(osmtest.Eagles, 3).Want(http.StatusOK)
		leader.InBackground().Award(osmtest.Owls, 5).Want(http.StatusAccepted)
		hall.Scores()

		c.OSM.ResetCalls()
		assert.True(t, setDisplay(leader, `{"tonight": true}`).Tonight)
		assert.Equal(t, "[Eagles 3 Foxes 0 Hawks 0 Otters 0 Owls 5 Wolves 0]", onShow(hall))
		assert.True(t, hall.Scores().Patrols[4].HasPending)
		setDisplay(leader, `{"hidden": true}`)
		setDisplay(leader, `{"reveal": 1}`)
		setDisplay(leader, `{"tonight": false}`)
		setDisplay(leader, `{"reveal": 2}`)
		assert.Equal(t, "[Eagles 3 Foxes 0 Hawks 0 Otters 0 Wolves 0]", onShow(hall))
		assert.True(t, hall.Scores().Display.Tonight, "a reveal keeps to what it began with")
		assert.Zero(t, c.OSM.Count())
	})
}

func TestEachLeadersGameTeamsHaveADisplayOfTheirOwn(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const games = "/api/admin/sections/0/display"
		atNoon(c)
		r := c.Start()
		leader, colleague := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		addTeam(colleague, "Ninjas")
		leader.Do(http.MethodPatch, games, `{"hidden": true, "tonight": true}`).Want(http.StatusOK)
		leader.Do(http.MethodPatch, games, `{"reveal": 1}`).WantError(http.StatusBadRequest, "invalid_request", "no patrols")
		addTeam(leader, "Pirates")
		hall := leader.Pair(0)
		assert.Equal(t, []string{"[]", "[Ninjas 0]"}, []string{onShow(hall), onShow(colleague.Pair(0))})
		leader.Do(http.MethodPatch, games, `{"reveal": 1}`).Want(http.StatusOK)
		assert.Equal(t, "[Pirates 0]", onShow(hall))

		for body, mention := range map[string]string{
			`{"days": 2}`: "days", `{"hidden": true, "days": 93}`: "days", `{"reveal": -1}`: "reveal", `{"reveal": 1, "hidden": false}`: "reveal", `{"hidden": "no"}`: "hidden",
		} {
			leader.Do(http.MethodPatch, games, body).WantError(http.StatusBadRequest, "invalid_request", mention)
		}
		assert.Equal(t, "[Pirates 0]", onShow(hall))
	})
}

func TestADisplayOutlastsARestartAndEndsByItself(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		first := c.Start()
		leader := first.SignIn(osmtest.Leader)
		hall := leader.Pair(osmtest.Scouts)
		setDisplay(leader, `{"hidden": true}`)
		first.Stop()
		second := c.Start()
		assert.Equal(t, "[]", onShow(hall.On(second)))

		db := testenv.Wrap(t, testenv.Open(t, c.Settings["DATABASE_URL"]))
		store := scores.NewSettingsStore(db, func(scores.Scope) {})
		endAt := func(tonight, hiding time.Time) {
			_, err := store.ChangeDisplay(t.Context(), scores.Scope{SectionID: osmtest.Scouts}, func(d *scores.Display) error {
				*d = scores.Display{TonightUntil: tonight, Hiding: scores.Hiding{Until: hiding, SectionName: "Left over"}}
				return nil
			})
			require.NoError(t, err)
			require.NoError(t, store.DeleteEndedDisplays(t.Context()))
		}
		past, soon := time.Now().Add(-time.Second), time.Now().Add(3*time.Minute).Truncate(time.Second)
		endAt(soon, past)
		got := hall.On(second).Scores()
		assert.Equal(t, []any{6, &device.BoardDisplay{Tonight: true}, soon.UTC()}, []any{len(got.Patrols), got.Display, got.CacheExpiresAt})
		endAt(past, past)
		assert.Nil(t, hall.On(second).Scores().Display)
		assert.NotContains(t, c.Dump(), "Left over")
	})
}

func TestARevealOfTonightsPointsLeavesTheTotalsHidden(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		leader := c.Start().SignIn(osmtest.Leader)
		hall := leader.Pair(osmtest.Scouts)
		setDisplay(leader, `{"hidden": true, "tonight": true}`)
		assert.Nil(t, setDisplay(leader, `{"reveal": 1}`).HiddenAgainUntil, "hiding for one night ends with its reveal")
		chosen := setDisplay(leader, `{"hidden": true, "days": 29}`).Until
		assert.Equal(t, chosen, setDisplay(leader, `{"reveal": 1}`).HiddenAgainUntil)
		assert.Len(t, hall.Scores().Patrols, 6)

		store := scores.NewSettingsStore(testenv.Wrap(t, testenv.Open(t, c.Settings["DATABASE_URL"])), func(scores.Scope) {})
		_, err := store.ChangeDisplay(t.Context(), scores.Scope{SectionID: osmtest.Scouts}, func(d *scores.Display) error {
			d.TonightUntil, d.Hiding.Until = time.Time{}, time.Now().Add(-time.Second)
			return nil
		})
		require.NoError(t, err)
		require.NoError(t, store.DeleteEndedDisplays(t.Context()))
		assert.Equal(t, manage.Display{Hidden: true, Until: chosen}, setDisplay(leader, `{}`))
		assert.Equal(t, "[]", onShow(hall))
	})
}

func TestAReasonReachesOnlyBoardsAndOnlyWhileItStands(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		atNoon(c)
		a, b := c.StartTwo()
		leader := a.SignIn(osmtest.Leader)
		hall, adapter, link := leader.Pair(osmtest.Scouts).On(b), leader.PairAs("scoreboard-rpi", osmtest.Scouts), leader.MakeLink(osmtest.Scouts)
		award := func(note string) string {
			leader.InBackground().Sending("X-Idempotency-Key", note).Post("/api/admin/sections/9001/scores", fmt.Sprintf(`{"updates": [{"patrolId": "501", "points": 5, "note": %q}]}`, note)).Want(http.StatusAccepted)
			return leader.History()[0].ID
		}
		first := award("Sam's knots")
		assert.NotContains(t, hall.Get(path).Body, "Sam", "it is off by default")

		leader.Do(http.MethodPut, "/api/admin/sections/9001/settings", `{"showReasons": true}`).Want(http.StatusOK)
		second := award("Sam's fire")
		got := hall.Scores()
		assert.Equal(t, map[string]device.BoardReason{"501": {Points: 5, Note: "Sam's fire"}}, got.Reasons)
		assert.WithinDuration(t, time.Now(), got.CacheExpiresAt, 32*time.Second, "the board asks again when it is due to go")
		// Replies are shared among those who ask at once.
		var asking sync.WaitGroup
		for range 10 {
			asking.Go(func() { hall.Get(path) })
			for _, screen := range []servertest.Board{link.On(b), adapter} {
				asking.Go(func() { assert.NotContains(t, screen.Get(path).Want(http.StatusOK).Body, "Sam") })
			}
		}
		asking.Wait()

		for _, change := range []string{`{"hidden": true}`, `{"reveal": 1}`, `{"reveal": 2}`} {
			setDisplay(leader, change)
			assert.NotContains(t, hall.On(a).Get(path).Body, "Sam", change)
		}
		setDisplay(leader, `{"hidden": false}`)
		leader.Undo(second)
		assert.Equal(t, "Sam's knots", hall.On(a).Scores().Reasons["501"].Note)
		leader.Do(http.MethodDelete, "/api/admin/awards/"+first+"/note", "").Want(http.StatusNoContent)
		assert.NotContains(t, hall.On(a).Get(path).Body, "Sam")
	})
}
