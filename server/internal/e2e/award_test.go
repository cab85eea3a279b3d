package e2e_test

import (
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

func TestAnAwardReachesOSM(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTotal(osmtest.Scouts, eagles, 32)
		scouter := c.Start().SignIn(osmtest.Leader)
		assert.JSONEq(t, `{"sections": [{"id": 9001, "name": "Scouts", "groupName": "1st Example"}, {"id": 9002, "name": "Cubs", "groupName": "1st Example"}]}`,
			scouter.Get("/api/admin/sections").Want(200).Body)

		const body = `{"updates": [{"patrolId": "501", "points": 5.0, "note": " Inspection\r\n"}, {"patrolId": 502, "points": 0}, {"patrolId": 501.0, "points": -0.2e1}]}`
		reply := scouter.With("Idempotency-Key", "k").Post(servertest.ScoresPath, body)
		first := receipt(reply, 200)
		assert.NotContains(t, reply.Header, "Idempotent-Replayed")
		assert.Regexp(t, `^{"success":true,"status":"applied","batchId":"[^"]+","entriesCreated":2,"awardIds":\["[^"]+","[^"]+"\],`+
			`"patrols":\[{"id":"501","name":"Eagles","score":35,"pendingDelta":0,"hasPending":false},.*\]}\n$`, reply.Body)
		assert.EqualValues(t, 35, c.Total(eagles))
		assert.Regexp(t, `^{"section":{"id":9001,"name":"Scouts".*"score":35,.*"fetchedAt":"[^"]+Z","stale":false}`, scouter.Get(servertest.ScoresPath).Body)

		reply = scouter.With("X-Idempotency-Key", "k").Post(servertest.ScoresPath, body)
		assert.Equal(t, first, receipt(reply, 200))
		assert.Equal(t, "true", reply.Header.Get("Idempotent-Replayed"))
		scouter.Submit("k", each(1, eagles)...).WantError(422, "idempotency_key_reused", "key")
		scouter.With("X-Idempotency-Key", "k").Post("/api/admin/sections/9002/scores", body).WantError(422, "idempotency_key_reused", "key")

		page := servertest.Decode[leader.AwardPage](scouter.Get(servertest.AwardsPath + "?limit=1").Want(200))
		assert.EqualValues(t, -2, page.Awards[0].Points)
		assert.Regexp(t, `^{"awards":\[{"id":"[^"]+","batchId":"`+first.BatchID+`","patrolId":"501","patrolName":"Eagles","points":5,"note":"Inspection",`+
			`"userId":4101,"userName":"Test Leader","status":"applied","reason":"","before":32,"after":37,"createdAt":"[^"]+Z","appliedAt":"[^"]+Z",`+
			`"madeAt":"[^"]+Z","undoable":true}\],"next":null}`,
			scouter.Get(servertest.AwardsPath+"?limit=1&cursor="+*page.Next).Body)
		assert.JSONEq(t, `{"awards": [], "next": null}`, scouter.Get(servertest.AwardsPath+"?status=failed,conflict").Body)
	})
}

func TestOneKeySentTwentyTimesCountsOnce(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		tabs := []servertest.Leader{scouter, scouter.On(c.Start())}
		scouter.Watch()
		replies := make([]servertest.Reply, 20)
		var group sync.WaitGroup
		for i := range replies {
			group.Go(func() { replies[i] = tabs[i%2].Submit("once", each(5, eagles)...) })
		}
		group.Wait()

		replays := 0
		for _, reply := range replies {
			assert.Equal(t, receipt(replies[0], 200).BatchID, receipt(reply, 200).BatchID)
			replays += len(reply.Header.Values("Idempotent-Replayed"))
		}
		assert.Equal(t, 19, replays)
		assert.Len(t, scouter.History(), 1)
		assert.EqualValues(t, 5, c.Total(eagles))
	})
}

func TestTwoLeadersOnTwoReplicasLoseNothing(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		both := []servertest.Leader{c.Start().SignIn(osmtest.Leader), c.Start().SignIn(osmtest.OtherLeader)}
		var group sync.WaitGroup
		for i, scouter := range both {
			scouter.Watch()
			for lane := range 2 {
				group.Go(func() {
					for n := range 5 {
						// The leaders use the same keys, which belong to each alone.
						assert.Equal(t, 200, scouter.Submit(fmt.Sprint(lane, n), each(int64(1+99*i), eagles)...).Status)
					}
				})
			}
		}
		group.Wait()
		assert.EqualValues(t, 1010, c.Total(eagles))

		history := both[0].History()
		require.Len(t, history, 20)
		slices.SortFunc(history, func(a, b leader.Award) int { return int(*a.Before - *b.Before) })
		var total int64
		for _, award := range history {
			assert.Equal(t, total, *award.Before)
			total += map[int64]int64{osmtest.Leader: 1, osmtest.OtherLeader: 100}[award.UserID]
			assert.Equal(t, total, *award.After)
		}
	})
}

func TestBackgroundAwardsShareAWrite(t *testing.T) {
	for coalesce, wantWrites := range map[string]int{"leader": 2, "section": 1} {
		t.Run(coalesce, func(t *testing.T) {
			servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
				replica := c.Start("SYNC_DEBOUNCE=1h", "SYNC_COALESCE="+coalesce)
				one, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
				one.Watch()
				for _, scouter := range []servertest.Leader{one, other, one, other} {
					accepted := receipt(scouter.InBackground().Award(eagles, 2), 202)
					assert.Equal(t, "accepted", accepted.Status)
					assert.Equal(t, 1, accepted.Pending.Count)
					assert.Contains(t, accepted.Pending.Message, "Next try at")
				}
				assert.Equal(t, scores.Patrol{ID: "501", Name: "Eagles", PendingDelta: 8, HasPending: true}, one.Scores().Patrols[0])
				assert.Equal(t, 2, one.Session().PendingWrites)
				assert.Zero(t, c.OSM.Count(writes))

				// An interactive award does not wait for the hour, and takes the others along.
				one.Award(eagles, 1).Want(200)
				one.AwaitStatuses(slices.Repeat([]string{"applied"}, 5)...)
				assert.EqualValues(t, 9, c.Total(eagles))
				assert.Equal(t, wantWrites, c.OSM.Count(writes))
			})
		})
	}
}

func TestAwardsSyncAfterLogout(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		front := c.Start(httpOnly, "SYNC_DEBOUNCE=200ms")
		scouter := front.SignIn(osmtest.Leader)
		assert.Contains(t, scouter.InBackground().Award(eagles, 5).Want(202).Body, `"patrols":[]`)
		scouter.Post("/admin/logout", "").Want(204)
		scouter.Get("/api/admin/session").WantError(401, "unauthorized", "/admin/login")

		c.OSM.ExpireTokens(osmtest.Leader)
		c.Start()
		servertest.Await(t, "the total", func() bool { return c.Total(eagles) == 5 })
	})
}

func TestRefreshReadsOSMAtMostOnceInTenSeconds(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		scouter := c.Start().SignIn(osmtest.Leader)
		other := scouter.On(c.Start())
		scouter.Scores()
		c.OSM.SetTotal(osmtest.Scouts, eagles, 40)
		assert.Zero(t, other.Scores().Patrols[0].Score, "replicas share the cache")
		for _, tab := range []servertest.Leader{scouter, other} {
			assert.Contains(t, tab.Post(servertest.RefreshPath, "").Want(200).Body, `"score":40`)
		}
		assert.Equal(t, 2, c.OSM.Count(reads))
	})
}
