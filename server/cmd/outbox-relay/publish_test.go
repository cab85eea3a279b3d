package main

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"

	"cloud.google.com/go/pubsub/v2/apiv1/pubsubpb"
	"cloud.google.com/go/pubsub/v2/pstest"
	"github.com/redis/rueidis"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// outlastAttempts waits until the relay has failed more often than a message has attempts.
func (r *rig) outlastAttempts(relay *process) {
	relay.awaitReady("^503 .*broker")
	before := strings.Count(relay.log(), `"event":"delivery_postponed"`)
	eventually(r.t, "three failures", func() bool { return strings.Count(relay.log(), `"event":"delivery_postponed"`) >= before+3 })
	require.Zero(r.t, r.count("attempt_count > 0"))
}

func TestARedisOutageNeedsNoOperator(t *testing.T) {
	t.Parallel()
	redis := testenv.OwnRedis(t)
	r := newRig(t, testenv.PostgresURL(t), "OUTBOX_MAX_ATTEMPTS=2", "PUBLISH_URL="+redis.URL+"?stream=events")
	redis.Stop()
	relay := r.start("publish")
	// The relay starts during the first outage, and is connected when the second begins.
	for round := 1; round <= 2; round++ {
		relay.awaitReady("^503 .*broker")
		r.insert("publish", 50, "'order/' || i", "0")
		r.outlastAttempts(relay)
		require.NoError(t, redis.Start(t.Context()))
		relay.awaitReady("^200 ")
		r.await(50*round, "status = 'acked'")

		client, err := rueidis.NewClient(rueidis.MustParseURL(redis.URL))
		require.NoError(t, err)
		entries, err := client.Do(t.Context(), client.B().Xrange().Key("events").Start("-").End("+").Build()).AsXRange()
		client.Close()
		require.NoError(t, err)
		require.Len(t, entries, 50)
		for _, e := range entries {
			require.Equal(t, e.FieldValues["payload"], e.FieldValues["aggregate_id"])
		}
		redis.Stop()
	}
}

func TestAPubSubOutageNeedsNoOperator(t *testing.T) {
	t.Parallel()
	metadata := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		t.Errorf("with an emulator, the relay asked a metadata server for %s", r.URL)
	}))
	t.Cleanup(metadata.Close)
	first := pstest.NewServerWithAddress("127.0.0.1:0")
	r := newRig(t, testenv.SQLiteURL(t), "OUTBOX_MAX_ATTEMPTS=2", "OUTBOX_ORDERED=true", "PUBLISH_URL=gcppubsub://shop/orders",
		"PUBSUB_EMULATOR_HOST="+first.Addr, "GCE_METADATA_HOST="+metadata.Listener.Addr().String())
	createTopic := func(fake *pstest.Server) {
		_, err := fake.GServer.CreateTopic(t.Context(), &pubsubpb.Topic{Name: "projects/shop/topics/orders"})
		require.NoError(t, err)
	}
	relay := r.start("publish")
	relay.awaitReady("^503 .*broker")
	createTopic(first)
	relay.awaitReady("^200 ")

	require.NoError(t, first.Close())
	r.insert("publish", 60, "'order/' || (i % 3)", "0")
	r.outlastAttempts(relay)
	second := pstest.NewServerWithAddress(first.Addr)
	defer second.Close()
	createTopic(second)
	relay.awaitReady("^200 ")
	r.await(60, "status = 'acked'")

	require.Len(t, second.Messages(), 60)
	last := map[string]int{}
	for _, m := range second.Messages() {
		n, err := strconv.Atoi(string(m.Data))
		require.NoError(t, err)
		require.Equal(t, fmt.Sprint("order/", n%3), m.OrderingKey)
		require.Greater(t, n, last[m.OrderingKey])
		last[m.OrderingKey] = n
	}
}

func TestAStreamForEachEventType(t *testing.T) {
	t.Parallel()
	redis := testenv.NewRedis(t)
	r := newRig(t, testenv.SQLiteURL(t), "PUBLISH_URL="+redis.URL+"?stream="+redis.Prefix+":{event_type}&maxlen=1000")
	id := strings.TrimSpace(r.must("enqueue", "publish", "{}", "--type", "paid"))
	r.start("publish").awaitReady("^200 ")
	r.await(1, "status = 'acked'")
	entries, err := redis.Client.Do(t.Context(), redis.Client.B().Xrange().Key(redis.Prefix+":paid").Start("-").End("+").Build()).AsXRange()
	require.NoError(t, err)
	require.Equal(t, id, entries[0].FieldValues["event_id"])
}
