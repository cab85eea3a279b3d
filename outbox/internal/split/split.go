// Package split sends a batch to a destination in as many parts as it takes.
package split

import (
	"errors"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
)

// ErrShrunk says that a part should be cut again, since its [Limit] has shrunk.
var ErrShrunk = errors.New("the part is too large to send in time")

// RefusedError says that a part holds a message that will never be taken.
type RefusedError struct{ Cause error }

func (e RefusedError) Error() string { return e.Cause.Error() }
func (e RefusedError) Unwrap() error { return e.Cause }

// Send gives batch to send in order, and returns the failures. Fit says how many
// of the messages that are left make up the next part. The error of send decides
// what follows:
//
//	nil, outbox.Results   the next part
//	RefusedError          each half of the part; a message that stands alone is dead
//	ErrShrunk             the same messages, in the parts that fit now gives
//	any other             nothing: it is the error of all that is left
//
// Where order matters, no message is sent after an earlier one of its key has
// failed. Otherwise each is sent, since one that was kept back would be claimed
// again at once, and a failing key would be claimed once for each of its messages.
func Send(batch []outbox.Delivery, fit func(left []outbox.Delivery) int, send func(part []outbox.Delivery) error) outbox.Results {
	s := sender{fit: fit, send: send, results: outbox.Results{}, failedKeys: map[string]bool{}}
	s.all(batch)
	return s.results
}

// Err returns results as a handler's error: nil if nothing failed.
func Err(results outbox.Results) error {
	if len(results) == 0 {
		return nil
	}
	return results
}

type sender struct {
	fit        func([]outbox.Delivery) int
	send       func([]outbox.Delivery) error
	results    outbox.Results
	failedKeys map[string]bool
	stopped    error
}

func (s *sender) all(left []outbox.Delivery) {
	for len(left) > 0 {
		n := s.fit(left)
		s.part(left[:n])
		left = left[n:]
	}
}

func (s *sender) part(part []outbox.Delivery) {
	if part = slices.DeleteFunc(slices.Clone(part), s.skip); len(part) == 0 {
		return
	}
	switch err := s.send(part).(type) { //nolint:errorlint // These come straight from send.
	case nil:
	case outbox.Results:
		for _, d := range part {
			s.record(d, err[d.ID])
		}
	case RefusedError:
		if len(part) == 1 {
			s.record(part[0], outbox.Permanent(err.Cause))
			return
		}
		s.all(part[:len(part)/2])
		s.all(part[len(part)/2:])
	default:
		if errors.Is(err, ErrShrunk) {
			s.all(part)
			return
		}
		s.stopped = err
		for _, d := range part {
			s.record(d, err)
		}
	}
}

// skip reports whether d must not be sent, and if so records why.
func (s *sender) skip(d outbox.Delivery) bool {
	switch {
	case s.stopped != nil:
		s.record(d, s.stopped)
	case s.failedKeys[d.Key]:
		s.record(d, outbox.ErrNotTried)
	}
	return s.results[d.ID] != nil
}

func (s *sender) record(d outbox.Delivery, err error) {
	if err != nil {
		s.results[d.ID] = err
		s.failedKeys[d.Key] = d.Key != "" && !d.AnyOrder
	}
}
