package redisstream_test

import (
	"context"
	"log"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/redisstream"
)

// This needs a Redis, so it is compiled and not run.
func Example() {
	client, err := rueidis.NewClient(rueidis.MustParseURL("redis://localhost:6379"))
	if err != nil {
		log.Fatal(err)
	}
	publisher, err := publish.New(redisstream.New(client, redisstream.Config{MaxLen: 1_000_000}), publish.Config{Destination: "events"})
	if err != nil {
		log.Fatal(err)
	}
	worker, err := outbox.NewWorker(memstore.New(memstore.Config{}), outbox.Config{Topic: "publish", Handler: publisher})
	if err != nil {
		log.Fatal(err)
	}
	log.Println(worker.Run(context.Background()))
	client.Close()
}
