package e2e_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

// camp is the laptop of docs/group/camp.md. Its own browser uses localhost, and 127.0.0.1 stands for its address on the Wi-Fi.
type camp struct {
	aging
	online            atomic.Bool
	localhost, onWiFi string
	// atHome and inTheField are the page's two commands, as settings.
	atHome, inTheField []string
}

func newCamp(t *testing.T) *camp {
	c, port := servertest.New(t, servertest.SQLite), freePort(t)
	k := &camp{localhost: "http://localhost:" + port, onWiFi: "http://127.0.0.1:" + port}
	internet := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if !k.online.Load() {
			panic(http.ErrAbortHandler)
		}
		c.OSM.ServeHTTP(w, r)
	}))
	t.Cleanup(internet.Close)
	data := filepath.Join(c.Settings["DATA_DIR"], "camp")
	// Every wait and limit has its default, as it has for whoever follows the page.
	c.Settings = map[string]string{
		"OSM_BASE_URL": internet.URL, "OSM_CLIENT_ID": osmtest.ClientID, "OSM_CLIENT_SECRET": osmtest.ClientSecret,
		"LISTEN_ADDR": "127.0.0.1:" + port, "OPS_ADDR": "127.0.0.1:0", "DATABASE_URL": "sqlite:" + filepath.Join(data, "patrolsync.db"),
	}
	k.aging = newAging(t, c)

	commands := captures(`(?m)^ *\./patrolsync serve (.*)$`, readDoc(t, "group/camp.md"))
	require.Len(t, commands, 2)
	settings := func(command string) (all []string) {
		for flag := range strings.FieldsSeq(command) {
			name, value, _ := strings.Cut(strings.TrimPrefix(flag, "--"), "=")
			switch name {
			case "data-dir":
				value = filepath.Join(filepath.Dir(data), value)
			case "public-url":
				require.True(t, strings.HasPrefix(value, "http://"), value)
				value = k.onWiFi
			}
			all = append(all, strings.ToUpper(strings.ReplaceAll(name, "-", "_"))+"="+value)
		}
		return all
	}
	k.atHome, k.inTheField = settings(commands[0]), settings(commands[1])
	return k
}

// passDays moves every stored time back, while the server is stopped: the columns
// that hold one, and the times and terms' dates in profiles and cached scores.
func (k *camp) passDays(days int) {
	places := k.list("t.name || '.' || c.name", "sqlite_schema t, pragma_table_info(t.name) c WHERE t.type = 'table' AND (c.name GLOB '*_at' OR c.name GLOB '*_since')")
	for place := range strings.FieldsSeq(places) {
		table, column, _ := strings.Cut(place, ".")
		_, err := k.db.Exec(fmt.Sprintf("UPDATE %s SET %s = %[2]s - $1 WHERE typeof(%[2]s) = 'integer' AND %[2]s > $1", table, column), days*int(day/time.Microsecond))
		require.NoError(k.t, err)
	}
	date := regexp.MustCompile(`\b2\d{3}-\d\d-\d\d`)
	for _, place := range []struct{ table, column, kind string }{{"patrolsync_credentials", "profile", "text"}, {"patrolsync_values", "value", "blob"}} {
		for row := range strings.FieldsSeq(k.list("rowid", place.table)) {
			earlier := date.ReplaceAllStringFunc(k.list(place.column, place.table+" WHERE rowid = "+row), func(text string) string {
				at, err := time.Parse(time.DateOnly, text)
				require.NoError(k.t, err)
				return at.AddDate(0, 0, -days).Format(time.DateOnly)
			})
			_, err := k.db.Exec(fmt.Sprintf("UPDATE %s SET %s = CAST($1 AS %s) WHERE rowid = %s", place.table, place.column, place.kind, row), earlier)
			require.NoError(k.t, err)
		}
	}
}

// prepare does what the page lists under "Before leaving", for the Scouts, whose term has a week to run.
func (k *camp) prepare(extra ...string) servertest.Leader {
	k.online.Store(true)
	date := func(days int) string { return time.Now().AddDate(0, 0, days).Format(time.DateOnly) }
	k.OSM.AddSection(
		osmclient.Section{ID: osmtest.Scouts, Name: "Scouts", Terms: []osmclient.Term{{ID: osmtest.ScoutsTerm, Start: date(-60), End: date(7)}}},
		osmclient.Patrol{ID: eagles, Name: "Eagles", Members: 6, Points: 100}, osmclient.Patrol{ID: foxes, Name: "Foxes", Members: 6},
	)
	server := k.StartProcess(append(k.atHome, extra...)...)
	defer server.Stop()
	server.Public.URL = k.localhost
	assert.Contains(k.t, server.Public.Get("/admin/login").Header.Get("Location"), "redirect_uri=http%3A%2F%2Flocalhost%3A")
	laptop := server.SignIn(osmtest.Leader)
	laptop.Scores()
	laptop.Do(http.MethodPut, "/api/admin/sections/9001/settings", `{"patrolColors": {}, "showBetweenTerms": true}`).Want(200)
	k.online.Store(false)
	return laptop
}

// shown returns the totals on a television.
func shown(tv servertest.Board) (totals []int64) {
	for _, patrol := range tv.Scores().Patrols {
		totals = append(totals, patrol.Score+patrol.PendingDelta)
	}
	return totals
}

func TestCamp(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits out the default times")
	}
	t.Parallel()
	k := newCamp(t)
	laptop := k.prepare()

	// Friday, six days after the preparations.
	k.passDays(6)
	server := k.StartProcess(k.inTheField...)
	laptop.Open("/ws/admin")
	assert.False(t, laptop.Session().NeedsLogin)
	server.Public.Get("/board").Want(200)
	tv := laptop.Pair(osmtest.Scouts).On(server)
	pushes := tv.Connect()
	laptop.Award(eagles, 5).Want(202)
	assert.Equal(t, `{"type":"refresh-scores"}`, pushes.Next())
	assert.Equal(t, []int64{105, 0}, shown(tv))
	assert.True(t, tv.Scores().Stale)
	assert.NotEqual(t, 200, laptop.Get("/api/admin/sections/9002/scores").Status, "a section that was not opened before leaving")
	browser, callback := server.BeginSignIn(osmtest.OtherLeader, "")
	browser.Get(callback).Want(502)
	server.Stop()

	// Saturday: a helper joins, and then the battery runs out before their phone has heard a reply.
	k.passDays(1)
	server = k.StartProcess(k.inTheField...)
	pass := laptop.MakePass(osmtest.Scouts, `{"name": "Sam", "hours": 72}`)
	assert.True(t, strings.HasPrefix(pass.URL, k.onWiFi+"/admin/#"), pass.URL)
	sam := server.Redeem(pass)
	sam.Submit("wide game", each(20, eagles, foxes)...).Want(202)
	mistake := receipt(sam.Award(foxes, 50), 202).AwardIDs[0]
	server.Kill()
	server = k.StartProcess(k.inTheField...)
	sam = sam.On(server)
	sam.Submit("wide game", each(20, eagles, foxes)...).Want(202)
	sam.Undo(mistake).Want(200)
	assert.Equal(t, []int64{125, 20}, shown(tv.On(server)))
	server.Stop()

	// Sunday: the term has ended, and the patrols were last read 8 days ago. Sam's phone was out of range all night.
	k.passDays(1)
	server = k.StartProcess(k.inTheField...)
	sam.On(server).Sending("X-Award-Age", "50000").Award(foxes, 3).Want(202)
	laptop.Award(eagles, -1).Want(202)
	assert.Equal(t, []int64{124, 23}, shown(tv.On(server)))
	assert.Equal(t, "0", k.list("count(*)", "score_awards WHERE status NOT IN ('pending', 'discarded')"))
	assert.EqualValues(t, 100, k.Total(eagles))

	// The way home.
	k.OSM.ExpireTokens(osmtest.Leader)
	k.online.Store(true)
	servertest.Await(t, "every award to reach OSM", func() bool {
		laptop.Post(servertest.RefreshPath, "")
		time.Sleep(200 * time.Millisecond)
		return laptop.Session().PendingWrites == 0
	})
	assert.Equal(t, []int64{124, 23}, []int64{k.Total(eagles), k.Total(foxes)})
	assert.Equal(t, []int64{124, 23}, shown(tv.On(server)))
	assert.Regexp(t, `(?m)^ok +awards +0 on their way, 0 .*, 0 .*, 0 failed$`, run(t, 0, k.Set(k.atHome...).Settings, "doctor"))
	assert.Equal(t, "Sam Test Leader", k.list("DISTINCT user_name", "score_awards WHERE status = 'applied'"))
}

func TestCampNeedsEachThingThatItsPageAsksFor(t *testing.T) {
	for name, test := range map[string]struct {
		without []string
		check   func(servertest.Leader, servertest.Board)
	}{
		"a long session": {[]string{"SESSION_LIFETIME="}, func(laptop servertest.Leader, tv servertest.Board) {
			laptop.Get(servertest.ScoresPath).Want(401)
			tv.Scores()
		}},
		"a long fallback": {[]string{"CACHE_FALLBACK_TTL="}, func(laptop servertest.Leader, _ servertest.Board) {
			laptop.Get(servertest.ScoresPath).Want(502)
		}},
		"scores between terms": {nil, func(laptop servertest.Leader, tv servertest.Board) {
			laptop.Do(http.MethodPut, "/api/admin/sections/9001/settings", `{"patrolColors": {}, "showBetweenTerms": false}`).Want(200)
			tv.Get(servertest.PatrolsPath).WantError(409, "not_in_term", "")
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			k := newCamp(t)
			laptop := k.prepare(test.without...)
			server := k.Start(append(k.inTheField, test.without...)...)
			tv := laptop.Pair(osmtest.Scouts)
			server.Stop()
			k.passDays(9)
			k.Start(append(k.inTheField, test.without...)...)
			test.check(laptop, tv)
		})
	}
}

func TestAPassKeepsItsMakersLoginUntilItEnds(t *testing.T) {
	t.Parallel()
	k := newCamp(t)
	laptop := k.prepare()
	server := k.start(k.inTheField...)
	sam := server.Redeem(laptop.MakePass(osmtest.Scouts, `{"name": "Sam", "hours": 336}`))
	laptop.Post("/admin/logout", "").Want(204)
	server.Stop()

	k.passDays(13)
	server = k.start(k.inTheField...)
	sam.On(server).Scores()
	server.Stop()
	k.passDays(8)
	k.start(k.inTheField...)
	assert.Empty(t, k.list("id", "patrolsync_passes")+k.list("user_id", "patrolsync_credentials"))
}
