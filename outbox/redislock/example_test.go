package redislock_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"time"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/outbox/redislock"
)

// A lock has one holder at a time.
func Example() {
	ctx := context.Background()
	client, err := rueidis.NewClient(rueidis.MustParseURL(os.Getenv("REDIS_URL")))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	locker := redislock.New(client, "shop")

	_, unlock, err := locker.TryLock(ctx, "cleanup", time.Minute)
	if err != nil {
		log.Panic(err)
	}
	defer unlock()
	_, _, err = locker.TryLock(ctx, "cleanup", time.Minute)
	fmt.Println(err)
}
