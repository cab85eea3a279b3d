package e2e_test

import (
	"context"
	"encoding/base64"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

const (
	scoutsPath = "/api/admin/sections/9001"
	parents    = `{"name": "Parents"}`
)

// ageProfiles makes every stored profile older, and forgets OSM's calls so far.
func (a aging) ageProfiles(d time.Duration) {
	a.t.Helper()
	_, err := a.db.Exec("UPDATE patrolsync_credentials SET profile_at = profile_at - $1", d.Microseconds())
	require.NoError(a.t, err)
	a.OSM.ResetCalls()
}

// Each change is the first request after the removal, so nothing else can have noticed it.
func TestALeaderWhoWasRemovedInOSMCanChangeNothingAMinuteLater(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c)
		replica := a.start()
		stays := replica.SignIn(osmtest.OtherLeader)
		hall, pass := stays.Pair(osmtest.Scouts), stays.MakePass(osmtest.Scouts, sam)
		invitation := servertest.Decode[struct{ Invitation string }](stays.Do("PATCH", hall.Path, `{"invite": true}`).Want(200)).Invitation
		code := replica.Public.AskCode().UserCode
		for _, call := range [][3]string{
			{"POST", scoutsPath + "/passes", `{"name": "Sam", "hours": 336}`},
			{"POST", scoutsPath + "/links", parents},
			{"DELETE", "/api/admin/passes/" + pass.ID},
			{"PATCH", scoutsPath + "/display", `{"hidden": true, "days": 28}`},
			{"PUT", scoutsPath + "/settings", `{"showBetweenTerms": true}`},
			{"PUT", scoutsPath + "/settings/colors/501", `{"color": "red"}`},
			{"PUT", scoutsPath + "/settings/emblems/501", `{"emblem": "🦅"}`},
			{"POST", scoutsPath + "/standings", `{"name": "Autumn"}`},
			{"POST", "/api/admin/scoreboards", `{"sectionId": 9001, "userCode": "` + code + `"}`},
			{"POST", "/api/admin/scoreboards/join", `{"sectionId": 9001, "code": "` + invitation + `"}`},
			{"PATCH", hall.Path, `{"invite": true}`},
			{"PATCH", hall.Path, `{"addNights": [{"day": "mon", "start": "18:00", "end": "20:00", "sectionId": 9002}]}`},
			{"DELETE", hall.Path},
			{"POST", "/device"},
		} {
			c.OSM.AddUser(osmtest.Leader, "Test Leader", osmtest.Scouts, osmtest.Cubs)
			removed := replica.SignIn(osmtest.Leader)
			client := removed.With("X-Idempotency-Key", "k")
			if call[1] == "/device" {
				client = client.With("Content-Type", "application/x-www-form-urlencoded")
				call[2] = url.Values{"csrf_token": {removed.Session().CSRFToken}, "user_code": {code}, "action": {"approve"}, "section_id": {"9001"}}.Encode()
			}
			c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
			a.ageProfiles(time.Minute)
			reply := client.Do(call[0], call[1], call[2])
			if assert.Equal(t, 403, reply.Status, "%v", call) {
				assert.Contains(t, reply.Body, "one of yours", "%v", call)
			}
		}
	})
}

// A route that is added later is checked too, unless it is named here.
func TestEveryChangeButTheEveningsOwnReadsAProfileThatIsAMinuteOld(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c)
		replica := a.start()
		paths := servertest.Decode[struct {
			Paths map[string]map[string]struct{ OperationID string }
		}](replica.Public.Get("/openapi.json").Want(200)).Paths
		scouter, unchecked := replica.SignIn(osmtest.Leader), []string{}
		for _, path := range slices.Sorted(maps.Keys(paths)) {
			for method, op := range paths[path] {
				if method == "get" || !strings.HasPrefix(path, "/api/admin/") {
					continue
				}
				a.ageProfiles(time.Minute)
				scouter.Do(strings.ToUpper(method), regexp.MustCompile(`{\w+}`).ReplaceAllString(path, "x"), "")
				if c.OSM.Count(osmclient.EndpointProfile) == 0 {
					unchecked = append(unchecked, op.OperationID)
				}
			}
		}
		assert.ElementsMatch(t, []string{
			"submitAwards", "undoAward", "redeemPass", "refreshScores", "commandTimer", "createTeam", "editTeam", "deleteTeam", "resetTeams",
		}, unchecked)
	})
}

func TestChangesCostOneReadOfTheProfileAMinuteAndPagesCostNone(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c)
		scouter := a.start().SignIn(osmtest.Leader)
		a.ageProfiles(5 * time.Minute)
		scouter.Session()
		scouter.Boards()
		assert.Zero(t, c.OSM.Count())

		began := time.Now()
		for range 20 {
			scouter.MakeLink(osmtest.Scouts)
		}
		assert.NotZero(t, c.OSM.Count())
		assert.LessOrEqual(t, c.OSM.Count(), 1+int(time.Since(began).Minutes()))
	})
}

func TestAProfileThatNoKeyCanRenewIsNotTrustedForEver(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c)
		replica := a.start()
		scouter := replica.SignIn(osmtest.Leader)
		replica.Stop()
		a.ageProfiles(10 * time.Minute)
		replica = c.Start("ENCRYPTION_KEY=" + base64.StdEncoding.EncodeToString(credentials.NewKey()))
		scouter.On(replica).Get(servertest.AwardsPath).WantError(403, "auth_revoked", "Sign in")
		replica.SignIn(osmtest.Leader).History()
	})
}

func TestALeaderCannotEscapeTheCheckOfTheirProfile(t *testing.T) {
	for name, test := range map[string]struct {
		escape func(*servertest.Cluster)
		status int
		code   string
	}{
		"by revoking their login": {func(c *servertest.Cluster) { c.OSM.Revoke(osmtest.OtherLeader) }, 403, "auth_revoked"},
		"when OSM refuses the profile": {func(c *servertest.Cluster) {
			c.OSM.Inject(osmtest.Fault{Endpoint: osmclient.EndpointProfile, Effect: osmtest.Forbidden, Times: osmtest.Always})
		}, 403, "forbidden"},
		"with game teams, once they have left the group": {func(c *servertest.Cluster) {
			c.OSM.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Hidden)
		}, 401, "unauthorized"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			a := newAging(t, servertest.New(t, servertest.SQLite))
			scouter := a.start("OSM_ALLOWED_GROUPS=").SignIn(osmtest.OtherLeader)
			test.escape(a.Cluster)
			a.ageProfiles(time.Minute)
			for range 2 {
				scouter.Post("/api/admin/sections/0/links", parents).WantError(test.status, test.code, "")
			}
		})
	}
}

func TestHangingUpDuringTheCheckOfAProfileDoesNotPassForAnOutage(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		ctx, hangUp := context.WithCancel(t.Context())
		defer hangUp()
		removed := make(chan struct{})
		osm := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			select {
			case <-removed:
				hangUp()
				time.Sleep(100 * time.Millisecond) // For the server to see that.
			default:
			}
			c.OSM.ServeHTTP(w, r)
		}))
		t.Cleanup(osm.Close)
		a := newAging(t, c)
		scouter := a.start("OSM_BASE_URL=" + osm.URL).SignIn(osmtest.Leader)
		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
		a.ageProfiles(time.Minute)
		close(removed)

		// A server notices a hang-up at once only if no body is left to read.
		_, _ = scouter.TryContext(ctx, "POST", scoutsPath+"/links", nil) // A refusal may still arrive.
		scouter.Post(scoutsPath+"/links", parents).WantError(403, "forbidden", "")
	})
}

func TestWhatIsSharedWhileOSMIsDownIsCheckedOnceItIsBack(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		a := newAging(t, c)
		replica := a.start()
		makesPass, makesLink := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
		c.OSM.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Hidden)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.LostReply, Times: osmtest.Always})
		a.ageProfiles(time.Hour)
		helper := replica.Redeem(makesPass.MakePass(osmtest.Scouts, sam))
		makesLink.MakeLink(osmtest.Scouts)

		c.OSM.ClearFaults()
		replica.Stop()
		replica = a.start()
		helper.On(replica).Get("/api/admin/session").Want(401)
		assert.Empty(t, a.list("id", "patrolsync_links"))
	})
}
