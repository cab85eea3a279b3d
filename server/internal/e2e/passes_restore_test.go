package e2e_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

// wantOnHold checks for the 401 that tells a client to keep its awards and ask again.
func wantOnHold(t *testing.T, reply servertest.Reply) {
	t.Helper()
	reply.WantError(401, "unauthorized", "a leader must confirm")
	assert.Empty(t, servertest.Decode[httpapi.Error](reply).Field)
}

func TestAfterARestorePassesAndLinksWaitForALeader(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.AddUser(4103, "Cub Leader", osmtest.Cubs)
		replica := c.Start()
		scouter := replica.SignIn(osmtest.Leader)
		ended, kept, private := scouter.MakeLink(osmtest.Scouts), scouter.MakeLink(osmtest.Scouts), scouter.MakeLink(0)
		inUse, redeemedLater, unused := scouter.MakePass(osmtest.Scouts, sam), scouter.MakePass(osmtest.Scouts, sam), scouter.MakePass(osmtest.Scouts, sam)
		early := replica.Redeem(inUse)
		restore := backUp(t, c)
		late := replica.Redeem(redeemedLater)
		scouter.Do("DELETE", ended.Path, "").Want(204)
		assert.Nil(t, scouter.Session().ToConfirm)
		replica.Stop()

		restore()
		replica = c.Start()
		scouter, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		for _, link := range []servertest.Board{ended, kept, private} {
			wantOnHold(t, link.On(replica).Get(servertest.PatrolsPath))
		}
		for _, helper := range []servertest.Leader{early, late} {
			wantOnHold(t, helper.On(replica).Get(servertest.ScoresPath))
			wantOnHold(t, helper.On(replica).Award(eagles, 8))
		}
		wantOnHold(t, replica.Public.Post(servertest.RedeemPath, `{"token": "`+unused.Token+`"}`))

		waiting := func(l servertest.Leader) []int {
			list := l.Session().ToConfirm
			require.NotNil(t, list)
			return []int{len(list.Passes), len(list.Links)}
		}
		assert.Equal(t, []int{3, 3}, waiting(scouter))
		assert.Equal(t, []int{3, 2}, waiting(other), "game teams are private")
		assert.Nil(t, replica.SignIn(4103).Session().ToConfirm)
		assert.Contains(t, other.Get("/api/admin/sections/9001/links").Body, `"waiting":true`)
		other.Post(private.Path+"/confirm", "").Want(403)

		other.Do("DELETE", ended.Path, "").Want(204)
		other.Post(ended.Path+"/confirm", "").WantError(404, "not_found", "link")
		other.Post(kept.Path+"/confirm", "").Want(204)
		for _, pass := range []leader.Pass{inUse, inUse, redeemedLater, unused} {
			other.Post("/api/admin/passes/"+pass.ID+"/confirm", "").Want(204)
		}
		fresh := scouter.MakeLink(osmtest.Scouts)
		replica.Stop()

		// A plain restart holds nothing.
		replica = c.Start()
		assert.Nil(t, other.On(replica).Session().ToConfirm)
		assert.Equal(t, []int{0, 1}, waiting(scouter.On(replica)))
		kept.On(replica).Scores()
		fresh.On(replica).Scores()
		ended.On(replica).Get(servertest.PatrolsPath).WantError(401, "unauthorized", "not paired")
		early.On(replica).Award(eagles, 1).Want(200)
		late.On(replica).Award(eagles, 2).Want(200)
		replica.Redeem(unused).Award(eagles, 4).Want(200)
		assert.EqualValues(t, 7, c.Total(eagles))
		replica.Public.Post(servertest.RedeemPath, `{"token": "`+redeemedLater.Token+`"}`).WantError(401, "unauthorized", "another phone")
	})
}
