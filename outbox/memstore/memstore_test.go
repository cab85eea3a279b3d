package memstore_test

import (
	"context"
	"fmt"
	"go/build"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newClock() (now func() time.Time, advance func(time.Duration)) {
	var ahead atomic.Int64
	return func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) },
		func(d time.Duration) { ahead.Add(int64(d)) }
}

func TestStore(t *testing.T) {
	t.Parallel()
	newStore := func(*testing.T) (outboxtest.Store, func(time.Duration)) {
		now, advance := newClock()
		return memstore.New(memstore.Config{Now: now}), advance
	}
	outboxtest.TestStore(t, newStore)
}

func TestLocker(t *testing.T) {
	t.Parallel()
	outboxtest.TestLocker(t, func(*testing.T) (outbox.Locker, func(time.Duration)) {
		now, advance := newClock()
		return memstore.NewLocker(now), advance
	})
}

// The author of a store starts from a copy of this package, in another module.
func TestOnlyPublicPackagesAreImported(t *testing.T) {
	pkg, err := build.ImportDir(".", 0)
	require.NoError(t, err)
	require.Contains(t, pkg.Imports, "github.com/patrolsync/patrolsync/outbox/driver")
	for _, path := range slices.Concat(pkg.Imports, pkg.TestImports, pkg.XTestImports) {
		require.NotContains(t, path, "/internal")
	}
}

func Example() {
	ctx, store := context.Background(), memstore.New(memstore.Config{})
	message := outbox.Message{ID: "order-42", Topic: "orders", Payload: []byte(`{}`)}
	fmt.Println(store.Enqueue(ctx, message))
	fmt.Println(store.Enqueue(ctx, message))

	stats, err := store.Stats(ctx, "orders")
	fmt.Println(stats.Pending, err)
	// Output:
	// <nil>
	// repeated message id: order-42
	// 1 <nil>
}
