package manage_test

import (
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

// akela leads only the Cubs, as osmtest.OtherLeader leads only the Scouts.
const akela = 4200

func change(l servertest.Leader, b servertest.Board, body string, args ...any) servertest.Reply {
	return l.Do(http.MethodPatch, b.Path, fmt.Sprintf(body, args...))
}

func on(day string, section int) string {
	return fmt.Sprintf(`{"day": %q, "start": "00:00", "end": "24:00", "sectionId": %d}`, day, section)
}

// atNoon sets a time zone in which it is about noon, so that no night begins or ends during the test.
// It returns the days of the week from today.
func atNoon(c *servertest.Cluster) (days []string) {
	offset := 12 - time.Now().UTC().Hour()
	c.Set(fmt.Sprintf("OSM_TIMEZONE=Etc/GMT%+d", -offset))
	for i := range 7 {
		days = append(days, strings.ToLower(time.Now().In(time.FixedZone("", offset*3600)).AddDate(0, 0, i).Format("Mon")))
	}
	return days
}

// whose returns what each of the nights of a leader's first board shows.
func whose(l servertest.Leader) (names []string) {
	for _, night := range l.Boards()[0].Nights {
		names = append(names, night.Shows.Name)
	}
	return names
}

func invite(l servertest.Leader, b servertest.Board) string {
	return servertest.Decode[manage.Scoreboard](change(l, b, `{"invite": true}`).Want(http.StatusOK)).Invitation
}

func join(l servertest.Leader, code string, section int) servertest.Reply {
	return l.Post(manage.Path+"/join", fmt.Sprintf(`{"code": %q, "sectionId": %d}`, code, section))
}

func addTeam(l servertest.Leader, name string) {
	l.Post("/api/admin/adhoc/patrols", `{"name": "`+name+`"}`).Want(http.StatusCreated)
}

func TestAGuestManagesTheirOwnNightsAndNoOthers(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(akela, "Akela", osmtest.Cubs)
		days := atNoon(c)
		r := c.Start()
		host, guest := r.SignIn(osmtest.OtherLeader), r.SignIn(akela)
		hall := host.Pair(osmtest.Scouts)
		change(host, hall, `{"addNights": [%s]}`, on(days[1], osmtest.Scouts)).Want(http.StatusOK)
		change(guest, hall, `{"addNights": [%s]}`, on(days[0], osmtest.Cubs)).WantError(403, "forbidden", "invite")

		code := invite(host, hall)
		assert.Equal(t, code, invite(host, hall), "a repeat is the same invitation")
		assert.NotContains(t, c.Dump(), code)
		join(guest, "", osmtest.Cubs).WantError(400, "invalid_request", "No invitation")
		join(guest, code, osmtest.Scouts).WantError(403, "forbidden", "")
		for range 2 {
			join(guest, " "+strings.ToLower(code), osmtest.Cubs).Want(http.StatusOK)
		}
		join(host, code, osmtest.Scouts).WantError(400, "invalid_request", "No invitation")
		assert.False(t, guest.Boards()[0].Manages)

		const start = `{"command": "start", "duration": 60}`
		guest.Post(hall.Path+"/timer", start).WantError(403, "forbidden", "guest")
		for _, body := range []string{`{"name": "Den"}`, `{"sectionId": 9002}`, `{"invite": true}`, `{"adapter": true}`, `{"removeGuest": 9002}`} {
			change(guest, hall, "%s", body).WantError(403, "forbidden", "guest")
		}
		change(guest, hall, `{"removeNights": [%s]}`, on(days[1], osmtest.Scouts)).WantError(403, "forbidden", "is for Scouts")
		change(guest, hall, `{"addNights": [%s]}`, on(days[2], osmtest.Scouts)).WantError(403, "forbidden", "leader of Scouts")
		change(guest, hall, `{"addNights": [%s]}`, on(days[1], osmtest.Cubs)).WantError(400, "invalid_request", "which is for Scouts")
		change(guest, hall, `{"schedule": [%s, %s]}`, on(days[0], osmtest.Cubs), on(days[2], 0)).Want(http.StatusOK)
		assert.ElementsMatch(t, []string{"Scouts", "Cubs", "Akela’s game teams"}, whose(host))
		assert.Equal(t, "Blue Six", hall.Scores().Patrols[0].Name)
		guest.Post(hall.Path+"/timer", start).Want(http.StatusOK)

		addTeam(guest, "Pirates")
		change(guest, hall, `{"showNow": 0}`).Want(http.StatusOK)
		assert.Equal(t, "Pirates", hall.Scores().Patrols[0].Name)
		change(host, hall, `{"schedule": []}`).Want(http.StatusOK)
		assert.Equal(t, []string{"Cubs", "your game teams"}, whose(guest), "a whole schedule leaves a guest's nights")

		change(host, hall, `{"removeGuest": 9002}`).Want(http.StatusOK)
		assert.Empty(t, guest.Boards())
		assert.Empty(t, whose(host))
		assert.Equal(t, "Scouts", hall.Scores().Section.Name)
		join(guest, code, osmtest.Cubs).WantError(400, "invalid_request", "No invitation")

		join(guest, invite(host, hall), osmtest.Cubs).Want(http.StatusOK)
		change(host, hall, `{"addNights": [%s]}`, on(days[0], osmtest.Scouts)).Want(http.StatusOK)
		change(guest, hall, `{"showNow": 9002}`).WantError(403, "forbidden", "showing Scouts")
		change(guest, hall, `{"addNights": [%s]}`, on(days[3], osmtest.Cubs)).Want(http.StatusOK)
		guest.Do(http.MethodDelete, hall.Path, "").Want(http.StatusNoContent)
		assert.Empty(t, guest.Boards())
		assert.Equal(t, []string{"Scouts"}, whose(host), "a guest's removal takes off only what is theirs")
	})
}

func TestALeaversBoardIsNoBackDoor(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		leaver := r.SignIn(osmtest.Leader)
		hall, own := leaver.Pair(osmtest.Scouts), leaver.Pair(osmtest.Scouts)
		code := invite(leaver, hall)
		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
		r.SignIn(osmtest.Leader)
		require.Len(t, leaver.Boards(), 2, "nobody else could unpair them yet")
		hall.Get(path).WantError(http.StatusBadRequest, "section_not_found", "sign in")
		for _, body := range []string{`{"invite": true}`, `{"sectionId": 9002}`, `{"addNights": [` + on("mon", osmtest.Cubs) + `]}`} {
			change(leaver, hall, "%s", body).WantError(403, "forbidden", "only unpair")
		}
		leaver.Post(hall.Path+"/timer", `{"command": "reset"}`).WantError(403, "forbidden", "only unpair")
		join(leaver, code, osmtest.Cubs).WantError(400, "invalid_request", "No invitation")
		leaver.Do(http.MethodDelete, own.Path, "").Want(http.StatusNoContent)
		own.Get(path).Want(http.StatusUnauthorized)

		stayer := r.SignIn(osmtest.OtherLeader)
		assert.Empty(t, leaver.Boards())
		change(leaver, hall, `{"sectionId": 0}`).WantError(403, "forbidden", "")
		join(leaver, code, osmtest.Cubs).WantError(400, "invalid_request", "No invitation")
		assert.Equal(t, "Test Leader", stayer.Boards()[0].PairedBy)
		assert.Empty(t, stayer.Boards()[0].Invitation, "a code that cannot work is not offered")
		fresh := invite(stayer, hall)
		assert.NotEqual(t, code, fresh)
		join(leaver, fresh, osmtest.Cubs).Want(http.StatusOK)
		stayer.Do(http.MethodDelete, hall.Path, "").Want(http.StatusNoContent)
		hall.Get(path).Want(http.StatusUnauthorized)
	})
}

func TestGuestsInheritABoardWhoseOnlyManagerIsForgotten(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(akela, "Akela", osmtest.Cubs)
		r := c.Start()
		host, guest := r.SignIn(osmtest.OtherLeader), r.SignIn(akela)
		hall := host.Pair(0)
		join(guest, invite(host, hall), osmtest.Cubs).Want(http.StatusOK)
		change(guest, hall, `{"addNights": [%s]}`, on("mon", osmtest.Cubs)).Want(http.StatusOK)

		db := testenv.Wrap(t, testenv.Open(t, c.Settings["DATABASE_URL"]))
		events, err := push.NewBus(t.Context(), db, nil, slog.New(slog.DiscardHandler))
		require.NoError(t, err)
		_, err = board.NewStore(db, events).Forget(t.Context(), osmtest.OtherLeader)
		require.NoError(t, err)

		assert.Equal(t, []string{"Cubs"}, whose(guest))
		change(guest, hall, `{"schedule": []}`).Want(http.StatusOK)
		change(guest, hall, `{"sectionId": 9002}`).Want(http.StatusOK)
		assert.Equal(t, "Cubs", hall.Scores().Section.Name)
	})
}

func TestNightsThatOverlapCanBeRemovedTogether(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const first, second = `{"day": "mon", "start": "18:00", "end": "20:00", "sectionId": 9001}`, `{"day": "mon", "start": "19:00", "end": "21:00", "sectionId": 9002}`
		leader := c.Start().SignIn(osmtest.Leader)
		hall := leader.Pair(osmtest.Scouts)
		// No request can make these, but a schedule that was migrated may have them.
		_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_boards SET nights = $1, extras = $2",
			"["+first+","+strings.Replace(second, "}", `, "guest": 9002}]`, 1), `{"guests": [9002]}`)
		require.NoError(t, err)
		require.Len(t, whose(leader), 2)
		change(leader, hall, `{"removeNights": [%s, %s]}`, first, second).Want(http.StatusOK)
		assert.Empty(t, whose(leader))
	})
}

func TestALeaderWhomOSMRefusesLosesTheBoardsThatTheyPaired(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(akela, "Akela", osmtest.Cubs)
		days := atNoon(c)
		r := c.Start()
		refused, cubber := r.SignIn(osmtest.Leader), r.SignIn(akela)
		hall, den := refused.Pair(osmtest.Scouts), refused.Pair(osmtest.Cubs)
		change(refused, den, `{"addNights": [%s]}`, on(days[1], osmtest.Scouts)).Want(http.StatusOK)
		code := invite(refused, hall)
		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Listed)
		hall.Get(path).WantError(http.StatusBadRequest, "section_not_found", "")

		assert.Equal(t, []string{"A leader of Scouts must sign in again."}, cubber.Boards()[0].Notices)
		assert.Len(t, refused.Boards(), 1, "only the Cubs' board is left")
		r.SignIn(osmtest.OtherLeader)
		change(refused, hall, `{"sectionId": 0}`).WantError(403, "forbidden", "")
		join(cubber, code, osmtest.Cubs).WantError(400, "invalid_request", "No invitation")
		assert.Empty(t, cubber.Boards()[0].Notices)
	})
}

func TestNoBoardReadsOSMForAGroupThatIsNotAllowed(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		open := c.Start()
		hall := open.SignIn(osmtest.Leader).Pair(osmtest.Scouts)
		open.SignIn(osmtest.OtherLeader)
		open.Stop()
		closed := c.Start("OSM_ALLOWED_GROUPS=5")
		c.OSM.ResetCalls()
		hall.On(closed).Get(path).WantError(http.StatusBadRequest, "section_not_found", "")
		assert.Zero(t, c.OSM.Count())
	})
}

func TestABoardShowsNoOldTotalsOfASectionThatNoLeaderHas(t *testing.T) {
	servertest.Once(t, func(_ *testing.T, c *servertest.Cluster) {
		first := c.Start()
		hall := first.SignIn(osmtest.Leader).Pair(osmtest.Scouts)
		hall.Scores()
		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
		first.SignIn(osmtest.Leader)
		first.Stop()
		hall.On(c.Start("OSM_ALLOWED_GROUPS=5")).Get(path).WantError(http.StatusBadRequest, "section_not_found", "")
	})
}

func TestABoardsNoticeSaysThatAGroupIsNotAllowed(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddSection(osmclient.Section{ID: 7001, Name: "Explorers", GroupID: 2002})
		c.OSM.AddUser(osmtest.Leader, "In Both", 7001)
		days := atNoon(c)
		both := c.Start("OSM_ALLOWED_GROUPS=1001,2002")
		leader := both.SignIn(osmtest.Leader)
		change(leader, leader.Pair(osmtest.Scouts), `{"addNights": [%s]}`, on(days[1], 7001)).Want(http.StatusOK)
		both.Stop()
		boards := c.Start("OSM_ALLOWED_GROUPS=1001").SignIn(osmtest.Leader).Boards()
		assert.Equal(t, []string{"Explorers is in a group that is not allowed on this server, so the board cannot show it."}, boards[0].Notices)
	})
}

func TestGameTeamsOnABoardAreOneLeadersAndChangeOnlyWhenChosen(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		days := atNoon(c)
		r := c.Start()
		a, b := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		addTeam(a, "A's")
		addTeam(b, "B's")
		hall := a.Pair(osmtest.Scouts)
		change(a, hall, `{"sectionId": 0, "addNights": [%s]}`, on(days[2], 0)).Want(http.StatusOK)
		require.Len(t, b.Boards(), 1, "the board stays the Scouts'")
		assert.Equal(t, &manage.Shown{Name: "Test Leader’s game teams", CanChange: true}, b.Boards()[0].Current)

		change(b, hall, `{"schedule": [%s, %s]}`, on(days[2], 0), on(days[1], 0)).Want(http.StatusOK)
		assert.Equal(t, "A's", hall.Scores().Patrols[0].Name)
		change(b, hall, `{"sectionId": 0}`).Want(http.StatusOK)
		assert.Equal(t, "B's", hall.Scores().Patrols[0].Name)
		assert.ElementsMatch(t, []string{"your game teams", "Test Leader’s game teams"}, whose(b))

		change(a, hall, `{"showNow": 9001}`).Want(http.StatusOK)
		assert.Equal(t, "Scouts", hall.Scores().Section.Name)
		change(b, hall, `{"endShowNow": true}`).Want(http.StatusOK)
		assert.Equal(t, "B's", hall.Scores().Patrols[0].Name)
	})
}

func TestABoardStaysItsSectionsWhenGameTeamsThatItAlreadyShowsTakeTheirPlace(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		a, b := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		for _, steps := range [][]string{
			{`{"showNow": 0}`, `{"sectionId": 0}`},
			{`{"showNow": 9001}`, `{"sectionId": 0}`, `{"endShowNow": true}`},
			{`{"addNights": [` + on("mon", 0) + `]}`, `{"sectionId": 0}`},
			{`{"sectionId": 0, "schedule": [` + on("mon", osmtest.Scouts) + `]}`, `{"schedule": [` + on("mon", 0) + `]}`},
		} {
			hall := a.Pair(osmtest.Scouts)
			for _, body := range steps {
				change(a, hall, "%s", body).Want(http.StatusOK)
			}
			assert.Equal(t, http.StatusNoContent, b.Do(http.MethodDelete, hall.Path, "").Status, "after %s", steps)
		}
	})
}

func TestOneLeadersSaveErasesNothingUnseenAndARepeatIsHarmless(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start()
		a, b := r.SignIn(osmtest.Leader), r.SignIn(osmtest.OtherLeader)
		hall := a.Pair(osmtest.Scouts)
		const save = `{"revision": %q, "name": %q, "addNights": [%s]}`
		seen := b.Boards()[0].Revision
		for range 2 {
			change(a, hall, save, seen, "Den", on("mon", osmtest.Cubs)).Want(http.StatusOK)
		}
		change(b, hall, save, seen, "Hut", on("tue", osmtest.Scouts)).WantError(409, "changed", "called Den")
		assert.Equal(t, []string{"Cubs"}, whose(b))
		change(b, hall, `{"revision": %q, "addNights": [%s]}`, seen, on("tue", osmtest.Scouts)).Want(http.StatusOK)
		assert.Equal(t, []string{"Cubs", "Scouts"}, whose(a))

		const start = `{"command": "start", "ifIdle": true, "duration": %d}`
		first := a.Post(hall.Path+"/timer", fmt.Sprintf(start, 600)).Want(http.StatusOK)
		time.Sleep(2 * time.Millisecond) // So that a second start would end at another time.
		a.Post(hall.Path+"/timer", fmt.Sprintf(start, 600)).Want(http.StatusOK)
		b.Post(hall.Path+"/timer", fmt.Sprintf(start, 60)).WantError(409, "changed", "timer")
		assert.Equal(t, servertest.Decode[manage.TimerReply](first).Timer.EndsAtMs, a.Boards()[0].Timer.EndsAtMs)
	})
}

func TestAnInvitationThatWasStoredInClearStillWorksAndIsClearNoLonger(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(akela, "Akela", osmtest.Cubs)
		replica := c.Start()
		scouter := replica.SignIn(osmtest.OtherLeader)
		const open, lapsed = "ZXWV-ZXWV", "BDWP-HQTK"
		for range 2 {
			scouter.Pair(osmtest.Scouts)
		}
		boards := scouter.Boards()
		replica.Stop()
		db := testenv.Open(t, c.Settings["DATABASE_URL"])
		for i, old := range [][2]string{{open, "2999"}, {lapsed, "2020"}} {
			extras := fmt.Sprintf(`{"invitation":{"code":%q,"from":%d,"expiresAt":"%s-01-01T00:00:00Z"}}`, old[0], scouter.UserID, old[1])
			_, err := db.Exec("UPDATE patrolsync_boards SET extras = $1, invitation = $2 WHERE id = $3", extras, old[0], boards[i].ID)
			require.NoError(t, err)
		}
		require.NoError(t, db.Close())

		replica = c.Start()
		assert.NotRegexp(t, open+"|"+lapsed, c.Stored())
		assert.Equal(t, open, scouter.On(replica).Boards()[0].Invitation)
		guest := replica.SignIn(akela)
		join(guest, lapsed, osmtest.Cubs).Want(http.StatusBadRequest)
		join(guest, open, osmtest.Cubs).Want(http.StatusOK)
		replica.Stop()
		if path, sqlite := strings.CutPrefix(c.Settings["DATABASE_URL"], "sqlite:"); sqlite {
			file, err := os.ReadFile(path)
			require.NoError(t, err)
			assert.False(t, strings.Contains(string(file), open) || strings.Contains(string(file), lapsed), "the file's free space holds a code")
		}
	})
}
