package e2e_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestMetrics(t *testing.T) {
	t.Parallel()
	c := servertest.New(t, servertest.SQLite)
	replica := c.Start("SYNC_DEBOUNCE=1h")
	leader := replica.SignIn(osmtest.Leader)
	c.OSM.Inject(osmtest.Fault{Effect: osmtest.LostReply, Endpoint: writes})
	leader.Submit("two", each(5, eagles, foxes)...).Want(200)
	leader.Scores()
	servertest.Await(t, "the acks", func() bool {
		return strings.Contains(replica.Ops.Get("/metrics").Body, "\nsync_send_success_total 2\n")
	})
	leader.With("X-Idempotency-Key", "cubs", "X-Sync-Mode", "background").
		Post("/api/admin/sections/9002/scores", updates(`{"patrolId": 601, "points": 1}`)).Want(202)

	metrics := replica.Ops.Get("/metrics").Want(200).Body
	for _, series := range []string{
		`score_outbox_entries_created_total 3`, `score_outbox_entries_processed_total{status="applied"} 2`, `score_outbox_retry_total 0`,
		`score_outbox_sync_duration_seconds_count [1-9]`, `score_outbox_pending_entries 1`, `score_outbox_doubts_total 1`,
		`user_credentials_active 1`, `osm_rate_limit_total{user_id="4101"} 1000`, `osm_rate_limit_remaining{user_id="4101"} 99\d`,
		`osm_rate_limit_reset_seconds{user_id="4101"} 3[56]\d\d[.\d]*`, `osm_service_blocked 0`, `osm_block_events_total 0`,
		`osm_api_request_duration_seconds_count{endpoint="set_points",status_code="200"} 1`, `osm_api_errors_total{type="unavailable"} 1`,
		`patrol_cache_requests_total{result="hit"} 1`, `osm_term_days_remaining{section_id="9001"} (89|90|91)[.\d]*`,
		`outbox_pending_total 1`, `outbox_dlq_total 0`, `sync_batch_latency_ms_count [1-9]`,
	} {
		assert.Regexp(t, "(?m)^"+series+"$", metrics)
	}
	replica.Public.Get("/metrics").Want(404)
	replica.Public.Get("/api/v1/sync/state").Want(404)
}

func TestStoppingFinishesTheWriteUnderWay(t *testing.T) {
	servertest.Once(t, func(t *testing.T, c *servertest.Cluster) {
		replica := c.StartProcess()
		leader := replica.SignIn(osmtest.Leader)
		release := make(chan struct{})
		c.OSM.Inject(osmtest.Fault{Endpoint: writes, After: func(ctx context.Context, _ osmtest.Call) {
			select {
			case <-release:
			case <-ctx.Done():
			}
		}})
		replied := make(chan servertest.Reply, 1)
		go func() { replied <- leader.Award(eagles, 5) }()
		servertest.Await(t, "the write", func() bool { return c.Total(eagles) == 5 })

		go replica.Stop()
		servertest.Await(t, "the stop to begin", func() bool { return len(c.Logs.Find("event", "stopping")) > 0 })
		close(release)
		(<-replied).Want(200)
		replica.Stop()
		assert.Empty(t, c.Logs.Find("level", "ERROR"))
		assert.Regexp(t, `"pending_count":0,"claimed_count":0`, c.Start(httpOnly).Ops.Get("/api/v1/sync/state").Body)
	})
}

func TestStartsAndSyncsWhileRedisIsDown(t *testing.T) {
	t.Parallel()
	c, redis := servertest.New(t, servertest.Postgres), testenv.OwnRedis(t)
	redis.Stop()
	replica := c.Start("REDIS_URL="+redis.URL, "CACHE_TTL=1ms")
	assert.Len(t, c.Logs.Find("event", "redis_down"), 1)
	replica.Public.Get("/api/ready").Want(200)
	leader := replica.SignIn(osmtest.Leader)
	c.OSM.ExpireTokens(osmtest.Leader)
	leader.Award(eagles, 5).Want(200)
	assert.EqualValues(t, 5, leader.Scores().Patrols[0].Score)

	// Another replica can serve this one's snapshot only once it has reached Redis.
	require.NoError(t, redis.Start(t.Context()))
	leader.Award(eagles, 3).Want(200)
	c.OSM.Inject(osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always})
	assert.EqualValues(t, 8, leader.On(c.Start("REDIS_URL=" + redis.URL)).Scores().Patrols[0].Score)

	c.OSM.ClearFaults()
	redis.Crash()
	leader.Award(eagles, 1).Want(200)
	assert.EqualValues(t, 9, c.Total(eagles))
}

func TestRidesOutARestartOfPostgres(t *testing.T) {
	t.Parallel()
	postgres := testenv.OwnPostgres(t)
	c := servertest.New(t, servertest.Postgres).Set("DATABASE_URL=" + postgres.URL)
	replica := c.Start("SYNC_DEBOUNCE=1h")
	leader := replica.SignIn(osmtest.Leader)
	leader.InBackground().Award(eagles, 5).Want(202)

	postgres.Crash()
	replica.Public.Get("/api/health").Want(200)
	replica.Public.Get("/api/ready").WantError(503, "not_ready", "database")
	refused := leader.Submit("k", each(3, eagles)...)
	refused.WantError(500, "internal_error", "Try again")
	assert.NotContains(t, refused.Body, "127.0.0.1")
	assert.Contains(t, replica.Ops.Get("/metrics").Want(200).Body, "score_outbox_entries_created_total 1")

	require.NoError(t, postgres.Start(t.Context()))
	servertest.Await(t, "the resend", func() bool { return leader.Submit("k", each(3, eagles)...).Status == 200 })
	leader.AwaitStatuses("applied", "applied")
	assert.EqualValues(t, 8, c.Total(eagles))
}
