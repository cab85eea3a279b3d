package redislimit_test

import (
	"context"
	"fmt"
	"log"
	"os"

	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
	"github.com/patrolsync/patrolsync/ratelimit/redislimit"
)

// One guard knows the budget that another has spent.
func Example() {
	ctx := context.Background()
	client, err := rueidis.NewClient(rueidis.MustParseURL(os.Getenv("REDIS_URL")))
	if err != nil {
		log.Panic(err)
	}
	defer client.Close()
	budgets := redislimit.New(client, "scouts")
	blocks := memlimit.NewBlocks() // A real program takes sqllimit's.

	osm := osmtest.New(osmtest.Config{}).AddSample()
	cfg := ratelimit.Config{Client: osm.Client(), Cache: budgets, Blocks: blocks}
	one, _ := ratelimit.New(cfg)
	other, _ := ratelimit.New(cfg)
	if _, _, err := one.Profile(ctx, osm.Auth(osmtest.Leader)); err != nil {
		log.Panic(err)
	}
	state, err := other.State(ctx, osmtest.Leader)
	fmt.Println(state.Remaining, "of", state.Limit, err)
}
