package memdedupe_test

import (
	"context"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
)

// A test moves the clock to let a mark expire.
func Example() {
	now := time.Now()
	seen := dedupe.New(memdedupe.New(func() time.Time { return now }), dedupe.Config{})
	for range 3 {
		fmt.Println(seen.CheckAndMarkProcessed(context.Background(), "mailer", "event-1", time.Hour))
		now = now.Add(40 * time.Minute)
	}
	// Output:
	// false <nil>
	// true <nil>
	// false <nil>
}
