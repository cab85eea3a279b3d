package driver_test

import (
	"fmt"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// A store's Claim finds the due messages in the order of delivery, and then cuts
// the batch down by size and by suspicion.
func Example() {
	type row struct {
		id             string
		size, expiries int
	}
	due := []row{{"a", 400, 0}, {"b", 400, 0}, {"crashed twice", 100, 2}, {"too large", 400, 0}}
	req := outbox.ClaimRequest{MaxBytes: 1000, Idle: true}

	var batch []row
	budget := driver.Budget{Max: req.MaxBytes}
	for _, r := range due {
		if budget.Take(r.size) {
			batch = append(batch, r)
		}
	}
	batch, alone := driver.Isolate(batch, req, func(r row) int { return r.expiries })
	fmt.Println(batch, alone)
	// Output: [{a 400 0} {b 400 0}] false
}
