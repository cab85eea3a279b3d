package publish_test

import (
	"context"
	"fmt"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
)

// A broker of your own is one function.
func Example() {
	broker := publish.BrokerFunc(func(_ context.Context, batch publish.Batch) error {
		for _, m := range batch.Messages {
			fmt.Printf("%s: order %s, %s\n", batch.Destination, m.Attributes["aggregate_id"], m.Body)
		}
		return nil
	})
	publisher, err := publish.New(broker, publish.Config{Destination: "shop.{event_type}"})
	check(err)

	ctx, store := context.Background(), memstore.New(memstore.Config{})
	check(store.Enqueue(ctx, outbox.Message{Topic: "publish", Type: "order_created", Key: "order/42", Payload: []byte(`{"cents": 1250}`)}))
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher})
	check(err)
	check(worker.Drain(ctx))
	// Output: shop.order_created: order 42, {"cents": 1250}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
