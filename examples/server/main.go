// Server is a small score server made of the public packages alone: sign-in with
// OSM, awards that reach it exactly once, and scores, all kept in SQLite.
//
// It runs against a fake OSM on loopback, which forgets its logins and totals at
// exit. For the real one, give osmclient.New the ProductionURL and your
// application's id and secret, and keep the database and the key.
package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/signal"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func main() {
	if err := demo(); err != nil {
		log.Fatal(err)
	}
}

func demo() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	dir, err := os.MkdirTemp("", "patrolsync-example-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fake := osmtest.New(osmtest.Config{}).AddSample()
	osm := httptest.NewServer(fake)
	defer osm.Close()
	fmt.Printf("Open http://%s/login\n", listener.Addr())
	return run(ctx, listener, fake.ClientConfig(osm.URL), "sqlite:"+filepath.Join(dir, "scores.db"), credentials.NewKey())
}

// run serves until ctx ends. databaseURL may name a Postgres too.
func run(ctx context.Context, listener net.Listener, osm osmclient.Config, databaseURL string, key []byte) error {
	defer listener.Close()
	osm.RedirectURL = "http://" + listener.Addr().String() + "/callback"
	client, err := osmclient.New(osm)
	if err != nil {
		return err
	}
	db, err := sqlstore.Open(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer db.Close()
	parts, err := sdk.Open(ctx, db, sdk.Config{OSM: client, Keys: [][]byte{key}})
	if err != nil {
		return err
	}
	server := &http.Server{Handler: (&site{SDK: parts, client: client}).handler(), ReadHeaderTimeout: 10 * time.Second}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return parts.Run(ctx) })
	group.Go(func() error {
		<-ctx.Done()
		return server.Close()
	})
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	return group.Wait()
}
