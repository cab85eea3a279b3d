package signin_test

import (
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

func TestALeaderHearsOfTheirOwnSectionsUntilTheSessionEnds(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := c.StartTwo()
		actor, leader, secondPhone := a.SignIn(osmtest.Leader), a.SignIn(osmtest.OtherLeader), b.SignIn(osmtest.OtherLeader)
		_, status := b.Public.Dial("/ws/admin")
		assert.Equal(t, http.StatusUnauthorized, status)
		for _, origin := range []string{"http://elsewhere.example", "null", "http://127.0.0.1:1"} {
			_, status = leader.With("Origin", origin).Dial("/ws/admin")
			assert.Equal(t, http.StatusForbidden, status, origin)
		}
		socket, stays := leader.On(b).With("Origin", b.Public.URL).Open("/ws/admin"), secondPhone.Open("/ws/admin")
		const scouts, games = `{"type":"refresh-scores","sectionId":9001}`, `{"type":"refresh-scores","sectionId":0}`
		assert.Equal(t, []string{games, scouts}, socket.Until(push.RefreshBoards))

		actor.Do(http.MethodPut, "/api/admin/sections/9002/settings", `{}`).Want(http.StatusOK)
		actor.Post("/api/admin/adhoc/patrols", `{"name": "Private"}`).Want(http.StatusCreated)
		actor.Pair(osmtest.Cubs)
		actor.Award(osmtest.Eagles, 1)
		assert.NotContains(t, socket.Until(scouts), push.RefreshSection(osmtest.Cubs))
		actor.Pair(osmtest.Scouts)
		assert.Subset(t, []string{scouts}, socket.Until(push.RefreshBoards))
		leader.Post("/api/admin/adhoc/patrols", `{"name": "Mine"}`).Want(http.StatusCreated)
		socket.Until(games)

		leader.Post("/admin/logout", "").Want(http.StatusNoContent)
		assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
		c.OSM.SetRight(osmtest.OtherLeader, osmtest.Cubs, osmtest.Full)
		a.SignIn(osmtest.OtherLeader)
		stays.Until(push.RefreshSection(osmtest.Cubs))
	})
}
