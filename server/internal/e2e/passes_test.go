package e2e_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

const sam = `{"name": " Sam ", "hours": 3}`

func TestARepeatedRequestMakesOnePass(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a := c.Start()
		scouter := a.SignIn(osmtest.Leader)
		const passes = "/api/admin/sections/9001/passes"
		keyed := scouter.With("X-Idempotency-Key", "k")
		replies := make([]string, 4)
		var all sync.WaitGroup
		for i := range replies {
			all.Go(func() { replies[i] = keyed.Post(passes, sam).Body })
		}
		all.Wait()
		first := servertest.Decode[leader.Pass](keyed.Post(passes, sam).Want(201))
		assert.Len(t, slices.Compact(replies), 1)
		assert.Contains(t, replies[0], first.Token)
		assert.Len(t, servertest.Decode[leader.PassList](scouter.Get(passes)).Passes, 1)
		for _, other := range []string{`{"name": "Kit", "hours": 3}`, `{"name": "Sam", "hours": 1}`, `{"name": "Sam", "hours": 3, "limit": 5}`} {
			keyed.Post(passes, other).WantError(422, "idempotency_key_reused", "different")
		}
		link := servertest.Decode[leader.Link](keyed.Post("/api/admin/sections/9001/links", `{"name": "Sam"}`).Want(201))
		assert.Equal(t, link, servertest.Decode[leader.Link](keyed.Post("/api/admin/sections/9001/links", `{"name": "Sam"}`).Want(201)))
		assert.NotEqual(t, first.Token, link.Token)
		assert.NotContains(t, a.SignIn(osmtest.OtherLeader).With("X-Idempotency-Key", "k").Post(passes, sam).Want(201).Body, first.Token)

		a.Redeem(first).Post("/admin/logout", "").Want(204)
		assert.NotContains(t, keyed.Post(passes, sam).Want(201).Body, first.Token, "a repeat revives no pass that has ended")
	})
}

func TestAHelpersEvening(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter, other := a.SignIn(osmtest.Leader), a.SignIn(osmtest.OtherLeader)
		leadersOwn := receipt(scouter.Submit("k", each(1, eagles)...), 200).AwardIDs[0]
		pass := scouter.MakePass(osmtest.Scouts, sam)
		assert.True(t, strings.HasSuffix(pass.URL, "/admin/#pass="+pass.Token), pass.URL)
		assert.Len(t, pass.QR[0], len(pass.QR))
		assert.Equal(t, 3*time.Hour, pass.ExpiresAt.Sub(pass.CreatedAt))

		helper := b.Redeem(pass)
		socket := helper.Open("/ws/admin")
		b.Public.Post(servertest.RedeemPath, `{"token": "`+pass.Token+`"}`).WantError(401, "unauthorized", "another phone")
		assert.Equal(t, leader.User{Name: "Sam"}, helper.Session().User)
		assert.JSONEq(t, `{"sections": [{"id": 9001, "name": "Scouts", "groupName": "1st Example"}]}`, helper.Get("/api/admin/sections").Body)
		assert.NotNil(t, helper.Scores().Settings)

		own := receipt(helper.Submit("k", each(50, eagles)...), 200).AwardIDs[0]
		assert.Equal(t, own, receipt(helper.Submit("k", each(50, eagles)...), 200).AwardIDs[0])
		second := a.Redeem(scouter.MakePass(osmtest.Scouts, `{"name": "Alex", "hours": 1, "limit": 5}`))
		second.Submit("k", each(-5, eagles)...).Want(200)
		assert.EqualValues(t, 46, c.Total(eagles), "each has keys of their own")
		helper.Award(eagles, 51).WantError(403, "forbidden", "up to 50")
		second.Award(eagles, -6).WantError(403, "forbidden", "up to 5")

		helper.Undo(leadersOwn).WantError(403, "forbidden", "their own")
		second.Undo(own).WantError(403, "forbidden", "their own")
		helper.Undo(own).Want(200)
		var names []string
		for _, award := range other.History() {
			assert.EqualValues(t, osmtest.Leader, award.UserID)
			names = append(names, award.UserName)
		}
		assert.Equal(t, []string{"Sam", "Alex", "Sam", "Test Leader"}, names)
		assert.EqualValues(t, -4, c.Total(eagles))

		listed := other.Get("/api/admin/sections/9001/passes").Want(200).Body
		assert.Regexp(t, `"name":"Sam".*"madeBy":"Test Leader".*"redeemed":true.*"Alex"`, listed)
		assert.NotContains(t, listed, "token")
		other.Do("DELETE", "/api/admin/passes/"+pass.ID, "").Want(204)
		helper.Award(eagles, 1).WantError(401, "unauthorized", "")
		assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
		other.Do("DELETE", "/api/admin/passes/"+pass.ID, "").WantError(404, "not_found", "pass")
		second.Post("/admin/logout", "").Want(204)
		assert.JSONEq(t, `{"passes": []}`, other.Get("/api/admin/sections/9001/passes").Body)
	})
}

func TestAPassIsRedeemedOnceButALostReplyCostsNothing(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		scouter := a.SignIn(osmtest.Leader)
		body := `{"token": " ` + strings.ToLower(scouter.MakePass(osmtest.Scouts, sam).Token) + `\r\n"}`
		a.Public.With("Origin", "https://elsewhere.example").Post(servertest.RedeemPath, body).WantError(403, "forbidden", "own pages")

		statuses := make([]int, 8)
		redeem := func(phone int) servertest.Reply {
			return []*servertest.Replica{a, b}[phone%2].Public.With("X-Idempotency-Key", fmt.Sprint(phone)).Post(servertest.RedeemPath, body)
		}
		var phones sync.WaitGroup
		for i := range statuses {
			phones.Go(func() { statuses[i] = redeem(i).Status })
		}
		phones.Wait()
		assert.Equal(t, []int{200, 401, 401, 401, 401, 401, 401, 401}, slices.Sorted(slices.Values(statuses)))
		redeem(slices.Index(statuses, 200)).Want(200)
	})
}

func TestAHelperOfGameTeams(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Start()
		scouter, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		team := servertest.Decode[scores.Team](scouter.Post("/api/admin/adhoc/patrols", `{"name": "Pirates"}`).Want(201))
		pass := scouter.MakePass(0, sam)
		helper := replica.Redeem(pass)
		award := func(l servertest.Leader) string {
			return receipt(l.With("X-Idempotency-Key", "k").Post("/api/admin/sections/0/scores", updates(`{"patrolId": `+team.ID+`, "points": 5}`)), 200).AwardIDs[0]
		}
		helper.Undo(award(scouter)).WantError(403, "forbidden", "their own")
		assert.EqualValues(t, 5, receipt(helper.Undo(award(helper)), 200).Patrols[0].Score)
		assert.Regexp(t, `"userName":"Sam".*"userName":"Sam".*"userName":"Test Leader"`, scouter.Get("/api/admin/sections/0/awards").Body)
		helper.Get(servertest.ScoresPath).WantError(403, "forbidden", "pass")
		assert.JSONEq(t, `{"passes": []}`, other.Get("/api/admin/sections/0/passes").Body)
		other.Do("DELETE", "/api/admin/passes/"+pass.ID, "").Want(403)
	})
}

func TestAPassEndsWithItsTimeOrItsMakersAccess(t *testing.T) {
	for name, end := range map[string]func(*testing.T, *servertest.Cluster, *servertest.Replica, servertest.Leader){
		"it expires": func(t *testing.T, c *servertest.Cluster, _ *servertest.Replica, _ servertest.Leader) {
			_, err := testenv.Open(t, c.Settings["DATABASE_URL"]).Exec("UPDATE patrolsync_passes SET expires_at = $1", time.Now().UnixMicro())
			require.NoError(t, err)
		},
		"OSM no longer lists the section": func(_ *testing.T, c *servertest.Cluster, replica *servertest.Replica, _ servertest.Leader) {
			c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
			replica.SignIn(osmtest.Leader)
		},
		"OSM refuses the section": func(_ *testing.T, c *servertest.Cluster, _ *servertest.Replica, scouter servertest.Leader) {
			c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Listed)
			scouter.Post(servertest.RefreshPath, "").Want(403)
		},
	} {
		t.Run(name, func(t *testing.T) {
			servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
				replica := c.Start()
				scouter := replica.SignIn(osmtest.Leader)
				helper, unused := replica.Redeem(scouter.MakePass(osmtest.Scouts, sam)), scouter.MakePass(osmtest.Scouts, sam)
				helper.Award(eagles, 1).Want(200)
				end(t, c, replica, scouter)
				helper.Award(eagles, 1).WantError(401, "unauthorized", "")
				replica.Public.Post(servertest.RedeemPath, `{"token": "`+unused.Token+`"}`).Want(401)
				assert.NotContains(t, c.Dump(), "patrolsync_passes:")
			})
		})
	}
}

func TestBadPassesAndLinksStoreNothing(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		for body, field := range map[string]string{
			`{"name": " ", "hours": 1}`: "name", `{"name": "Sam"}`: "hours", `{"name": "Sam", "hours": 0}`: "hours", `{"name": "Sam", "hours": 337}`: "hours",
			`{"name": "Sam", "hours": 1, "limit": 0}`: "limit", `{"name": "Sam", "hours": 1, "limit": 1001}`: "limit",
		} {
			scouter.Post("/api/admin/sections/9001/passes", body).WantError(400, "invalid_request", field)
		}
		scouter.Post("/api/admin/sections/9001/links", `{"name": ""}`).WantError(400, "invalid_request", "name")
		scouter.Post("/api/admin/sections/7/links", `{"name": "Parents"}`).WantError(403, "forbidden", "section")
		scouter.Do("DELETE", "/api/admin/links/%00", "").WantError(404, "not_found", "link")
		assert.NotRegexp(t, "patrolsync_(passes|links):", c.Dump())
		for range 50 {
			scouter.MakeLink(osmtest.Scouts)
		}
		scouter.Post("/api/admin/sections/9001/links", `{"name": "More"}`).WantError(400, "invalid_request", "50")
	})
}
