package sqlcache_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/sqlcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// Two caches on one store share a read of OSM.
func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	if err != nil {
		log.Panic(err)
	}
	defer os.RemoveAll(dir)
	db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "app.db")) // or postgres://…
	if err != nil {
		log.Panic(err)
	}
	defer db.Close()
	if err := sqlcache.Migrate(ctx, db); err != nil {
		log.Panic(err)
	}
	store, err := sqlcache.New(ctx, db)
	if err != nil {
		log.Panic(err)
	}

	// The other parts' errors are left out for brevity.
	osm := osmtest.New(osmtest.Config{}).AddSample()
	guard, _ := ratelimit.New(ratelimit.Config{Client: osm.Client(), Blocks: memlimit.NewBlocks()})
	logins, _ := credentials.New(credentials.Config{Store: memcreds.New(), OSM: guard, Keys: [][]byte{credentials.NewKey()}})
	_ = logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader))
	for range 2 {
		cache, _ := patrolcache.New(patrolcache.Config{Store: store, OSM: guard, Credentials: logins})
		result, err := cache.Get(ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts}, nil)
		fmt.Println("from the store:", result.FromCache, err)
	}
	// Output:
	// from the store: false <nil>
	// from the store: true <nil>
}
