package sqlledger_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// The ledger stores an award and its outbox message together.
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
	if err := sqlstore.Migrate(ctx, db); err != nil {
		log.Panic(err)
	}
	if err := sqlledger.Migrate(ctx, db); err != nil {
		log.Panic(err)
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		log.Panic(err)
	}
	ledger, err := sqlledger.New(ctx, db, store)
	if err != nil {
		log.Panic(err)
	}

	// The other parts' errors are left out for brevity.
	osm := osmtest.New(osmtest.Config{}).AddSample()
	guard, _ := ratelimit.New(ratelimit.Config{Client: osm.Client(), Blocks: memlimit.NewBlocks()})
	logins, _ := credentials.New(credentials.Config{Store: memcreds.New(), OSM: guard, Keys: [][]byte{credentials.NewKey()}})
	_ = logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader))
	cache, _ := patrolcache.New(patrolcache.Config{Store: memcache.New(nil), OSM: guard, Credentials: logins})

	scores, err := scoresync.New(scoresync.Config{Ledger: ledger, Outbox: store, OSM: guard, Credentials: logins, Cache: cache})
	if err != nil {
		log.Panic(err)
	}
	receipt, err := scores.Submit(ctx, scoresync.Submission{
		UserID: osmtest.Leader, SectionID: osmtest.Scouts, Key: "inspection-1", Background: true,
		Updates: []scoresync.Update{{PatrolID: osmtest.Eagles, Points: 5}},
	})
	if err != nil {
		log.Panic(err)
	}
	stats, err := store.Stats(ctx, scoresync.Topic)
	fmt.Println(receipt.Awards[0].Status, "award,", stats.Pending, "message", err)
	// Output: pending award, 1 message <nil>
}
