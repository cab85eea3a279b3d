package e2e_test

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/app"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// callers has, for every route, who gets past its checks of identity and rights:
// A anyone, L a leader of the section, O a leader of another section only,
// H a helper with a pass for the section, B a board, P a parent with a link.
// C is a leader who looks after the server, and is tried only on the routes that are theirs alone.
var callers = map[string]string{
	"getHealth": "ALOHBP", "getReady": "ALOHBP", "login": "ALOHBP", "finishLogin": "ALOHBP", "redeemPass": "ALOHBP",
	"authorizeDevice": "ALOHBP", "getDeviceToken": "ALOHBP", "getDeviceQR": "ALOHBP", "followShortLink": "ALOHBP",

	"getSession": "LOH", "listSections": "LOH", "openLeaderSocket": "LOH", "logout": "LOH",
	"getScores": "LH", "submitAwards": "LH", "undoAward": "LH",

	"refreshScores": "L", "listAwards": "L", "exportAwards": "L", "listSeries": "L", "resolveAward": "L", "retryFailedAwards": "L",
	"blankNote": "L", "listTerms": "L", "listStandings": "L", "saveStandings": "L", "deleteStandings": "L",
	"renameStandings": "L", "addUpStandings": "L",
	"getSettings": "L", "putSettings": "L", "putPatrolColor": "L", "putPatrolEmblem": "L",
	"createPass": "L", "listPasses": "L", "endPass": "L", "createLink": "L", "listLinks": "L", "endLink": "L",
	"confirmPass": "L", "confirmLink": "L", "takeOverLink": "L",
	"listTeams": "LO", "createTeam": "LO", "editTeam": "LO", "deleteTeam": "LO", "resetTeams": "LO",

	"showPairingPage": "LO", "joinScoreboard": "LO", "listScoreboards": "LO", "pairScoreboard": "L", "changeScoreboard": "L", "unpairScoreboard": "L", "commandTimer": "L",

	"getDisplay": "L", "changeDisplay": "L", "getBoardScores": "BP", "openBoardSocket": "B",

	"getServer": "C", "checkServer": "C", "unblockServer": "C", "putContact": "C", "downloadBackup": "C", "confirmBackup": "C",
	"addCaretaker": "C", "dropCaretaker": "C", "removeLeader": "C", "readmitLeader": "C", "removeGroup": "C", "readmitGroup": "C",
}

func TestEveryRouteAgainstEveryKindOfCaller(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	c.OSM.AddUser(4103, "Cub Leader", osmtest.Cubs)
	replica := c.Start(noWait)
	owner, colleague, outsider := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader), replica.SignIn(4103)
	type operation struct {
		OperationID string
		RequestBody struct {
			Content map[string]struct{ Example json.RawMessage }
		}
	}
	paths := servertest.Decode[struct {
		Paths map[string]map[string]operation
	}](replica.Public.Get("/openapi.json").Want(200)).Paths

	var seen []string
	for path, methods := range paths {
		for method, op := range methods {
			seen = append(seen, op.OperationID)
			var admitted string
			// The section's leader goes last, and everything is made anew, since a call may end or delete what it names.
			pass, link, hall := owner.MakePass(osmtest.Scouts, sam), owner.MakeLink(osmtest.Scouts), owner.Pair(osmtest.Scouts)
			helper := replica.Redeem(pass)
			url := strings.NewReplacer(
				"{sectionId}", "9001", "{patrolId}", "501", "{code}", "BDWP-HQTK", "{userId}", "77", "{groupId}", "77", "{standingsId}", "none",
				"{awardId}", receipt(helper.Award(eagles, 1), 202).AwardIDs[0], "/api/admin/scoreboards/{boardId}", hall.Path,
				"/passes/{id}", "/passes/"+pass.ID, "/api/admin/links/{id}", link.Path,
			).Replace(path)
			for _, caller := range []struct {
				letter string
				client servertest.Client
			}{
				{"A", replica.Public}, {"O", outsider.Client}, {"H", helper.Client}, {"B", hall.Client}, {"P", link.Client},
				{"L", colleague.Client}, {"C", owner.Client},
			} {
				if caller.letter == "C" && callers[op.OperationID] != "C" {
					continue
				}
				body := string(op.RequestBody.Content["application/json"].Example)
				if slices.Contains([]string{"redeemPass", "changeScoreboard", "joinScoreboard"}, op.OperationID) {
					body = `{}` // The examples have a wrong token and another section, for which anyone is refused.
				}
				reply := caller.client.With("X-Idempotency-Key", rand.Text()).Do(strings.ToUpper(method), url, body)
				require.Less(t, reply.Status, 500, "%s: %s", op.OperationID, reply.Body)
				if reply.Status != 401 && reply.Status != 403 && !strings.HasPrefix(reply.Header.Get("Location"), "/admin/login?next=") {
					admitted += caller.letter
				}
			}
			assert.ElementsMatch(t, strings.Split(callers[op.OperationID], ""), strings.Split(admitted, ""), "%s: %s %s", op.OperationID, method, path)
			if op.OperationID == "logout" {
				colleague, outsider = replica.SignIn(osmtest.OtherLeader), replica.SignIn(4103)
			}
			owner.Do(http.MethodDelete, hall.Path, "")
			owner.Do(http.MethodDelete, link.Path, "")
			owner.Do(http.MethodDelete, "/api/admin/passes/"+pass.ID, "")
		}
	}
	assert.Subset(t, seen, slices.Collect(maps.Keys(callers)), "a row names a route that does not exist")
}

func TestOnlyTheAllowedGroupsComeIn(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddSection(osmclient.Section{ID: 7001, Name: "Explorers", GroupID: 2002, GroupName: "2nd Elsewhere"})
		c.OSM.AddUser(4103, "Stranger", 7001)
		c.OSM.AddUser(4104, "In Both", 7001, osmtest.Scouts)
		c.OSM.AddUser(4105, "Earlier", 7001)
		open := c.Start()
		closed := c.Start("OSM_ALLOWED_GROUPS= 1001, 5")

		browser, callback := closed.BeginSignIn(4103, "")
		assert.Contains(t, browser.With("Accept", "text/html").Get(callback).Want(403).Body, "another Scout group")
		assert.NotContains(t, closed.SignIn(4104).Get("/api/admin/sections").Body, "Explorers")
		assert.NotRegexp(t, `\b4103\b|Stranger|Explorers`, c.Dump())
		open.SignIn(4105).On(closed).Get("/api/admin/session").Want(401)
		for _, wrong := range []string{"1st Example", ","} {
			assert.ErrorContains(t, cli.Load(&app.Config{}, map[string]string{"OSM_ALLOWED_GROUPS": wrong}), "OSM_ALLOWED_GROUPS")
		}
	})
}

func TestByDefaultOnlyTheFirstLeadersGroupComesIn(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddSection(osmclient.Section{ID: 7001, Name: "Explorers", GroupID: 2002, GroupName: "2nd Elsewhere"})
		c.OSM.AddUser(4103, "Stranger", 7001)
		replica := c.Set("OSM_ALLOWED_GROUPS=").Start()
		replica.SignIn(osmtest.OtherLeader)
		browser, callback := replica.BeginSignIn(4103, "")
		browser.Get(callback).Want(403)
		assert.NotRegexp(t, `\b4103\b|Stranger|Explorers`, c.Dump())
		replica.SignIn(osmtest.Leader).Award(eagles, 1).Want(200)
		assert.Contains(t, run(t, 0, c.Settings, "doctor"), "only the leaders of [1001] may sign in")
		c.Start("OSM_ALLOWED_GROUPS= Any ").SignIn(4103)
	})
}

func TestAMistypedGroupSuspendsPassesAndLinksButDeletesNone(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		right := c.Start("OSM_ALLOWED_GROUPS=1001")
		scouter := right.SignIn(osmtest.Leader)
		link, helper := scouter.MakeLink(osmtest.Scouts), right.Redeem(scouter.MakePass(osmtest.Scouts, sam))

		wrong := c.Start("OSM_ALLOWED_GROUPS=9001")
		link.On(wrong).Get(servertest.PatrolsPath).Want(401)
		helper.On(wrong).Get("/api/admin/session").Want(401)
		wrong.Stop()

		link.Get(servertest.PatrolsPath).Want(200)
		helper.Award(eagles, 1).Want(200)

		// After weeks, only the suspended link needs its maker's login.
		c.Set("OSM_ALLOWED_GROUPS=9001")
		newAging(t, c).pass(right, 60*day).Stop()
		link.On(c.Start("OSM_ALLOWED_GROUPS=1001")).Get(servertest.PatrolsPath).Want(200)
	})
}

func TestALeaderWhomOSMRefusesLosesTheSectionAtOnce(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter, other := a.SignIn(osmtest.Leader), a.SignIn(osmtest.OtherLeader)
		hall := other.Pair(osmtest.Scouts)
		theirs := receipt(other.Award(foxes, 1), 200).AwardIDs[0]
		scouter.Award(eagles, 1).Want(200)
		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Listed)
		scouter.Award(eagles, 5).Want(202)

		scouter = scouter.On(b)
		own := scouter.AwaitStatuses("failed")[0]
		assert.Equal(t, 1, scouter.Session().NeedsAttention)
		assert.Equal(t, 2, strings.Count(scouter.Get(servertest.AwardsPath+".csv").Want(200).Body, "\n"))
		scouter.Get(servertest.ScoresPath).WantError(403, "forbidden", "patrols of Scouts")
		for _, reply := range []servertest.Reply{
			scouter.Get("/api/admin/sections/9001/settings"), scouter.Do("DELETE", hall.Path, ""), scouter.Undo(theirs),
			scouter.Post("/api/admin/sections/9001/links", `{"name": "Mine"}`), scouter.Resolve(leader.Award{ID: theirs}, "retry"),
		} {
			reply.Want(403)
		}
		assert.Empty(t, scouter.Boards())
		scouter.Resolve(own, "discard").Want(200)

		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Full)
		scouter.Post(servertest.RefreshPath, "").Want(200)
		assert.Len(t, scouter.History(), 3)
	})
}
