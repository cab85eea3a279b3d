package forward

import (
	"errors"
	"math/bits"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/parts"
)

// faultError is a 500, which a broken endpoint gives, and also a sound one that
// cannot cope with some event.
type faultError struct{ error }

func (e faultError) Unwrap() error { return e.error }

// sendLast is [parts.Send] for a batch whose failure would make messages dead.
// It halves a part that gets a 500, so that an event that breaks the endpoint
// does not take its batch-mates along.
func sendLast(batch []outbox.Delivery, post func([]outbox.Delivery) error) outbox.Results {
	var (
		// Enough 500s in a row to single out two events. More mean a broken endpoint.
		patience = 2 * bits.Len(uint(len(batch)))
		inARow   int
		fault    error
		accepted bool
	)
	results := parts.Send(batch, func(part []outbox.Delivery) error {
		err := post(part)
		if _, ok := errors.AsType[faultError](err); !ok {
			_, some := errors.AsType[outbox.Results](err)
			inARow, accepted = 0, accepted || some || err == nil
			return err
		}
		fault = err
		switch inARow++; {
		case inARow > patience:
			return err
		case len(part) > 1:
			return parts.RefusedError{Cause: err}
		}
		return outbox.Results{part[0].ID: err}
	})
	// Or a broken endpoint would be searched again for each message of a key.
	for id, err := range results {
		if fault != nil && !accepted && errors.Is(err, parts.ErrBehind) {
			results[id] = fault
		}
	}
	return results
}
