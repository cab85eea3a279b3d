package kvtest_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/kvtest"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
)

// Put your own store in the place of memkv.
func newStore(*testing.T) kv.Store { return memkv.New(nil) }

func TestStore(t *testing.T) { kvtest.TestStore(t, newStore) }

// TestStore is the whole of a backend's test. This is one of the promises that
// it checks: a nil value deletes.
func Example() {
	ctx, store := context.Background(), newStore(nil)
	fmt.Println(store.CompareAndSwap(ctx, "key", nil, []byte("value"), 0))
	fmt.Println(store.CompareAndSwap(ctx, "key", []byte("value"), nil, 0))
	fmt.Println(store.Get(ctx, "key"))
	// Output:
	// true <nil>
	// true <nil>
	// [] <nil>
}
