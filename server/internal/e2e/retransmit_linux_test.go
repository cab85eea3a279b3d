package e2e_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/packetloss"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func happened(event <-chan struct{}) bool {
	select {
	case <-event:
		return true
	default:
		return false
	}
}

// A write's packets are lost for longer than the settle time, so it is retried
// and a newer award follows. When the line heals, the sender's kernel must have
// nothing left to retransmit, whatever has become of the process.
func TestAWriteLostOnTheLineNeverArrivesLater(t *testing.T) {
	t.Parallel()
	for name, befall := range map[string]func(*testing.T, *servertest.Replica){
		"the call times out":    nil,
		"the process is killed": func(_ *testing.T, sender *servertest.Replica) { sender.Kill() },
		"the process is paused": func(t *testing.T, sender *servertest.Replica) { t.Cleanup(sender.Freeze()) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c, line := servertest.New(t, servertest.Postgres).QuickSettle(), packetloss.Listen(t)
			osm := &httptest.Server{Listener: line, Config: &http.Server{Handler: c.OSM}}
			osm.Start()
			t.Cleanup(osm.Close)
			c.OSM.SetTotal(osmtest.Scouts, eagles, 100)
			sender := c.StartProcess("OSM_BASE_URL="+osm.URL, "OUTBOX_LEASE_SECONDS=2")
			leader := c.Start(httpOnly, noWait).SignIn(osmtest.Leader)

			loss, err := line.Drop(packetloss.Write)
			require.NoError(t, err)
			defer loss.Heal()
			leader.Award(eagles, 5).Want(202)
			servertest.Await(t, "the write to be lost", func() bool { return happened(loss.Caught) })
			if befall != nil {
				befall(t, sender)
				c.Start()
			}
			leader.AwaitStatuses("applied")
			leader.Award(eagles, 7)
			leader.AwaitStatuses("applied", "applied")
			require.EqualValues(t, 112, c.Total(eagles))

			loss.Heal()
			servertest.Await(t, "the connection to end", func() bool { return happened(loss.Closed) || c.OSM.Count(writes) > 2 })
			assert.Equal(t, 2, c.OSM.Count(writes))
			assert.EqualValues(t, 112, c.Total(eagles))
		})
	}
}
