package e2e_test

import (
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

// The first release's own program runs beside this build, as it does during a rolling upgrade.

func TestBothReleasesTakeAndSyncAwardsTogether(t *testing.T) {
	servertest.On(t, []servertest.Backend{servertest.Postgres, servertest.PostgresRedis}, func(t *testing.T, c *servertest.Cluster) {
		c.Set("SYNC_DEBOUNCE=20ms")
		onOld := c.StartReleased().SignIn(osmtest.Leader)
		before := onOld.Submit("before", each(100, eagles)...).Want(200)
		hall := onOld.Pair(osmtest.Scouts)
		upgraded := c.Start()
		onNew := onOld.On(upgraded)
		assert.Equal(t, receipt(before, 200).BatchID, receipt(onNew.Submit("before", each(100, eagles)...), 200).BatchID)
		assert.False(t, onNew.History()[0].Undoable, "the old app may have undone it with no trace")

		// Either worker may take any of these, and each undo meets its award in whatever state that has reached.
		var phones sync.WaitGroup
		for i := range 24 {
			phones.Go(func() {
				if i%2 == 0 {
					assert.Less(t, onOld.Sending("X-Award-Age", "5").Award(eagles, 1).Status, 300)
					return
				}
				id := receipt(onNew.InBackground().Award(eagles, 1000), 202).AwardIDs[0]
				assert.NotContains(t, onOld.Undo(id).Want(404).Body, `"field"`, "the app repeats an undo that gets this")
				assert.Less(t, onNew.InBackground().Undo(id).Status, 300)
			})
		}
		phones.Wait()
		servertest.Await(t, "every award and undo", func() bool {
			return !slices.ContainsFunc(onNew.History(), func(a leader.Award) bool { return a.Status.Owed() || a.UndoWaiting })
		})
		assert.EqualValues(t, 112, c.Total(eagles))
		assert.Len(t, onOld.History(), len(onNew.History()))
		assert.Zero(t, onOld.Session().NeedsAttention)
		for _, shown := range []scores.Patrol{onOld.Scores().Patrols[0], onNew.Scores().Patrols[0], hall.On(upgraded).Scores().Patrols[0]} {
			assert.EqualValues(t, 112, shown.Score+shown.PendingDelta)
		}
	})
}

func TestTheFirstReleasesWorkerAloneCarriesAnUndo(t *testing.T) {
	servertest.On(t, []servertest.Backend{servertest.Postgres}, func(t *testing.T, c *servertest.Cluster) {
		old := c.StartReleased("SYNC_DEBOUNCE=1h")
		scouter := c.Start(httpOnly, "SYNC_DEBOUNCE=1h").SignIn(osmtest.Leader)
		scouter.Undo(receipt(scouter.InBackground().Award(eagles, 7), 202).AwardIDs[0]).Want(200)
		applied := receipt(scouter.Award(eagles, 5), 200).AwardIDs[0]
		assert.EqualValues(t, 5, c.Total(eagles), "it must not sum the award that was undone")
		scouter.Undo(applied).Want(200)
		assert.Zero(t, c.Total(eagles))
		assert.Equal(t, "Undo of +5", scouter.On(old).AwaitStatuses("discarded", "applied", "applied")[0].Note)
	})
}

func TestTheFirstReleaseCanAnswerACorrectionAndDiscardAnOpposite(t *testing.T) {
	servertest.On(t, []servertest.Backend{servertest.Postgres}, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTotal(osmtest.Scouts, eagles, 100)
		old := c.QuickSettle().StartReleased(httpOnly)
		scouter := c.Start().SignIn(osmtest.Leader)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.LateWrite, Endpoint: writes})
		scouter.Award(eagles, 5).Want(200)
		seven := receipt(scouter.Award(eagles, 7), 200).AwardIDs[0]
		c.OSM.LandWrites()
		scouter.Post(servertest.RefreshPath, "").Want(200)
		scouter.On(old).Resolve(scouter.On(old).AwaitStatuses("applied", "applied", "conflict")[0], "retry").Want(200)
		scouter.AwaitStatuses("applied", "applied", "applied")
		assert.EqualValues(t, 112, c.Total(eagles))

		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadRequest, Endpoint: writes})
		scouter.Undo(seven).Want(202)
		scouter.On(old).Resolve(scouter.AwaitStatuses("applied", "applied", "applied", "failed")[0], "discard").Want(200)
		original := scouter.AwaitStatuses("applied", "applied", "applied", "discarded")[2]
		assert.Empty(t, original.UndoneBy, "OSM still has it")
		assert.True(t, original.Undoable)
		scouter.Undo(seven).Want(200)
		assert.EqualValues(t, 105, c.Total(eagles))
	})
}
