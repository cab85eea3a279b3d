package e2e_test

import (
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

func TestMain(m *testing.M) { servertest.Main(m) }

// TestTheProgramIsHere also makes the test cache notice a change to the
// program's main package, which these tests build but do not import.
func TestTheProgramIsHere(t *testing.T) {
	files, err := os.ReadDir("../../cmd/patrolsync")
	require.NoError(t, err)
	require.NotEmpty(t, files)
}

const (
	eagles, foxes, hawks = osmtest.Eagles, osmtest.Foxes, osmtest.Hawks
	writes, reads        = osmclient.EndpointSetPoints, osmclient.EndpointPatrols

	// noWait makes an interactive submission return at once.
	noWait = "SYNC_INTERACTIVE_WAIT=0s"
	// httpOnly makes a replica that syncs nothing.
	httpOnly = "SYNC_CONCURRENCY=0"
)

func receipt(reply servertest.Reply, status int) leader.Receipt {
	return servertest.Decode[leader.Receipt](reply.Want(status))
}

func each(points int64, patrols ...int64) (awards []servertest.Points) {
	for _, patrol := range patrols {
		awards = append(awards, servertest.Points{Patrol: patrol, Points: points})
	}
	return awards
}
