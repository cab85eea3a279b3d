package ratelimit_test

import (
	"context"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// After one block sign, OSM gets no call until an operator lifts the block.
func Example() {
	ctx := context.Background()
	fake := osmtest.New(osmtest.Config{}).AddSample()
	guard, err := ratelimit.New(ratelimit.Config{Client: fake.Client(), Cache: memlimit.New(nil), Blocks: memlimit.NewBlocks()})
	if err != nil {
		log.Fatal(err)
	}
	read := func() {
		_, _, err := guard.Profile(ctx, fake.Auth(osmtest.Leader))
		fmt.Printf("error %q, calls %d\n", osmclient.KindName(err), fake.Count())
	}

	fake.Inject(osmtest.Fault{Effect: osmtest.BlockPage})
	read()
	read()
	if err := guard.Unblock(ctx); err != nil {
		log.Fatal(err)
	}
	read()
	// Output:
	// error "blocked", calls 1
	// error "blocked", calls 1
	// error "", calls 2
}
