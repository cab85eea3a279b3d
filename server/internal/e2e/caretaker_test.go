package e2e_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/caretaker"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/operate/care"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
)

func serverPath(kind string, id int64) string {
	return fmt.Sprintf("%s/%s/%d", caretaker.Path, kind, id)
}

func overview(l servertest.Leader) caretaker.Server {
	return servertest.Decode[caretaker.Server](l.Get(caretaker.Path).Want(200))
}

func putContact(l servertest.Leader, contact string) servertest.Reply {
	body, _ := json.Marshal(caretaker.ContactChange{Contact: contact})
	return l.Do("PUT", caretaker.Path+"/contact", string(body))
}

// editCare changes the caretakers' record behind the server's back.
func editCare(t *testing.T, c *servertest.Cluster, record care.Record) {
	value, err := json.Marshal(record)
	require.NoError(t, err)
	_, err = testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_values SET value = $1 WHERE name = 'caretakers'", value)
	require.NoError(t, err)
}

func TestTheFirstLeaderLooksAfterTheServerAndHandsItOver(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(4199, "A Parent")
		a, b := c.StartTwo()
		assert.False(t, a.SignIn(4199).Session().Care.Caretaker, "they lead no section")
		first, second := a.SignIn(osmtest.Leader), b.SignIn(osmtest.OtherLeader)
		assert.Equal(t, "Test Leader", second.Session().Care.Contact)
		second.Do("PUT", serverPath("caretakers", second.UserID), "").Want(403)
		first.Do("DELETE", serverPath("caretakers", first.UserID), "").WantError(409, "conflict", "Add another")
		first.Do("DELETE", serverPath("leaders", first.UserID), "").WantError(409, "conflict", "yourself")
		first.Do("PUT", serverPath("caretakers", 77), "").WantError(404, "not_found", "leader")

		putContact(first, " Sam\r\n 07700 900123 ").Want(204)
		for _, wrong := range []string{strings.Repeat("é", 121), "a\x00b", "\u200b"} {
			putContact(first, wrong).WantError(400, "invalid_request", "contact")
		}
		assert.Equal(t, "Sam 07700 900123", second.Session().Care.Contact)

		first.Do("PUT", serverPath("caretakers", second.UserID), "").Want(204)
		first.Do("DELETE", serverPath("caretakers", first.UserID), "").Want(204)
		first.Get(caretaker.Path).Want(403)
		assert.Equal(t, "Other Leader", first.Session().Care.Contact, "a contact goes with the caretaker who gave it")

		second.Do("PUT", serverPath("caretakers", first.UserID), "").Want(204)
		var racing sync.WaitGroup
		racing.Go(func() { first.Do("DELETE", serverPath("leaders", second.UserID), "") })
		racing.Go(func() { second.Do("DELETE", serverPath("leaders", first.UserID), "") })
		racing.Wait()
		assert.ElementsMatch(t, []int{200, 401}, []int{first.Get(caretaker.Path).Status, second.Get(caretaker.Path).Status})
	})
}

func TestAfterAnUpgradeOrWhenAllHaveLeftACommandNamesTheCaretaker(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		old := c.Start()
		old.SignIn(osmtest.Leader)
		old.Stop()
		editCare(t, c, care.Record{}) // As a release with no caretakers left it.

		server := c.Start()
		leaver := server.SignIn(leaverID)
		leaver.Get(caretaker.Path).Want(403)
		assert.Contains(t, run(t, 0, c.Settings, "doctor"), "patrolsync caretaker USER-ID")
		assert.Contains(t, run(t, 1, c.Settings, "caretaker", "77"), "sign in to the app once")
		assert.Contains(t, run(t, 0, c.Settings, "caretaker", " 4177"), leaverName)
		putContact(leaver, leaverName+", 07700 900123").Want(204)

		require.NoError(t, forget(t, c, asItIs))
		assert.NotRegexp(t, leaverName+"|900123", c.Stored())
		server.SignIn(osmtest.OtherLeader).Get(caretaker.Path).Want(403)
	})
}

func TestARemovedLeaderStaysOutAndTheirAwardsStillSync(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(leaverID, leaverName, osmtest.Scouts)
		server := c.Start(httpOnly, noWait)
		boss, leaver := server.SignIn(osmtest.Leader), server.SignIn(leaverID)
		helper, link, hall := server.Redeem(leaver.MakePass(osmtest.Scouts, sam)), leaver.MakeLink(osmtest.Scouts), leaver.Pair(osmtest.Scouts)
		link.Scores()
		socket := leaver.Open("/ws/admin")
		leaver.Award(eagles, 5).Want(202)
		putContact(boss, "<b>Sam</b>").Want(204)
		assert.Equal(t, caretaker.ServerLeader{UserID: leaverID, Name: leaverName, Sections: []string{"Scouts"}, Links: 1}, overview(boss).Leaders[0])

		boss.Do("DELETE", serverPath("leaders", leaverID), "").Want(204)
		leaver.Award(eagles, 100).Want(401)
		helper.Award(eagles, 10).Want(401)
		assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
		servertest.Await(t, "the link to end", func() bool { return link.Get(servertest.PatrolsPath).Status == 401 })
		boss.Do("PUT", serverPath("caretakers", leaverID), "").WantError(409, "conflict", "removed")
		later := c.Start()
		boss.AwaitStatuses("applied")
		assert.EqualValues(t, 5, c.Total(eagles))
		hall.Scores()

		require.NoError(t, forget(t, c, asItIs))
		browser, callback := later.BeginSignIn(leaverID, "")
		assert.Regexp(t, `(?s)You have been removed.*Contact: &lt;b&gt;Sam`, browser.With("Accept", "text/html").Get(callback).Want(403).Body)
		assert.NotContains(t, c.Stored(), leaverName)

		boss.Do("PUT", serverPath("leaders", leaverID), "").Want(204)
		leaver.Get("/api/admin/session").Want(401)
		later.SignIn(leaverID).Award(eagles, 1).Want(200)
	})
}

func TestACaretakerRemovesAGroupButNotTheirOwn(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddSection(osmclient.Section{ID: 7001, Name: "Explorers", GroupID: 2002, GroupName: "2nd Elsewhere"})
		c.OSM.AddUser(4103, "Neighbour", 7001)
		c.OSM.AddUser(4104, "In Both", 7001, osmtest.Scouts)
		a, b := c.Set("OSM_ALLOWED_GROUPS=").StartTwo()
		boss, neighbour := a.SignIn(4104), b.SignIn(4103)
		boss.On(c.Start("OSM_ALLOWED_GROUPS=1001,2002")).Do("DELETE", serverPath("groups", 2002), "").WantError(409, "conflict", "OSM_ALLOWED_GROUPS")

		boss.Do("DELETE", serverPath("groups", 2002), "").Want(204)
		boss.Do("DELETE", serverPath("groups", 1001), "").WantError(409, "conflict", "lock you out")
		boss.Do("PUT", serverPath("groups", 3003), "").Want(404)
		neighbour.Get("/api/admin/session").Want(401)
		a.SignIn(4104)
		browser, callback := b.BeginSignIn(4103, "")
		browser.Get(callback).Want(403)
		assert.Equal(t, []caretaker.ServerGroup{{ID: 1001, Name: "1st Example"}, {ID: 2002, Name: "2nd Elsewhere", Removed: true}}, overview(boss).Groups)

		boss.Do("PUT", serverPath("groups", 2002), "").Want(204)
		b.SignIn(4103)
	})
}

func TestTheChecksSayWhatToDoInPlainWords(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		boss := c.Start().SignIn(osmtest.Leader)
		findings := func() map[string]doctor.Finding {
			byTopic := map[string]doctor.Finding{}
			for _, f := range servertest.Decode[caretaker.Checks](boss.Get(caretaker.Path + "/checks").Want(200)).Findings {
				assert.NotEmpty(t, f.Summary, f)
				assert.Equal(t, f.Level == doctor.OK, f.Advice == "", f)
				byTopic[f.Topic] = f
			}
			return byTopic
		}
		assert.Equal(t, doctor.OK, findings()["awards"].Level)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadRequest, Endpoint: writes})
		boss.Award(eagles, 1).Want(202)
		boss.AwaitStatuses("failed")
		assert.Equal(t, "Scouts has 1 award that did not reach OSM.", findings()["awards"].Summary)
	})
}

func TestADownloadHasNoKeyOrTokenAnywhereInItsBytes(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		server := c.Start()
		boss := server.SignIn(osmtest.Leader)
		if !strings.HasPrefix(c.Settings["DATABASE_URL"], "sqlite:") {
			assert.False(t, overview(boss).CanDownload)
			boss.Post(caretaker.Path+"/backup", "").WantError(409, "conflict", "pg_dump")
			return
		}
		key, err := os.ReadFile(filepath.Join(c.Settings["DATA_DIR"], "encryption.key"))
		require.NoError(t, err)
		secrets := []string{strings.TrimSpace(string(key)), "client-secret:"}
		db := testenv.Open(t, c.Settings["DATABASE_URL"])
		collect := func() {
			for _, query := range []string{
				"SELECT sealed FROM patrolsync_credentials", "SELECT token_hash FROM patrolsync_sessions", "SELECT user_code FROM patrolsync_pairings",
				"SELECT extras ->> '$.invitation.seed' FROM patrolsync_boards", "SELECT invitation FROM patrolsync_boards",
			} {
				var secret string
				require.NoError(t, db.QueryRow(query+" ORDER BY rowid DESC").Scan(&secret), query)
				secrets = append(secrets, secret)
			}
		}
		boss.Submit("k", each(5, eagles)...).Want(200)
		boss.MakeLink(osmtest.Scouts)
		server.Redeem(boss.MakePass(osmtest.Scouts, sam))
		boss.Do("PATCH", boss.Pair(osmtest.Scouts).Path, `{"invite": true}`).Want(200)
		server.Public.AskCode()
		// Enough rows to fill pages, which are then free and still hold them.
		for userID := int64(1); userID <= 30; userID++ {
			c.OSM.AddUser(userID, "A Leader", osmtest.Scouts)
			server.SignIn(userID)
			collect()
		}
		_, err = db.Exec("DELETE FROM patrolsync_credentials WHERE user_id <= 20")
		require.NoError(t, err)

		file := boss.Post(caretaker.Path+"/backup", "").Want(200).Body
		assert.Contains(t, file, "Test Leader")
		for _, secret := range append(secrets, c.Secrets()...) {
			assert.False(t, strings.Contains(file, secret), "the file holds %s", url.QueryEscape(secret))
		}
		boss.Award(eagles, 1).Want(200)
		left, err := filepath.Glob(filepath.Join(c.Settings["DATA_DIR"], ".unfinished-*"))
		require.NoError(t, err)
		assert.Empty(t, left)
	})
}

func TestACaretakerIsRemindedOnceTheLastDownloadIsOverATermOld(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		server := c.Start()
		boss, other := server.SignIn(osmtest.Leader), server.SignIn(osmtest.OtherLeader)
		ago := func(days time.Duration) time.Time { return time.Now().Add(-days * day) }
		due := func(since, downloaded time.Time) bool {
			editCare(t, c, care.Record{Since: since, DownloadedAt: downloaded, Caretakers: map[int64]string{boss.UserID: "Test Leader"}})
			return boss.Session().Care.BackupDue
		}
		assert.Equal(t, []bool{false, true, false, true}, []bool{due(ago(6), time.Time{}), due(ago(8), time.Time{}), due(ago(400), ago(121)), due(ago(400), ago(123))})
		assert.False(t, other.Session().Care.BackupDue)
		boss.Post(caretaker.Path+"/backup/saved", "").Want(204)
		assert.False(t, boss.Session().Care.BackupDue)
	})
}

func findingsOf(l servertest.Leader, topic string) []doctor.Finding {
	findings := servertest.Decode[caretaker.Checks](l.Get(caretaker.Path + "/checks").Want(200)).Findings
	return slices.DeleteFunc(findings, func(f doctor.Finding) bool { return f.Topic != topic })
}

func TestTheChecksDoNotWaitForARemovedLeaderToSignIn(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		server := c.Start()
		boss, leaver := server.SignIn(osmtest.Leader), server.SignIn(osmtest.OtherLeader)
		c.OSM.Revoke(osmtest.OtherLeader)
		leaver.Award(eagles, 5)
		held := boss.AwaitStatuses("auth_revoked")[0]
		assert.Len(t, findingsOf(boss, "logins"), 1)

		boss.Do("DELETE", serverPath("leaders", leaver.UserID), "").Want(204)
		assert.Empty(t, findingsOf(boss, "logins"))
		awards := findingsOf(boss, "awards")
		require.Len(t, awards, 1)
		assert.Contains(t, awards[0].Advice, "undo")

		boss.With("X-Idempotency-Key", "undo").Post("/api/admin/awards/"+held.ID+"/undo", "")
		servertest.Await(t, "the advice to work", func() bool { return findingsOf(boss, "awards")[0].Level == doctor.OK })
	})
}

func TestTheServerIsNotLeftToALeaderWhoHasGone(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		server := c.Start()
		boss, other := server.SignIn(osmtest.Leader), server.SignIn(osmtest.OtherLeader)
		boss.Do("PUT", serverPath("caretakers", other.UserID), "").Want(204)
		_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("DELETE FROM patrolsync_credentials WHERE user_id = $1", other.UserID)
		require.NoError(t, err)
		boss.Do("DELETE", serverPath("caretakers", boss.UserID), "").WantError(409, "conflict", "Other Leader")

		server.SignIn(osmtest.OtherLeader)
		boss.Do("DELETE", serverPath("caretakers", boss.UserID), "").Want(204)
	})
}

func TestALeaderOfTwoGroupsLosesTheRemovedOneAtOnceAndGetsItBackWithItsLinks(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddSection(osmclient.Section{ID: 7001, Name: "Explorers", GroupID: 2002, GroupName: "2nd Elsewhere"})
		c.OSM.AddUser(4104, "In Both", 7001, osmtest.Scouts)
		a := newAging(t, c)
		server := a.start("OSM_ALLOWED_GROUPS=")
		boss, scouter := server.SignIn(4104), server.SignIn(osmtest.OtherLeader)
		link, hall := boss.MakeLink(osmtest.Scouts), scouter.Pair(osmtest.Scouts)
		award := receipt(boss.Award(eagles, 5), 200).AwardIDs[0]
		boss.Do("PUT", serverPath("caretakers", scouter.UserID), "").Want(204)
		paths := servertest.Decode[struct{ Paths map[string]map[string]any }](server.Public.Get("/openapi.json").Want(200)).Paths
		fill := strings.NewReplacer("{sectionId}", "9001", "{awardId}", award, "{patrolId}", "501", "{standingsId}", "x")
		isShutOut := func() {
			for path, methods := range paths {
				if !strings.Contains(path, "{sectionId}") && !strings.Contains(path, "{awardId}") {
					continue
				}
				for method := range methods {
					body := map[string]string{"scores": `{"updates": [{"patrolId": 501, "points": 1}]}`, "resolve": `{"action": "retry"}`}[filepath.Base(path)]
					assert.Equal(t, 403, boss.With("X-Idempotency-Key", "k").Do(strings.ToUpper(method), fill.Replace(path), body).Status, "%s %s", method, path)
				}
			}
			servertest.Await(t, "the link to stop", func() bool { return link.Get(servertest.PatrolsPath).Status == 401 })
			link.Get(servertest.PatrolsPath).WantError(401, "unauthorized", "suspended")
			servertest.Await(t, "the board to stop", func() bool { return hall.Get(servertest.PatrolsPath).Status != 200 })
			hall.Get(servertest.PatrolsPath).WantError(400, "section_not_found", "not allowed")
			boss.Do("PATCH", hall.Path, `{"sectionId": 7001}`).Want(403)
			assert.Equal(t, []string{"Explorers"}, overview(boss).Leaders[0].Sections)
			boss.Do("DELETE", serverPath("caretakers", boss.UserID), "").WantError(409, "conflict", "Other Leader")
		}

		boss.Do("DELETE", serverPath("groups", 1001), "").Want(204)
		isShutOut()
		a.ageProfiles(time.Hour)
		isShutOut()
		server.SignIn(4104)
		isShutOut()

		boss.Do("PUT", serverPath("groups", 1001), "").Want(204)
		link.Scores()
		servertest.Await(t, "the board to start", func() bool { return hall.Get(servertest.PatrolsPath).Status == 200 })
		boss.Award(eagles, 1).Want(200)
		assert.EqualValues(t, 6, c.Total(eagles))

		c.OSM.SetRight(4104, osmtest.Scouts, osmtest.Hidden)
		a.ageProfiles(time.Hour)
		boss.Get(servertest.AwardsPath).Want(403)
	})
}
