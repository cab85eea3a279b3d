package memcreds_test

import (
	"context"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// A sign-in leaves one record in the store.
func Example() {
	ctx := context.Background()
	store := memcreds.New()

	osm := osmtest.New(osmtest.Config{}).AddSample()
	logins, err := credentials.New(credentials.Config{Store: store, OSM: osm.Client(), Keys: [][]byte{credentials.NewKey()}})
	if err != nil {
		log.Panic(err)
	}
	if err := logins.SignIn(ctx, osm.Token(osmtest.Leader), osm.Profile(osmtest.Leader)); err != nil {
		log.Panic(err)
	}
	fmt.Println(store.CountActive(ctx))
	// Output: 1 <nil>
}
