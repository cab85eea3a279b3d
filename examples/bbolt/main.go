// Bbolt backs the SDK with a database that it has never heard of, from the public
// packages alone. [Values] gives the locker, the limits, the service block, the
// patrol cache and dedupe, and [Logins] the credentials. The tests run every suite.
//
// It reads a section from a fake OSM, restarts, and finds everything remembered.
package main

import (
	"context"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "patrolsync-bbolt-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	osm, key := osmtest.New(osmtest.Config{}).AddSample(), credentials.NewKey()
	for range 2 {
		if err := startAndRead(ctx, out, filepath.Join(dir, "state.db"), osm, key); err != nil {
			return err
		}
	}
	return nil
}

func startAndRead(ctx context.Context, out io.Writer, path string, osm *osmtest.Fake, key []byte) error {
	db, err := open(path)
	if err != nil {
		return err
	}
	defer db.Close()
	values := Values{db, time.Now}
	locker := kv.NewLocker(values)

	guard, err := ratelimit.New(ratelimit.Config{Client: osm.Client(), Cache: kvlimit.New(values), Blocks: kvlimit.NewBlocks(values)})
	if err != nil {
		return err
	}
	logins, err := credentials.New(credentials.Config{Store: Logins{db}, Locker: locker, OSM: guard, Keys: [][]byte{key}})
	if err != nil {
		return err
	}
	cache, err := patrolcache.New(patrolcache.Config{Store: values, Locker: locker, OSM: guard, Credentials: logins})
	if err != nil {
		return err
	}

	already, err := dedupe.New(values, dedupe.Config{}).Once(ctx, "setup", "sign-in", func(ctx context.Context) error {
		return logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader))
	})
	if err != nil {
		return err
	}
	scouts, err := cache.Get(ctx, patrolcache.Request{UserID: osmtest.Leader, SectionID: osmtest.Scouts}, nil)
	if err != nil {
		return err
	}
	state, err := guard.State(ctx, osmtest.Leader)
	if err != nil {
		return err
	}
	fmt.Fprintf(out, "signed in before: %t; %d patrols, from the cache: %t; %d requests left\n",
		already, len(scouts.Snapshot.Patrols), scouts.FromCache, state.Remaining)
	return values.Sweep(ctx)
}
