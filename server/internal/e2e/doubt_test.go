package e2e_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

func TestKillBetweenOSMsWriteAndTheCommit(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		victim := c.StartProcess("OUTBOX_LEASE_SECONDS=2")
		scouter := c.Start(httpOnly, noWait).SignIn(osmtest.Leader)
		scouter.Watch()
		killed := make(chan struct{})
		c.OSM.Inject(osmtest.Fault{Endpoint: writes, After: func(context.Context, osmtest.Call) {
			victim.Kill()
			close(killed)
		}})
		scouter.Award(eagles, 5).Want(202)
		servertest.Await(t, "the write", func() bool { return c.Total(eagles) == 5 })
		<-killed
		scouter.Award(eagles, 3).Want(202)
		scouter.AwaitStatuses("pending", "pending")

		c.StartProcess()
		scouter.AwaitStatuses("applied", "applied")
		assert.EqualValues(t, 8, c.Total(eagles))
		assert.Equal(t, 2, c.OSM.Count(writes))
	})
}

func TestAnEditDuringDoubtIsAConflictForALeader(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.QuickSettle().Start()
		scouter, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.LostReply, Endpoint: writes, Times: 2, After: func(_ context.Context, call osmtest.Call) {
			c.OSM.SetTotal(call.SectionID, call.PatrolID, 50)
		}})
		assert.Contains(t, receipt(scouter.Submit("k", each(5, eagles, foxes)...), 202).Pending.Message, "changed in OSM")
		history := other.AwaitStatuses("conflict", "conflict")
		ofFoxes, ofEagles := history[0], history[1]
		assert.Equal(t, []int64{0, 5, 50}, []int64{*ofEagles.Before, *ofEagles.Target, *ofEagles.Seen})
		assert.Equal(t, 2, other.Session().NeedsAttention)

		resolve := func(award leader.Award, action, writeID string) servertest.Reply {
			return other.Post("/api/admin/awards/"+award.ID+"/resolve", fmt.Sprintf(`{"action": %q, "writeId": %q}`, action, writeID))
		}
		resolve(ofEagles, "counted", "").WantError(400, "invalid_request", "writeId")
		resolve(ofEagles, "discard", ofEagles.WriteID).WantError(400, "invalid_request", "action")
		resolve(ofEagles, "counted", ofFoxes.WriteID).WantError(409, "already_resolved", "")
		for range 2 {
			assert.Contains(t, resolve(ofEagles, "counted", ofEagles.WriteID).Want(200).Body, `"resolvedBy":"Other Leader"`)
			resolve(ofFoxes, "retry", ofFoxes.WriteID).Want(200)
		}
		resolve(ofEagles, "retry", ofEagles.WriteID).WantError(409, "already_resolved", "Other Leader answered first, and chose to leave")

		other.AwaitStatuses("applied", "applied")
		assert.Equal(t, []int64{50, 55}, []int64{c.Total(eagles), c.Total(foxes)})
		assert.Zero(t, other.Session().NeedsAttention)
	})
}

func TestLeadersAreAskedAboutAWriteThatLandsVeryLate(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTotal(osmtest.Scouts, eagles, 100)
		scouter := c.QuickSettle().Start().SignIn(osmtest.Leader)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.LateWrite, Endpoint: writes})
		scouter.Award(eagles, 5).Want(200)
		scouter.Award(eagles, 7).Want(200)
		require.Equal(t, 1, c.OSM.LandWrites())

		assert.EqualValues(t, 105, servertest.Decode[leader.Scores](scouter.Post(servertest.RefreshPath, "").Want(200)).Patrols[0].Score)
		assert.Equal(t, 1, scouter.Session().NeedsAttention)
		question := scouter.AwaitStatuses("applied", "applied", "conflict")[0]
		assert.Equal(t, "OSM went back from 112 to 105. Put 7 back?", question.Message)
		assert.True(t, question.Correction)
		assert.EqualValues(t, 105, c.Total(eagles), "nothing is corrected unasked")

		scouter.Resolve(question, "retry").Want(200)
		scouter.AwaitStatuses("applied", "applied", "applied")
		assert.EqualValues(t, 112, c.Total(eagles))
	})
}
