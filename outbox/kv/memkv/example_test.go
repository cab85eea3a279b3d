package memkv_test

import (
	"context"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
)

func Example() {
	ctx, now := context.Background(), time.Now()
	store := memkv.New(func() time.Time { return now })

	fmt.Println(store.CompareAndSwap(ctx, "leader", nil, []byte("a"), time.Minute))
	fmt.Println(store.CompareAndSwap(ctx, "leader", nil, []byte("b"), time.Minute))
	now = now.Add(time.Minute)
	fmt.Println(store.CompareAndSwap(ctx, "leader", nil, []byte("b"), time.Minute))
	// Output:
	// true <nil>
	// false <nil>
	// true <nil>
}
