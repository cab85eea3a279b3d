package e2e_test

import (
	"sync"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
)

func TestTwoLeadersUndoOneAwardOnce(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTotal(osmtest.Scouts, foxes, 8)
		a, b := c.StartTwo()
		both := []servertest.Leader{a.SignIn(osmtest.Leader), b.SignIn(osmtest.OtherLeader)}
		older := receipt(both[0].Award(foxes, 11), 200).AwardIDs[0]
		newer := receipt(both[0].Award(foxes, 11), 200).AwardIDs[0]

		replies := make([]servertest.Reply, 8)
		var undoing sync.WaitGroup
		for i := range replies {
			undoing.Go(func() { replies[i] = both[i%2].Undo(older) })
		}
		undoing.Wait()
		undo, replays := receipt(replies[0], 200), 0
		for _, reply := range replies {
			assert.Equal(t, undo.AwardIDs, receipt(reply, 200).AwardIDs)
			replays += len(reply.Header.Values("Idempotent-Replayed"))
		}
		assert.Equal(t, len(replies)-1, replays)
		assert.EqualValues(t, 19, c.Total(foxes))
		assert.EqualValues(t, 19, undo.Patrols[1].Score)

		history := both[1].AwaitStatuses("applied", "applied", "applied")
		links := func(a leader.Award) []any { return []any{a.ID, a.Undoes, a.UndoneBy, a.Undoable} }
		assert.Equal(t, []any{undo.BatchID, older, "", false}, links(history[0]))
		assert.Equal(t, []any{newer, "", "", true}, links(history[1]))
		assert.Equal(t, []any{older, "", undo.BatchID, false}, links(history[2]))
		assert.Equal(t, "Undo of +11", history[0].Note)
		assert.Regexp(t, "Undoes,Undone by,Points given\r\n.*,"+older+",,-11\r\n.*,,,\\d+\r\n.*,,"+history[2].UndoneByName+",11\r\n$", both[0].Get(servertest.AwardsPath+".csv").Body)

		both[0].Undo(undo.BatchID).WantError(409, "not_undoable", "undo")
		for _, id := range []string{uuid.NewString(), "%00", "1"} {
			assert.Contains(t, both[0].Undo(id).Want(404).Body, `"field":"awardId"`, "an app tells this from a missing route")
		}
		cubs := both[0].With("X-Idempotency-Key", "cubs").Post("/api/admin/sections/9002/scores", updates(`{"patrolId": 601, "points": 1}`))
		both[1].Undo(receipt(cubs, 200).AwardIDs[0]).WantError(403, "forbidden", "section")
	})
}

func TestAnAwardThatIsUndoneBeforeItIsSentCostsNoWrite(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start("SYNC_DEBOUNCE=1h").SignIn(osmtest.Leader)
		undo := receipt(scouter.Undo(receipt(scouter.InBackground().Award(eagles, 5), 202).AwardIDs[0]), 200)
		assert.Empty(t, undo.AwardIDs)
		scouter.Award(foxes, 1).Want(200)
		award := scouter.AwaitStatuses("discarded", "applied")[1]
		assert.Equal(t, []string{undo.BatchID, "Test Leader"}, []string{award.UndoneBy, award.UndoneByName})
		assert.Equal(t, 1, c.OSM.Count(writes))
	})
}

func TestAnAwardKeepsTheTimeAtWhichItWasMade(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start("OSM_TIMEZONE=UTC").SignIn(osmtest.Leader)
		scouter.Sending("X-Award-Age", "172800").Submit("k", each(5, eagles)...).Want(200)
		replay := scouter.Sending("X-Award-Age", "172860.5", "X-First-Attempt-Age", "60").Submit("k", each(5, eagles)...).Want(200)
		assert.Equal(t, "true", replay.Header.Get("Idempotent-Replayed"), "the age is no part of the fingerprint")
		award := scouter.History()[0]
		assert.WithinDuration(t, award.CreatedAt.Add(-2*day), award.MadeAt, time.Minute)
		assert.Contains(t, scouter.Get(servertest.AwardsPath+".csv").Body, "\r\n"+award.MadeAt.Format(time.DateTime)+",Eagles")

		for _, age := range []string{"-1", "soon", "NaN"} {
			scouter.Sending("X-Award-Age", age).Award(eagles, 1).WantError(400, "invalid_request", "X-Award-Age")
			scouter.Sending("X-First-Attempt-Age", age).Undo(award.ID).WantError(400, "invalid_request", "X-First-Attempt-Age")
		}
		scouter.Sending("X-Award-Age", "1e30").Award(eagles, 1).Want(200)
		assert.WithinDuration(t, time.Now().Add(-scoresync.MaxAge), scouter.History()[0].MadeAt, time.Hour, "a wrong clock loses no award")
	})
}
