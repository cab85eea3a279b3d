package redisdedupe_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/redisdedupe"
)

// An event that is delivered twice has its effect once.
func Example() {
	ctx := context.Background()
	client, err := rueidis.NewClient(rueidis.MustParseURL(os.Getenv("REDIS_URL")))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	seen := dedupe.New(redisdedupe.New(client, "shop"), dedupe.Config{})

	for range 2 {
		_, err := seen.Once(ctx, "mailer", "order-42", func(context.Context) error {
			fmt.Println("sending the receipt")
			return nil
		})
		if err != nil {
			log.Panic(err)
		}
	}
}
