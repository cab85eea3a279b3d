package memlimit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// One guard knows the budget that another has spent.
func Example() {
	ctx := context.Background()
	budgets, blocks := memlimit.New(nil), memlimit.NewBlocks()

	osm := osmtest.New(osmtest.Config{}).AddSample()
	cfg := ratelimit.Config{Client: osm.Client(), Cache: budgets, Blocks: blocks}
	one, _ := ratelimit.New(cfg)
	other, _ := ratelimit.New(cfg)
	if _, _, err := one.Profile(ctx, osm.Auth(osmtest.Leader)); err != nil {
		log.Panic(err)
	}
	state, err := other.State(ctx, osmtest.Leader)
	fmt.Println(state.Remaining, "of", state.Limit, err)
	// Output: 999 of 1000 <nil>
}
