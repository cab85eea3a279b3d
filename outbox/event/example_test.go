package event_test

import (
	"context"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/event"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

type Order struct {
	Cents int    `json:"cents"`
	Note  string `json:"note,omitempty"`
}

type OrderV2 struct {
	Amount string `json:"amount"`
}

var (
	catalog        = event.NewCatalog("publish")
	orders         = catalog.Aggregate("vendor_order")
	orderCreated   = event.Declare[Order](orders, "order_created", 1)
	orderCreatedV2 = event.Declare[OrderV2](orders, "order_created", 2)
	orderExpired   = event.Declare[struct{}](orders, "order_expired", 1)
)

func Example() {
	ctx, store := context.Background(), memstore.New(memstore.Config{})
	if err := orderCreated.Enqueue(ctx, store, "42", Order{Cents: 1250}, event.WithActor("7", "buyer")); err != nil {
		log.Fatal(err)
	}

	var router event.Router
	event.On(&router, orderCreated, func(_ context.Context, e event.Envelope[Order]) error {
		fmt.Println(e.Actor.Role, "ordered for", e.Data.Cents)
		return nil
	})
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: &router})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(worker.Drain(ctx))
	// Output:
	// buyer ordered for 1250
	// <nil>
}
