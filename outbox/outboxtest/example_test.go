package outboxtest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// placeOrder stands for the code under test. It needs only an Enqueuer, so a
// test can give it a store in memory.
func placeOrder(ctx context.Context, events outbox.Enqueuer, id int) error {
	return events.Enqueue(ctx, outbox.Message{Topic: "orders", Type: "order_created", Payload: fmt.Appendf(nil, `{"id": %d}`, id)})
}

func TestPlaceOrder(t *testing.T) {
	store := memstore.New(memstore.Config{})
	require.NoError(t, placeOrder(t.Context(), store, 42))
	require.Equal(t, "order_created", outboxtest.Enqueued(t, store, "orders")[0].Type)

	outboxtest.Drain(t, store, outbox.Config{
		Topic:   "orders",
		Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { return nil }),
	})
	require.Equal(t, outbox.StatusAcked, outboxtest.Enqueued(t, store, "orders")[0].Status)
}

// In a test, Enqueued(t, store, "orders") does the listing and checks its error.
func Example() {
	ctx := context.Background()
	var store outboxtest.Store = memstore.New(memstore.Config{})
	fmt.Println(placeOrder(ctx, store, 42))

	page, err := store.List(ctx, "orders", outbox.Query{})
	fmt.Printf("%s %s %v\n", page.Entries[0].Type, page.Entries[0].Payload, err)
	// Output:
	// <nil>
	// order_created {"id": 42} <nil>
}
