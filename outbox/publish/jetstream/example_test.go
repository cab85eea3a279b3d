package jetstream_test

import (
	"context"
	"fmt"
	"os"

	"github.com/nats-io/nats.go"
	natsjs "github.com/nats-io/nats.go/jetstream"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/jetstream"
)

// Each type of event has a subject of its own, and one stream captures them all.
func Example() {
	ctx, url := context.Background(), os.Getenv("NATS_URL")
	broker, err := jetstream.Connect(url) // In production, add nats.Secure() and nats.UserCredentials(…).
	check(err)
	defer broker.Close()
	publisher, err := publish.New(broker, publish.Config{Destination: "shop.{event_type}"})
	check(err)
	store := memstore.New(memstore.Config{})
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher})
	check(err)

	conn, err := nats.Connect(url)
	check(err)
	defer conn.Close()
	js, err := natsjs.New(conn)
	check(err)
	stream, err := js.CreateStream(ctx, natsjs.StreamConfig{Name: "SHOP", Subjects: []string{"shop.>"}})
	check(err)

	check(store.Enqueue(ctx, outbox.Message{ID: "e1", Topic: "publish", Type: "paid", Payload: []byte(`{"cents": 1250}`)}))
	check(worker.Drain(ctx))
	m, err := stream.GetMsg(ctx, 1)
	check(err)
	fmt.Println(m.Subject, m.Header.Get("Nats-Msg-Id"), string(m.Data))
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func ExampleCheckSubject() {
	fmt.Println(jetstream.CheckSubject("shop.paid") == nil, jetstream.CheckSubject("shop.*") == nil)
	// Output: true false
}
