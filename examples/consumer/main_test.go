package main

import (
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/jetstream"
)

func TestAPaymentThatIsPublishedTwiceIsRecordedOnce(t *testing.T) {
	ctx, natsURL, databaseURL := t.Context(), testenv.OwnNATS(t).URL, testenv.PostgresURL(t)
	conn, err := nats.Connect(natsURL)
	require.NoError(t, err)
	defer conn.Close()
	js, err := natsjs.New(conn)
	require.NoError(t, err)
	_, err = js.CreateStream(ctx, natsjs.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}})
	require.NoError(t, err)

	broker, err := jetstream.Connect(natsURL)
	require.NoError(t, err)
	defer broker.Close()
	publisher, err := publish.New(broker, publish.Config{Destination: "shop.{event_type}"})
	require.NoError(t, err)
	store := memstore.New(memstore.Config{})
	for _, cents := range []string{"1250", "99"} {
		require.NoError(t, store.Enqueue(ctx, outbox.Message{Topic: "shop", Type: "paid", Payload: []byte(`{"cents": ` + cents + `}`)}))
	}
	for _, subscription := range []string{"first", "second"} { // JetStream keeps the copy of each.
		worker, err := outbox.NewWorker(store, outbox.Config{Topic: "shop", Subscription: subscription, Handler: publisher})
		require.NoError(t, err)
		require.NoError(t, worker.Drain(ctx))
	}

	done := make(chan error, 1)
	go func() { done <- run(ctx, natsURL, databaseURL) }()
	t.Cleanup(func() { require.NoError(t, <-done) })
	require.Eventually(t, func() bool {
		consumer, err := js.Consumer(ctx, "SHOP", "books")
		return err == nil && consumer.CachedInfo().AckFloor.Stream == 4
	}, time.Minute, 20*time.Millisecond)
	var total int
	require.NoError(t, testenv.Open(t, databaseURL).QueryRowContext(ctx, "SELECT sum((payment ->> 'cents')::int) FROM payments").Scan(&total))
	require.Equal(t, 1349, total)
}
