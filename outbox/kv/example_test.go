package kv_test

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
)

// One store serves a locker and a deduper.
func Example() {
	ctx := context.Background()
	var store kv.Store = memkv.New(nil)

	locker := kv.NewLocker(store)
	if _, unlock, err := locker.TryLock(ctx, "cleanup", time.Minute); err == nil {
		defer unlock()
	}
	_, _, err := locker.TryLock(ctx, "cleanup", time.Minute)
	fmt.Println("locked:", errors.Is(err, outbox.ErrLocked))

	marks := dedupe.New(store, dedupe.Config{})
	for range 2 {
		fmt.Println(marks.CheckAndMarkProcessed(ctx, "mailer", "event-1", 0))
	}
	// Output:
	// locked: true
	// false <nil>
	// true <nil>
}
