package periodic_test

import (
	"context"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/periodic"
)

func Example() {
	store := memstore.New(memstore.Config{})
	job, err := periodic.New(store, periodic.Config{
		Name: "heartbeat", Cron: "* * * * * *", Zone: "Europe/London",
		Message: outbox.Message{Topic: "jobs", Type: "heartbeat"},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := context.WithCancel(context.Background())
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "jobs", Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error {
		fmt.Println(d.Type)
		stop()
		return nil
	})})
	if err != nil {
		log.Fatal(err)
	}
	go func() { _ = job.Run(ctx) }()
	_ = worker.Run(ctx)
	// Output: heartbeat
}
