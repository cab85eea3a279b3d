package devices_test

import (
	"net/http"
	"testing"

	"github.com/coder/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/hub"
	"github.com/patrolsync/patrolsync/server/internal/servertest"
)

// two starts two replicas, or on SQLite returns one twice.
func two(c *servertest.Cluster) (a, b *servertest.Replica) {
	if a = c.Start(); c.Settings["ENCRYPTION_KEY"] == "" {
		return a, a
	}
	return a, c.Start()
}

func TestAnUnpairedBoardIsCutOffOnEveryReplica(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		a, b := two(c)
		leader := a.SignIn(osmtest.Leader)
		board, other := leader.Pair(osmtest.Scouts), leader.Pair(osmtest.Scouts).On(b)
		sockets, stays := map[*servertest.Socket]*servertest.Replica{board.Connect(): a, board.On(b).Connect(): b}, other.Connect()
		require.Len(t, board.On(b).Scores().Patrols, 6)
		assert.True(t, leader.Boards()[0].Online)

		leader.Do(http.MethodDelete, board.Path, "").Want(http.StatusNoContent)
		for socket, replica := range sockets {
			socket.Until(`{"type":"disconnect","reason":"unpaired"}`)
			assert.Equal(t, websocket.StatusPolicyViolation, socket.Closed())
			board.On(replica).Get(servertest.PatrolsPath).WantError(http.StatusUnauthorized, "unauthorized", "not paired")
			_, status := board.On(replica).Dial("/ws/device")
			assert.Equal(t, http.StatusUnauthorized, status)
		}
		assert.Len(t, leader.Boards(), 1)
		leader.Do(http.MethodDelete, board.Path, "").WantError(http.StatusNotFound, "not_found", "board")

		leader.Award(osmtest.Eagles, 1).Want(http.StatusOK)
		stays.Until(hub.RefreshScores)
		b.Stop()
		assert.Equal(t, websocket.StatusGoingAway, stays.Closed())
	})
}
