package forward_test

import (
	"context"
	"fmt"
	"net/http/httptest"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

func Example() {
	receiver, err := forward.NewReceiver(forward.ReceiverConfig{
		Token:   "s3cret",
		Deduper: dedupe.New(memdedupe.New(nil), dedupe.Config{}),
		Apply: func(_ context.Context, e forward.Event) error {
			fmt.Printf("%s sent %s\n", e.Tenant, e.Payload)
			return nil
		},
	})
	check(err)
	cloud := httptest.NewServer(receiver)
	defer cloud.Close()

	ctx, store := context.Background(), memstore.New(memstore.Config{})
	check(store.Enqueue(ctx, outbox.Message{Topic: "forward", Tenant: "barn", Payload: []byte(`{"reading": 21.5}`)}))
	sender, err := forward.NewSender(forward.Config{URL: cloud.URL, Token: "s3cret"})
	check(err)
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "forward", Handler: sender})
	check(err)
	check(worker.Drain(ctx))
	// Output: barn sent {"reading": 21.5}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
