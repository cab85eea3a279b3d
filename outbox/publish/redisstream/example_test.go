package redisstream_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/publish/redisstream"
)

// A message of the outbox becomes an entry of the stream.
func Example() {
	ctx := context.Background()
	client, err := redisstream.NewClient(rueidis.MustParseURL(os.Getenv("REDIS_URL")))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	publisher, err := publish.New(redisstream.New(client, redisstream.Config{MaxLen: 1_000_000}), publish.Config{Destination: "events"})
	if err != nil {
		log.Panic(err)
	}
	store := memstore.New(memstore.Config{})
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher})
	if err != nil {
		log.Panic(err)
	}

	err = store.Enqueue(ctx, outbox.Message{Topic: "publish", Payload: []byte("42")})
	if err := errors.Join(err, worker.Drain(ctx)); err != nil {
		log.Panic(err)
	}
	entries, err := client.Do(ctx, client.B().Xrange().Key("events").Start("-").End("+").Build()).AsXRange()
	if err != nil {
		log.Panic(err)
	}
	fmt.Println(len(entries), "entry with the payload", entries[0].FieldValues["payload"])
}
