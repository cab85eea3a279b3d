package sqlcreds_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/sqlcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

// A sign-in leaves one row in the table.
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
	if err := sqlcreds.Migrate(ctx, db); err != nil {
		log.Panic(err)
	}
	store, err := sqlcreds.New(ctx, db)
	if err != nil {
		log.Panic(err)
	}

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
