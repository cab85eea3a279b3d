package dedupetest_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/internal/dev/mustfail"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/dedupetest"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
)

func TestStore(t *testing.T) {
	dedupetest.TestStore(t, func(*testing.T) dedupe.Store { return memdedupe.New(nil) })
}

// neverDeletes is wrong on purpose.
type neverDeletes struct{ dedupe.Store }

func (s neverDeletes) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if next == nil {
		return false, nil
	}
	return s.Store.CompareAndSwap(ctx, key, old, next, ttl)
}

func TestTheSuiteFailsAWrongStore(t *testing.T) {
	mustfail.Run(t, "it never deletes", "a nil value deletes", func(t *testing.T) {
		dedupetest.TestStore(t, func(*testing.T) dedupe.Store { return neverDeletes{memdedupe.New(nil)} })
	})
}

// What the suite keeps from a consumer: on a store that never deletes, an event
// that failed cannot be tried again until its lease has run out.
func Example() {
	marks := dedupe.New(neverDeletes{memdedupe.New(nil)}, dedupe.Config{})
	for range 2 {
		_, err := marks.Once(context.Background(), "mailer", "event-1", func(context.Context) error { return context.DeadlineExceeded })
		fmt.Println(err)
	}
	// Output:
	// context deadline exceeded
	// the event is being processed
}
