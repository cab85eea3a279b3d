package driver_test

import (
	"fmt"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// A Log indexes each row by the places that the row itself gives, and needs to know no rule.
func ExampleRow_In() {
	row := driver.Row{Seq: 7, Key: "order/42", Priority: 5, Status: outbox.StatusPending, Line: driver.Due}
	fmt.Println(row.In(driver.Open), row.In(driver.Due), row.In(driver.Lingering) == driver.Place{})
	// Output: {0 7} {-5 7} true
}
