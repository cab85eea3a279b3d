package e2e_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const (
	standingsPath = "/api/admin/sections/9001/standings"
	autumnReset   = `{"name": "Autumn", "reset": true}`
)

func endTerm(l servertest.Leader, key, body string) servertest.Reply {
	return l.With("X-Idempotency-Key", key).Post(standingsPath, body)
}

func savedStandings(l servertest.Leader) []leader.Standings {
	return servertest.Decode[leader.StandingsList](l.Get(standingsPath).Want(200)).Standings
}

// pointsAt returns the points of the awards that a path lists, newest first.
func pointsAt(l servertest.Leader, path string) (points []int64) {
	for _, a := range servertest.Decode[leader.AwardPage](l.Get(path).Want(200)).Awards {
		points = append(points, a.Points)
	}
	return points
}

func TestTwoLeadersEndingATermAtOnceMakeOneReset(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.Set("SYNC_INTERACTIVE_WAIT=20s").StartTwo()
		leaders := []servertest.Leader{a.SignIn(osmtest.Leader), b.SignIn(osmtest.OtherLeader)}
		for term := range 3 {
			before := receipt(leaders[0].Award(eagles, 5), 200).AwardIDs[0]
			c.OSM.SetTotal(osmtest.Scouts, foxes, -4000)
			replies := make([]servertest.Reply, 4)
			var phones sync.WaitGroup
			for i := range replies {
				phones.Go(func() { replies[i] = endTerm(leaders[i%2], fmt.Sprint(term, i), autumnReset) })
			}
			phones.Wait()

			list := savedStandings(leaders[1])
			require.Len(t, list, term+1)
			assert.Equal(t, leader.Standing{ID: "501", Name: "Eagles", Score: 5, Place: 1}, list[0].Patrols[0])
			assert.Equal(t, leader.Standing{ID: "502", Name: "Foxes", Score: -4000, Place: 6}, list[0].Patrols[5])
			for i, reply := range replies {
				if reply.Status != http.StatusCreated {
					assert.Regexp(t, `"(unsettled|already_reset)"`, reply.Want(409).Body)
					continue
				}
				again := endTerm(leaders[i%2].On(b), fmt.Sprint(term, i), autumnReset).Want(201)
				assert.Equal(t, "true", again.Header.Get("Idempotent-Replayed"))
				assert.Equal(t, list[0], servertest.Decode[leader.Standings](again))
			}
			assert.Equal(t, []int64{0, 0}, []int64{c.Total(eagles), c.Total(foxes)})
			leaders[1].Undo(before).WantError(409, "not_undoable", "reset")
		}
		list := savedStandings(leaders[0])
		leaders[1].Do(http.MethodDelete, standingsPath+"/"+list[0].ID, "").Want(204)
		assert.Equal(t, list[1:], savedStandings(leaders[0]))
	})
}

func TestStandingsSayWhyTheyAreRefused(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		scouter.Award(eagles, 5).Want(200)
		scouter.Post(standingsPath, autumnReset).WantError(400, "idempotency_key_required", "X-Idempotency-Key")
		endTerm(scouter, "k", `{"name": " ", "reset": true}`).WantError(400, "invalid_request", "name")
		scouter.With("X-Idempotency-Key", "k").Post("/api/admin/sections/0/standings", autumnReset).WantError(400, "invalid_request", "Game teams")
		assert.JSONEq(t, `{"standings": []}`, scouter.Get("/api/admin/sections/0/standings").Want(200).Body)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Endpoint: osmclient.EndpointPatrols})
		endTerm(scouter, "k", autumnReset).WantError(502, "upstream_error", "OSM")
		assert.Empty(t, savedStandings(scouter))

		c.OSM.Inject(osmtest.Fault{Effect: osmtest.RateLimited, Endpoint: writes})
		assert.EqualValues(t, "rate_limited", servertest.Decode[leader.Standings](endTerm(scouter, "k", autumnReset).Want(202)).Pending.Reason)
		endTerm(scouter, "k", `{"name": "Spring", "reset": true}`).WantError(422, "idempotency_key_reused", "key")
		endTerm(scouter, "another", autumnReset).WantError(409, "unsettled", "Another reset")
	})
}

func TestTermsAreAddedUpAndRenamed(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		var ids []any
		for i, body := range []string{autumnReset, `{"name": "Spring", "ifCertain": true}`} {
			scouter.Award(eagles, 5).Want(200)
			ids = append(ids, servertest.Decode[leader.Standings](endTerm(scouter, fmt.Sprint(i), body).Want(201)).ID)
		}
		addUp := func(format string, args ...any) servertest.Reply {
			return scouter.With("X-Idempotency-Key", "year").Post(standingsPath+"/sums", fmt.Sprintf(format, args...))
		}
		addUp(`{"name": "2026", "by": "points", "terms": [%q]}`, ids[0]).WantError(400, "invalid_request", "2 to 60")
		addUp(`{"name": "2026", "by": "points", "terms": [%q, "\u0000"]}`, ids[0]).WantError(400, "invalid_request", "deleted")
		addUp(`{"name": "2026", "by": "luck", "terms": [%q, %q]}`, ids...).WantError(400, "invalid_request", "by")
		addUp(`{"name": "\u200b", "by": "points", "terms": [%q, %q]}`, ids...).WantError(400, "invalid_request", "name")
		scouter.Do(http.MethodPatch, standingsPath+"/none", `{"name": "Gone"}`).WantError(404, "not_found", "deleted")
		scouter.Do(http.MethodPatch, fmt.Sprint(standingsPath, "/", ids[0]), `{"name": " "}`).WantError(400, "invalid_request", "name")
		require.Len(t, savedStandings(scouter), 2)

		for range 2 {
			addUp(`{"name": "2026", "by": "points", "terms": [%q, %q]}`, ids...).Want(201)
		}
		scouter.Do(http.MethodPatch, fmt.Sprint(standingsPath, "/", ids[0]), `{"name": " Autumn\n2025"}`).Want(204)
		list := savedStandings(scouter)
		require.Len(t, list, 3)
		assert.Equal(t, []string{"Eagles"}, list[0].Winners)
		assert.EqualValues(t, 10, list[0].Patrols[0].Score)
		assert.Equal(t, "Autumn 2025", list[0].Sum.Terms[0].Name)

		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Endpoint: osmclient.EndpointPatrols})
		endTerm(scouter, "summer", `{"name": "Summer", "ifCertain": true}`).WantError(409, "uncertain", "OSM could not be read")
	})
}

func TestHistoryAndExportForAPeriod(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		// Its days begin far from those of UTC.
		zone, err := time.LoadLocation("Pacific/Auckland")
		require.NoError(t, err)
		now := time.Now().In(zone)
		day := func(n int) string { return now.AddDate(0, 0, n).Format(time.DateOnly) }
		c.OSM.SetTerms(osmtest.Scouts, osmclient.Term{ID: 300, Name: "Summer", Start: day(-20), End: day(-5)},
			osmclient.Term{ID: 301, Name: "Autumn", Start: day(-4), End: day(30)}, osmclient.Term{ID: 302, Name: "Spring", Start: day(40), End: day(90)})
		scouter := c.Start("OSM_TIMEZONE=" + zone.String()).SignIn(osmtest.Leader)
		team := servertest.Decode[scores.Team](scouter.Post("/api/admin/adhoc/patrols", `{"name": "Pirates"}`).Want(201))
		autumn := time.Date(now.Year(), now.Month(), now.Day()-4, 0, 0, 0, 0, zone)
		for i, at := range []time.Time{autumn.Add(-10 * time.Minute), autumn.Add(10 * time.Minute)} {
			aged := scouter.Sending("X-Award-Age", fmt.Sprint(time.Since(at).Seconds()))
			aged.Award(eagles, int64(i+1)).Want(200)
			aged.With("X-Idempotency-Key", fmt.Sprint(i)).Post("/api/admin/sections/0/scores", fmt.Sprintf(`{"updates": [{"patrolId": %q, "points": %d}]}`, team.ID, i+1)).Want(200)
		}
		c.OSM.SetTotal(osmtest.Scouts, eagles, 50)
		scouter.Post(servertest.RefreshPath, "").Want(200)

		for query, want := range map[string][]int64{
			"": {2, 1}, "include=osm": {47, 2, 1}, "term=300&include=osm": {1}, "term=current&include=OSM": {47, 2}, "term=302": nil,
			"to=" + day(-5): {1}, "from=" + day(-4) + "&to=" + day(-4): {2}, "from=" + autumn.Format(time.RFC3339): {2},
		} {
			assert.Equal(t, want, pointsAt(scouter, servertest.AwardsPath+"?"+query), query)
			export := scouter.Get(servertest.AwardsPath + ".csv?" + query).Want(200).Body
			assert.Equal(t, 1+len(want), strings.Count(export, "\n")-strings.Count(export, "Brought forward"), query)
		}
		assert.Contains(t, scouter.Get(servertest.AwardsPath+".csv?include=osm").Body, ",Eagles,47,Changed in OSM,,applied,,3,50,")
		assert.Contains(t, scouter.Get(servertest.AwardsPath+".csv?include=osm&term=current").Body, ",Eagles,1,Brought forward,")
		for query, want := range map[string][]int64{"9001/series?term=current": {1, 3, 50}, "9001/series?hours=12": {3, 50}, "0/series?hours=1": {0, 1, 3}} {
			series := servertest.Decode[leader.SeriesList](scouter.Get("/api/admin/sections/" + query).Want(200)).Patrols[0]
			totals := []int64{series.Opening}
			for _, step := range series.Steps {
				totals = append(totals, step.Total)
			}
			assert.Equal(t, want, totals, query)
		}
		assert.Equal(t, []int64{1}, pointsAt(scouter, "/api/admin/sections/0/awards?to="+day(-5)))
		assert.Equal(t, []int64{2}, pointsAt(scouter, "/api/admin/sections/0/awards?include=osm&from="+day(-4)))
		for query, field := range map[string]string{
			"from=2026-02-30": "from", "to=18/12/2026": "to", "from=2026-03-02&to=2026-03-01": "to",
			"term=9": "term", "term=301&from=2026-03-02": "term", "include=all": "include",
		} {
			for _, suffix := range []string{"?", ".csv?"} {
				assert.Contains(t, scouter.Get(servertest.AwardsPath+suffix+query).Want(400).Body, `"field":"`+field+`"`)
			}
		}
		assert.Equal(t, []leader.Term{{ID: 301, Name: "Autumn", Start: day(-4), End: day(30), Current: true}, {ID: 300, Name: "Summer", Start: day(-20), End: day(-5)}},
			servertest.Decode[leader.TermList](scouter.Get("/api/admin/sections/9001/terms").Want(200)).Terms)
	})
}

func TestABlankedNoteIsNowhereInTheDatabase(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		team := servertest.Decode[scores.Team](scouter.Post("/api/admin/adhoc/patrols", `{"name": "Pirates"}`).Want(201))
		for section, patrol := range map[string]string{"9001": "501", "0": team.ID} {
			path := "/api/admin/sections/" + section
			for _, blankTheUndo := range []bool{false, true} {
				submit := func() servertest.Reply {
					return scouter.With("X-Idempotency-Key", fmt.Sprint(blankTheUndo)).Post(path+"/scores", `{"updates": [{"patrolId": "`+patrol+`", "points": 5, "note": "Sam was ill"}]}`)
				}
				id := receipt(submit(), 200).AwardIDs[0]
				if undo := receipt(scouter.Undo(id), 200); blankTheUndo {
					id = undo.AwardIDs[0]
				}
				require.Contains(t, c.Dump(), "Sam was ill")
				for range 2 {
					scouter.Do(http.MethodDelete, "/api/admin/awards/"+id+"/note", "").Want(204)
				}
				assert.Equal(t, "true", submit().Want(200).Header.Get("Idempotent-Replayed"))
				require.NotContains(t, c.Dump(), "Sam was ill")
				assert.Contains(t, scouter.Get(path+"/awards?limit=1").Body, `"note":"Undo of +5"`)
			}
		}
		scouter.Do(http.MethodDelete, "/api/admin/awards/none/note", "").WantError(404, "not_found", "award")
	})
}
