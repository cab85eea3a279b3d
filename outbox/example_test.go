package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	store := memstore.New(memstore.Config{})
	check(store.Enqueue(ctx, outbox.Message{Topic: "orders", Key: "order/42", Payload: []byte(`{"total": 7}`)}))

	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "orders",
		Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
			for _, d := range batch {
				fmt.Printf("%s: %s\n", d.Key, d.Payload)
			}
			stop()
			return nil
		}),
	})
	check(err)
	check(worker.Run(ctx))
	// Output: order/42: {"total": 7}
}

func ExampleResults() {
	ctx := context.Background()
	store := memstore.New(memstore.Config{})
	for _, id := range []string{"fine", "flaky", "malformed", "limited", "signed-out"} {
		check(store.Enqueue(ctx, outbox.Message{ID: id, Topic: "mail", Payload: []byte(`{}`)}))
	}

	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "mail",
		Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error {
			return outbox.Results{
				"flaky":      errors.New("connection reset"),
				"malformed":  outbox.Permanent(errors.New("no address")),
				"limited":    outbox.Defer(time.Minute, nil),
				"signed-out": outbox.Hold("login:7", nil),
			}
		}),
	})
	check(err)
	check(worker.Drain(ctx))

	page, err := store.List(ctx, "mail", outbox.Query{})
	check(err)
	for _, e := range page.Entries {
		fmt.Printf("%s: %s, %d spent\n", e.ID, e.Status, e.Attempts)
	}
	// Output:
	// fine: acked, 0 spent
	// flaky: pending, 1 spent
	// malformed: dlq, 1 spent
	// limited: pending, 0 spent
	// signed-out: held, 0 spent
}

// With a clock of its own, a test sees a debounce end without sleeping.
func ExampleWorker_Drain() {
	ctx, now := context.Background(), time.Now()
	store := memstore.New(memstore.Config{Now: func() time.Time { return now }})
	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic:  "edits",
		PerKey: true,
		Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
			fmt.Println(len(batch), "edits of", batch[0].Key)
			return nil
		}),
	})
	check(err)

	for range 3 {
		check(store.Enqueue(ctx, outbox.Message{Topic: "edits", Key: "page/1", Payload: []byte(`{}`), Linger: time.Minute}))
		now = now.Add(20 * time.Second)
		check(worker.Drain(ctx))
	}
	// Output: 3 edits of page/1
}

func ExampleExponential() {
	backoff := outbox.Exponential{Initial: 2 * time.Second, Factor: 4, Cap: 8 * time.Hour, Rand: func() float64 { return 0 }}
	fmt.Println(backoff.Delay(1), backoff.Delay(2), backoff.Delay(3), backoff.Delay(1000))
	// Output: 2s 8s 32s 8h0m0s
}

func ExampleLocker() {
	ctx, locker := context.Background(), memstore.NewLocker(nil)
	held, unlock, err := locker.Lock(ctx, "cleanup", time.Minute)
	check(err)
	defer unlock()

	_, _, err = locker.TryLock(ctx, "cleanup", time.Minute)
	fmt.Println(err, held.Err())
	// Output: the lock is held <nil>
}
