package forward

import (
	"errors"
	"math/bits"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/split"
)

// faultError is a 500, which a broken endpoint gives, and also a sound one that
// cannot cope with some event.
type faultError struct{ error }

func (e faultError) Unwrap() error { return e.error }

// sendLast is [split.Send] for a batch whose failure would make messages dead.
// It halves a part that gets a 500, so that an event that breaks the endpoint
// does not take its batch-mates along.
func sendLast(batch []outbox.Delivery, fit func([]outbox.Delivery) int, post func([]outbox.Delivery) error) outbox.Results {
	var (
		// This many 500s in a row are enough to single out two events. More mean
		// that the endpoint itself is broken.
		patience = 2 * bits.Len(uint(len(batch)))
		inARow   int
		fault    error
		accepted bool
	)
	results := split.Send(batch, fit, func(part []outbox.Delivery) error {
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
			return split.RefusedError{Cause: err}
		}
		return outbox.Results{part[0].ID: err}
	})
	// If nothing got through, the messages that were kept back fail too. Otherwise
	// the search would be repeated for each message of a key.
	for id, err := range results {
		if fault != nil && !accepted && errors.Is(err, outbox.ErrNotTried) {
			results[id] = fault
		}
	}
	return results
}
