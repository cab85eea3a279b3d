package kvlimit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
)

func Example() {
	ctx, fake := context.Background(), osmtest.New(osmtest.Config{}).AddSample()
	store := memkv.New(nil) // or your own kv.Store
	budgets := kvlimit.New(store)
	guard, err := ratelimit.New(ratelimit.Config{Client: fake.Client(), Cache: budgets, Blocks: kvlimit.NewBlocks(store)})
	if err != nil {
		log.Fatal(err)
	}
	_, _, err = guard.Profile(ctx, fake.Auth(osmtest.Leader))
	usage, _ := budgets.Get(ctx, osmtest.Leader)
	fmt.Println(usage.Remaining, err)
	// Output: 999 <nil>
}
