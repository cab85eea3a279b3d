// Command edgebox takes readings while its uplink is down, keeps them in SQLite,
// and forwards them in order once the cloud answers again.
package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "edgebox")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "box.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if err := sqlstore.Migrate(ctx, db); err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	for _, celsius := range []float64{21.5, 21.7, 22.1} {
		reading := outbox.Message{Topic: "forward", Tenant: "barn", Key: "sensor/1", Payload: fmt.Appendf(nil, `{"reading": %v}`, celsius)}
		if err := store.Enqueue(ctx, reading); err != nil {
			return err
		}
	}

	token := rand.Text()
	cloud, err := startCloud(log.New(out, "", 0), token)
	if err != nil {
		return err
	}
	defer cloud.Close()
	sender, err := forward.NewSender(forward.Config{URL: cloud.URL, Token: token})
	if err != nil {
		return err
	}
	running, stop := context.WithCancel(ctx)
	defer stop()
	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "forward", Handler: sender, Ordered: true,
		// A real box runs until it is switched off.
		AfterBatch: func(ctx context.Context, _ outbox.Report) {
			if stats, err := store.Stats(ctx, "forward"); err == nil && stats.Pending+stats.Claimed == 0 {
				stop()
			}
		},
	})
	if err != nil {
		return err
	}
	return errors.Join(worker.Run(running), ctx.Err())
}

// startCloud starts a receiver behind an uplink that drops the first three requests.
func startCloud(out *log.Logger, token string) (*httptest.Server, error) {
	receiver, err := forward.NewReceiver(forward.ReceiverConfig{
		Deduper: dedupe.New(memdedupe.New(nil), dedupe.Config{}),
		Token:   token,
		Apply: func(_ context.Context, e forward.Event) error {
			out.Printf("%s: %s", e.Tenant, e.Payload)
			return nil
		},
	})
	if err != nil {
		return nil, err
	}
	var requests atomic.Int32
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) <= 3 {
			out.Println("the uplink is down")
			panic(http.ErrAbortHandler)
		}
		receiver.ServeHTTP(w, r)
	})), nil
}
