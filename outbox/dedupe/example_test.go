package dedupe_test

import (
	"context"
	"fmt"

	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
)

func Example() {
	seen := dedupe.New(memdedupe.New(nil), dedupe.Config{})
	for range 2 {
		already, err := seen.Once(context.Background(), "mailer", "event-1", func(context.Context) error {
			fmt.Println("sending the receipt")
			return nil
		})
		fmt.Println(already, err)
	}
	// Output:
	// sending the receipt
	// false <nil>
	// true <nil>
}
