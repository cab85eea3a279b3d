// Award gives a patrol five points through a fake OSM that loses its reply, and
// shows that they are counted once. It needs no database and no network.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/memledger"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/patrolcache/memcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) (err error) {
	osm := osmtest.New(osmtest.Config{}).AddSample()
	osm.SetTotal(osmtest.Scouts, osmtest.Eagles, 32)

	scores, logins, err := build(osm.Client())
	if err != nil {
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	stopped := make(chan error)
	go func() { stopped <- scores.Run(ctx) }()
	defer func() {
		stop()
		err = errors.Join(err, <-stopped)
	}()

	// A real program gets the token and the profile from OSM's sign-in.
	if err := logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader)); err != nil {
		return err
	}

	// OSM will apply the next write and drop the connection, and the phone will send its request twice.
	osm.Inject(osmtest.Fault{Endpoint: osmclient.EndpointSetPoints, Effect: osmtest.LostReply})
	for range 2 {
		receipt, err := scores.Submit(ctx, scoresync.Submission{
			UserID: osmtest.Leader, SectionID: osmtest.Scouts, Key: "inspection-1",
			Updates: []scoresync.Update{{PatrolID: osmtest.Eagles, Points: 5, Note: "Inspection"}},
		})
		if err != nil {
			return err
		}
		award := receipt.Awards[0]
		fmt.Fprintf(out, "%s %+d: %s (replay: %t)\n", award.PatrolName, award.Points, award.Status, receipt.Replayed)
	}
	fmt.Fprintf(out, "OSM shows %d after %d write\n", osm.Total(osmtest.Scouts, osmtest.Eagles), osm.Count(osmclient.EndpointSetPoints))
	return nil
}

// build wires the SDK on its in-memory backends. Each has a twin for SQL.
func build(client osmclient.Client) (scores *scoresync.Service, logins *credentials.Manager, err error) {
	guard, err := ratelimit.New(ratelimit.Config{Client: client, Blocks: memlimit.NewBlocks()})
	if err != nil {
		return nil, nil, err
	}
	logins, err = credentials.New(credentials.Config{Store: memcreds.New(), OSM: guard, Keys: [][]byte{credentials.NewKey()}})
	if err != nil {
		return nil, nil, err
	}
	cache, err := patrolcache.New(patrolcache.Config{Store: memcache.New(nil), OSM: guard, Credentials: logins})
	if err != nil {
		return nil, nil, err
	}
	store := memstore.New(memstore.Config{})
	scores, err = scoresync.New(scoresync.Config{
		Ledger: memledger.New(store, nil), Outbox: store, OSM: guard, Credentials: logins, Cache: cache,
	})
	if err != nil {
		return nil, nil, err
	}
	logins.OnNewToken(scores.Resume)
	return scores, logins, nil
}
