package e2e_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// passUnseen is pass for leaders who do not open the app meanwhile, so that their profiles grow old too.
func (a aging) passUnseen(replica *servertest.Replica, d time.Duration) *servertest.Replica {
	a.t.Helper()
	a.ageProfiles(d)
	_, err := a.db.Exec("UPDATE patrolsync_links SET created_at = created_at - $1", d.Microseconds())
	require.NoError(a.t, err)
	return a.pass(replica, d)
}

func TestALeaversLinkEndsThoughNobodyOpensIt(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const stays, removed, revoked, returns = 1, 2, 3, 4
		a := newAging(t, c)
		replica, links := a.start(), map[int64]servertest.Board{}
		for _, userID := range []int64{stays, removed, revoked, returns} {
			c.OSM.AddUser(userID, "A Leader", osmtest.Scouts)
			maker := replica.SignIn(userID)
			links[userID] = maker.MakeLink(osmtest.Scouts)
			if userID == revoked {
				maker.MakeLink(0)
			}
		}
		c.OSM.SetRight(removed, osmtest.Scouts, osmtest.Hidden)
		c.OSM.Revoke(revoked)
		c.OSM.Revoke(returns)
		replica = a.passUnseen(replica, 5*time.Minute)
		assert.Zero(t, c.OSM.Count(), "profiles under 10 minutes old are not read again")

		// The server was off for the summer, which must not use up the time for signing in again.
		replica = a.passUnseen(replica, 45*day)
		assert.Equal(t, "1 3 3 4", a.list("user_id", "patrolsync_links"))
		replica = a.passUnseen(replica, 29*day)
		links[revoked].On(replica).Get(servertest.PatrolsPath).Want(200)
		replica.SignIn(returns)

		replica = a.passUnseen(replica, 2*day)
		assert.Equal(t, "1 4", a.list("user_id", "patrolsync_links"))
		assert.Equal(t, "1 4", a.list("user_id", "patrolsync_credentials"))
		links[revoked].On(replica).Get(servertest.PatrolsPath).Want(401)
		links[returns].On(replica).Get(servertest.PatrolsPath).Want(200)
	})
}

func TestOnlyAPassThatHasEndedForGoodGetsA401WithAField(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		field := func(r servertest.Reply) string { return servertest.Decode[httpapi.Error](r.Want(401)).Field }
		right, mistyped := c.Start(), c.Start("OSM_ALLOWED_GROUPS=9001")
		scouter := right.SignIn(osmtest.Leader)
		for _, sectionID := range []int64{osmtest.Scouts, 0} {
			pass := scouter.MakePass(sectionID, sam)
			helper := right.Redeem(pass)
			assert.Empty(t, field(helper.On(mistyped).Get("/api/admin/session")))
			assert.Equal(t, "token", field(right.Public.Post(servertest.RedeemPath, `{"token": "`+pass.Token+`"}`)))
			scouter.Do("DELETE", "/api/admin/passes/"+pass.ID, "").Want(204)
			assert.Equal(t, "Cookie", field(helper.Get("/api/admin/session")))
		}
	})
}
