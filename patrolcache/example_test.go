package patrolcache_test

import (
	"context"
	"fmt"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// A hundred requests cost one call to OSM. Errors are left out for brevity.
func Example() {
	ctx, osm := context.Background(), osmtest.New(osmtest.Config{}).AddSample()
	guard, _ := ratelimit.New(ratelimit.Config{Client: osm.Client(), Blocks: memlimit.NewBlocks()})
	logins, _ := credentials.New(credentials.Config{Store: memcreds.New(), OSM: guard, Keys: [][]byte{credentials.NewKey()}})
	_ = logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader))

	cache, _ := patrolcache.New(patrolcache.Config{Store: memcache.New(nil), OSM: guard, Credentials: logins})
	var result patrolcache.Result
	for range 100 {
		result, _ = cache.Get(ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts, Board: true}, nil)
	}
	fmt.Println(len(result.Snapshot.Patrols), "patrols from", osm.Count(), "call")
	// Output: 6 patrols from 1 call
}
