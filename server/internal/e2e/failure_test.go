package e2e_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestA429IsRetriedAtRetryAfterAndNoSooner(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start(noWait).SignIn(osmtest.Leader)
		other := leader.On(c.Start(noWait))
		leader.Watch()
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.RateLimited, Endpoint: writes, RetryAfter: 3 * time.Second})
		leader.Award(eagles, 5).Want(202)
		servertest.Await(t, "the limit", func() bool { return leader.History()[0].Reason == "rate_limited" || c.Total(eagles) == 5 })
		other.Award(eagles, 1)
		leader.AwaitStatuses("applied", "applied")
		assert.EqualValues(t, 6, c.Total(eagles))

		calls := c.OSM.Calls()
		limited := slices.IndexFunc(calls, func(call osmtest.Call) bool { return call.Effect == osmtest.RateLimited })
		assert.GreaterOrEqual(t, calls[limited+1].At.Sub(calls[limited].At), 3*time.Second)
	})
}

func TestALongWaitIsExplainedAtOnce(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start().SignIn(osmtest.Leader)
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: time.Hour})
		pending := receipt(leader.Award(eagles, 5), 202).Pending
		assert.Regexp(t, `limiting.* Next try at \d\d:\d\d:\d\d (GMT|BST)\.$`, pending.Message)
		assert.WithinDuration(t, time.Now().Add(time.Hour), pending.Until, 2*time.Minute)
		assert.EqualValues(t, "rate_limited", leader.Session().Pending.Reason)

		reply := leader.Get(servertest.ScoresPath)
		reply.WantError(429, "rate_limited", "OSM")
		assert.Regexp(t, `^3[56]\d\d$`, reply.Header.Get("Retry-After"))
	})
}

func TestARevokedLeadersAwardsResumeAtSignIn(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Start()
		leader, other := replica.SignIn(osmtest.Leader), replica.SignIn(osmtest.OtherLeader)
		other.Watch()
		c.OSM.Revoke(osmtest.Leader)
		assert.Contains(t, receipt(leader.Award(eagles, 5), 202).Pending.Message, "when they sign in again")
		other.Award(eagles, 1).Want(200)
		leader.AwaitStatuses("auth_revoked", "applied")
		assert.True(t, leader.Session().NeedsLogin)
		leader.Get("/api/admin/sections/9002/scores").WantError(403, "auth_revoked", "Sign in again")

		c.Start(httpOnly).SignIn(osmtest.Leader)
		assert.NotEqualValues(t, "auth_revoked", leader.History()[1].Status, "the sign-in itself releases it, not the next sweep")
		leader.AwaitStatuses("applied", "applied")
		assert.EqualValues(t, 6, c.Total(eagles))
		assert.False(t, leader.Session().NeedsLogin)
	})
}

func TestABlockHoldsUntilUnblock(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		first := c.Start()
		leader := first.SignIn(osmtest.Leader)
		browser, callback := first.BeginSignIn(osmtest.OtherLeader, "")
		c.OSM.Inject(osmtest.Fault{Effect: osmtest.BlockHeader})
		assert.Contains(t, receipt(leader.Award(eagles, 5), 202).Pending.Message, "blocked")
		assert.Len(t, c.Logs.Find("level", "CRITICAL"), 1)
		c.OSM.ResetCalls()
		browser.Get(callback).WantError(503, "service_blocked", "blocked")

		first.Stop()
		if c.Redis != nil {
			c.Redis.Empty(t)
		}
		second := c.StartProcess()
		leader = leader.On(second)
		assert.EqualValues(t, "service_blocked", receipt(leader.Award(eagles, 3), 202).Pending.Reason)
		leader.Get(servertest.ScoresPath).WantError(503, "service_blocked", "blocked")
		leader.Post(servertest.RefreshPath, "").WantError(503, "service_blocked", "blocked")
		second.Public.Get("/api/ready").Want(200)
		assert.Regexp(t, `"service_blocked":true,"blocked_since":"`, second.Ops.Get("/api/v1/osm/state").Body)
		assert.Contains(t, second.Ops.Get("/metrics").Body, "\nosm_service_blocked 1\n")
		require.Zero(t, c.OSM.Count())

		output, err := servertest.Command(t, c.Settings, "unblock").CombinedOutput()
		require.NoError(t, err, string(output))
		assert.Contains(t, string(output), "Lifted the block")
		leader.AwaitStatuses("applied", "applied")
		assert.EqualValues(t, 8, c.Total(eagles))
	})
}

func TestAnOutageSpendsNoAttempt(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		leader := c.Start("OUTBOX_MAX_ATTEMPTS=1", noWait).SignIn(osmtest.Leader)
		mend := c.OSM.Inject(osmtest.Fault{Effect: osmtest.HTMLPage, Times: osmtest.Always})
		leader.Award(eagles, 5).Want(202)
		servertest.Await(t, "three tries", func() bool { return c.OSM.Count(reads) >= 3 || leader.History()[0].Status == "failed" })
		require.Equal(t, "pending osm_unavailable", fmt.Sprint(leader.History()[0].Status, " ", leader.History()[0].Reason))
		leader.Get(servertest.ScoresPath).WantError(502, "upstream_error", "OSM")
		mend()
		leader.AwaitStatuses("applied")
		assert.EqualValues(t, 5, c.Total(eagles))
	})
}

func TestAllOfASectionsFailedAwardsCanBeTriedAgain(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		const retry = "/api/admin/sections/9001/retry-failed"
		leader := c.Start().SignIn(osmtest.Leader)
		mend := c.OSM.Inject(osmtest.Fault{Effect: osmtest.Unprocessable, Endpoint: writes, Times: osmtest.Always})
		leader.Submit("two", each(5, eagles, foxes)...).Want(202)
		leader.AwaitStatuses("failed", "failed")
		mend()
		assert.JSONEq(t, `{"count": 2}`, leader.Post(retry, "").Want(200).Body)
		assert.JSONEq(t, `{"count": 0}`, leader.Post(retry, "").Want(200).Body)
		leader.AwaitStatuses("applied", "applied")
		assert.Equal(t, []int64{5, 5}, []int64{c.Total(eagles), c.Total(foxes)})
	})
}

func TestARefreshThatDidNotReadOSMSaysWhy(t *testing.T) {
	for reason, breakOSM := range map[string]func(*servertest.Cluster, servertest.Leader){
		"too_soon":     func(_ *servertest.Cluster, l servertest.Leader) { l.Post(servertest.RefreshPath, "").Want(200) },
		"auth_revoked": func(c *servertest.Cluster, _ servertest.Leader) { c.OSM.Revoke(osmtest.Leader) },
		"osm_unavailable": func(c *servertest.Cluster, _ servertest.Leader) {
			c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
		},
	} {
		t.Run(reason, func(t *testing.T) {
			servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
				leader := c.Start().SignIn(osmtest.Leader)
				assert.Nil(t, leader.Scores().NotRefreshed)
				breakOSM(c, leader)
				assert.Contains(t, leader.Post(servertest.RefreshPath, "").Want(200).Body, `"notRefreshed":{"reason":"`+reason+`","message":"`)
			})
		})
	}
}

func TestFailedAwardsCanBeRetriedDiscardedOrRedriven(t *testing.T) {
	servertest.EachDatabase(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.Start("OUTBOX_MAX_ATTEMPTS=2")
		leader := replica.SignIn(osmtest.Leader)
		patrols := c.OSM.Patrols(osmtest.Scouts)
		for _, patrol := range patrols {
			patrol.PointsUnreadable = true
			c.OSM.SetPatrol(osmtest.Scouts, patrol)
		}
		leader.Submit("three", each(5, eagles, foxes, hawks)...).Want(202)
		history := leader.AwaitStatuses("failed", "failed", "failed")
		assert.Contains(t, history[0].Message, "no readable total")
		servertest.Await(t, "the dead letters", func() bool {
			return servertest.Decode[map[string]any](replica.Ops.Get("/api/v1/sync/state"))["dlq_count"] == 3.0
		})

		for _, patrol := range patrols {
			c.OSM.SetPatrol(osmtest.Scouts, patrol)
		}
		leader.Post("/api/admin/awards/"+history[2].ID+"/resolve", `{"action": "retry"}`).Want(200)
		leader.Post("/api/admin/awards/"+history[1].ID+"/resolve", `{"action": "discard"}`).Want(200)
		replica.Ops.Post("/api/v1/sync/redrive", `{"allDlq": true}`).Want(200)
		leader.AwaitStatuses("applied", "discarded", "applied")
		assert.Equal(t, []int64{5, 0, 5}, []int64{c.Total(eagles), c.Total(foxes), c.Total(hawks)})
	})
}

func TestOldScoresAreServedWhileOSMIsDown(t *testing.T) {
	servertest.Each(t, func(t *testing.T, c *servertest.Cluster) {
		c.OSM.SetTotal(osmtest.Scouts, eagles, 32)
		first := c.Set("CACHE_TTL=1ms", noWait).Start()
		leader := first.SignIn(osmtest.Leader)
		leader.Scores()
		first.Stop()

		c.OSM.Inject(osmtest.Fault{Effect: osmtest.LostRequest, Times: osmtest.Always})
		second := c.Start()
		leader = leader.On(second)
		leader.Award(eagles, 5).Want(202)
		scores := leader.Scores()
		assert.True(t, scores.Stale)
		assert.Equal(t, []int64{32, 5}, []int64{scores.Patrols[0].Score, scores.Patrols[0].PendingDelta})
		second.Public.Get("/api/ready").Want(200)
	})
}
