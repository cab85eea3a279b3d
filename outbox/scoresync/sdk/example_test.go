package sdk_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Panic(err)
		}
	}
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	dir, err := os.MkdirTemp("", "sdk-")
	check(err)
	defer os.RemoveAll(dir)
	osm := osmtest.New(osmtest.Config{}).AddSample()

	db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "scores.db"))
	check(err)
	defer db.Close()
	s, err := sdk.Open(ctx, db, sdk.Config{OSM: osm.Client(), Keys: [][]byte{credentials.NewKey()}})
	check(err)

	// A browser would follow this link, and come back with the code.
	verifier := osmclient.NewVerifier()
	back, err := osm.Authorize(osm.Client().AuthCodeURL("state", verifier), osmtest.Leader)
	check(err)
	leader, err := s.SignIn(ctx, back.Query().Get("code"), verifier)
	check(err)

	stopped := make(chan error)
	go func() { stopped <- s.Run(ctx) }()
	award := scoresync.Submission{
		UserID: leader.UserID, SectionID: osmtest.Scouts, Key: "inspection-1",
		Updates: []scoresync.Update{{PatrolID: osmtest.Eagles, Points: 5}},
	}
	// The same key counts once, so the submission can be repeated until OSM has it.
	for unapplied := 1; unapplied > 0; {
		receipt, err := s.Scores.Submit(ctx, award)
		check(err)
		unapplied = receipt.Unapplied
	}
	stop()
	check(<-stopped)
	fmt.Println("Eagles:", osm.Total(osmtest.Scouts, osmtest.Eagles))
	// Output: Eagles: 5
}
