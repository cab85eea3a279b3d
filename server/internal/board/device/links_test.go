package device_test

import (
	"net/http"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
)

func TestALinkSharesTheBoardsReadUntilItIsEnded(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)
		a, b := c.StartTwo()
		maker, colleague := a.SignIn(osmtest.Leader), a.SignIn(osmtest.OtherLeader)
		hall, link := colleague.Pair(osmtest.Scouts), maker.MakeLink(osmtest.Scouts)
		want := hall.Scores()
		require.EqualValues(t, 32, want.Patrols[0].Score)
		want.FromCache, want.WebSocket.Requested = true, false
		c.OSM.ResetCalls()
		for _, got := range askAll(slices.Repeat([]servertest.Board{link, link.On(b)}, 25)) {
			assert.Equal(t, want, got)
		}
		assert.Zero(t, c.OSM.Count())
		_, status := link.Dial("/ws/device")
		assert.Equal(t, http.StatusUnauthorized, status)

		maker.Post("/api/admin/adhoc/patrols", `{"name": "Pirates"}`).Want(http.StatusCreated)
		colleague.Post("/api/admin/adhoc/patrols", `{"name": "Private"}`).Want(http.StatusCreated)
		teams := maker.MakeLink(0).Scores().Patrols
		require.Len(t, teams, 1)
		assert.Equal(t, "Pirates", teams[0].Name)

		link.Scores()
		colleague.Do(http.MethodDelete, link.Path, "").Want(http.StatusNoContent)
		assert.Equal(t, "Authorization", servertest.Decode[httpapi.Error](link.Get(path).Want(http.StatusUnauthorized)).Field)
		servertest.Await(t, "the other replica", func() bool { return link.On(b).Get(path).Status == http.StatusUnauthorized })
	})
}

func TestALinkOutlastsItsMakersLoginButNotTheirSection(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		r := c.Start("CACHE_TTL=1ms")
		link := r.SignIn(osmtest.Leader).MakeLink(osmtest.Scouts)
		r.SignIn(osmtest.OtherLeader)
		c.OSM.Revoke(osmtest.Leader)
		assert.False(t, link.Scores().Stale)

		c.OSM.SetRight(osmtest.Leader, osmtest.Scouts, osmtest.Hidden)
		r.SignIn(osmtest.Leader)
		link.Get(path).Want(http.StatusUnauthorized)
	})
}

func TestALinkOfAGroupThatIsNotAllowedHasNotEnded(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		open := c.Start()
		link := open.SignIn(osmtest.Leader).MakeLink(osmtest.Scouts)
		open.Stop()
		mistyped := c.Start("OSM_ALLOWED_GROUPS=5")
		refusal := servertest.Decode[httpapi.Error](link.On(mistyped).Get(path).Want(http.StatusUnauthorized))
		assert.Empty(t, refusal.Field, "a field makes the page stop asking")
		mistyped.Stop()
		assert.Len(t, link.On(c.Start()).Scores().Patrols, 6)
	})
}

func TestAHallOfParentsIsNotHeldToOneBoardsLimit(t *testing.T) {
	t.Parallel()
	link := servertest.New(t, servertest.SQLite).Start("REQUEST_LIMITS=true").SignIn(osmtest.Leader).MakeLink(0)
	for range 20 {
		askAll(slices.Repeat([]servertest.Board{link}, 50))
	}
}
