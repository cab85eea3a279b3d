// Package parts sends a batch to a destination in as many parts as it takes.
package parts

import (
	"errors"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
)

// The limits of a part, which lie within those of Pub/Sub and of gRPC's defaults.
const (
	maxMessages = 1000
	maxBytes    = 2 << 20
)

// ErrBehind spends no attempt. An ordered worker then keeps the message behind
// the one that failed, and any other claims it again at once.
var ErrBehind = outbox.Defer(0, errors.New("an earlier message of its key was not delivered"))

// RefusedError says that a part holds a message that will never be taken.
type RefusedError struct{ Cause error }

func (e RefusedError) Error() string { return e.Cause.Error() }

// Send gives batch to send in order, and returns the failures. The error of
// send decides what follows:
//
//	nil, outbox.Results   the next part
//	RefusedError          each half of the part; a message that stands alone is dead
//	any other             nothing: it is the error of all that is left
//
// Once a message has failed, no later one of its key is sent.
func Send(batch []outbox.Delivery, send func([]outbox.Delivery) error) outbox.Results {
	s := sender{send: send, results: outbox.Results{}, failedKeys: map[string]bool{}}
	for len(batch) > 0 {
		n := fit(batch)
		s.part(batch[:n])
		batch = batch[n:]
	}
	return s.results
}

// Each is Send with one message at a time, whose error is its own.
func Each(batch []outbox.Delivery, handle func(outbox.Delivery) error) outbox.Results {
	s := sender{results: outbox.Results{}, failedKeys: map[string]bool{}}
	for _, d := range batch {
		if !s.skip(d) {
			s.record(d, handle(d))
		}
	}
	return s.results
}

// Err returns results as a handler's error: nil if nothing failed.
func Err(results outbox.Results) error {
	if len(results) == 0 {
		return nil
	}
	return results
}

// fit counts the messages of the next part, which is at least one.
func fit(batch []outbox.Delivery) int {
	size := 0
	for i, d := range batch {
		size += len(d.Payload) + len(d.ID) + 2*len(d.Key) + len(d.Type) + len(d.Tenant)
		for name, value := range d.Headers {
			size += len(name) + len(value)
		}
		if i == maxMessages || i > 0 && size > maxBytes {
			return i
		}
	}
	return len(batch)
}

type sender struct {
	send       func([]outbox.Delivery) error
	results    outbox.Results
	failedKeys map[string]bool
	stopped    error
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
		s.part(part[:len(part)/2])
		s.part(part[len(part)/2:])
	default:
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
		s.record(d, ErrBehind)
	}
	return s.results[d.ID] != nil
}

func (s *sender) record(d outbox.Delivery, err error) {
	if err != nil {
		s.results[d.ID] = err
		s.failedKeys[d.Key] = d.Key != ""
	}
}
