package sqllimit_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/sqllimit"
)

// One guard knows the budget that another has spent.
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
	if err := sqllimit.Migrate(ctx, db); err != nil {
		log.Panic(err)
	}
	budgets, err := sqllimit.New(ctx, db)
	if err != nil {
		log.Panic(err)
	}
	blocks, err := sqllimit.NewBlocks(ctx, db)
	if err != nil {
		log.Panic(err)
	}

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
