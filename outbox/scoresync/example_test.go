package scoresync_test

import (
	"context"
	"fmt"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/memledger"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// An award shows as pending from the moment it is accepted. Run would take it
// to OSM, as in the program examples/award. Errors are left out for brevity.
func Example() {
	ctx, osm := context.Background(), osmtest.New(osmtest.Config{}).AddSample()
	osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)

	guard, _ := ratelimit.New(ratelimit.Config{Client: osm.Client(), Blocks: memlimit.NewBlocks()})
	logins, _ := credentials.New(credentials.Config{Store: memcreds.New(), OSM: guard, Keys: [][]byte{credentials.NewKey()}})
	cache, _ := patrolcache.New(patrolcache.Config{Store: memcache.New(nil), OSM: guard, Credentials: logins})
	store := memstore.New(memstore.Config{})
	service, _ := scoresync.New(scoresync.Config{
		Ledger: memledger.New(store, nil), Outbox: store, OSM: guard, Credentials: logins, Cache: cache,
	})
	_ = logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader))

	receipt, _ := service.Submit(ctx, scoresync.Submission{
		UserID: osmtest.Leader, SectionID: osmtest.Scouts, Key: "inspection-1", Background: true,
		Updates: []scoresync.Update{{PatrolID: osmtest.Eagles, Points: 5}},
	})
	scores, _ := service.Scores(ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts})
	eagles := scores.Patrols[0]
	fmt.Printf("%s: %d in OSM, %+d on the way\n", eagles.Name, eagles.Score, eagles.PendingDelta)

	// It has not left for OSM, so an undo discards it. A second undo is the same one.
	for range 2 {
		undo, _ := service.Undo(ctx, scoresync.UndoRequest{AwardID: receipt.Awards[0].ID, UserID: osmtest.Leader})
		fmt.Println(undo.Undone.Status, "replayed:", undo.Replayed)
	}
	// Output:
	// Eagles: 32 in OSM, +5 on the way
	// discarded replayed: false
	// discarded replayed: true
}
