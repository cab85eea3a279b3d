package publish

import (
	"context"
	"errors"
	"fmt"
	"slices"
)

var (
	// ErrRejected is wrapped by a broker that will never take a message, which is
	// then dead. As the error of a whole batch, it says that the broker has taken none
	// and does not know which is to blame. The batch is then sent again in halves.
	ErrRejected = errors.New("the broker rejects the message")
	// ErrDestination is wrapped by a broker that answers, but whose topic or
	// stream is missing, forbidden or full. Its messages wait; those of others go on.
	// For a name that can never exist it wraps [ErrRejected] too. A message is then
	// dead if the name came from its type or from [Config.Route].
	ErrDestination = errors.New("the destination cannot be used")
	// ErrDeferred is wrapped by a broker that answers, but cannot take a message
	// now, as when its partition has no leader. That message waits; the others go on.
	ErrDeferred = errors.New("the broker cannot take the message now")
)

// Results is an error that gives the broker's answer for each message of a batch,
// in order. Nil means that the broker has the message. Messages beyond the end were
// not sent, as none may be after a failure if the batch has an ordering key.
type Results []error

// Err returns r, or nil if nothing failed.
func (r Results) Err() error {
	if len(r.Unwrap()) == 0 {
		return nil
	}
	return r
}

// Unwrap returns the failures.
func (r Results) Unwrap() []error {
	return slices.DeleteFunc(slices.Clone(r), func(err error) bool { return err == nil })
}

// Error quotes the first failure.
func (r Results) Error() string {
	failures := r.Unwrap()
	switch len(failures) {
	case 0:
		return "the broker has every message"
	case 1:
		return failures[0].Error()
	}
	return fmt.Sprintf("%v (and %d more messages failed)", failures[0], len(failures)-1)
}

// Broker sends messages.
type Broker interface {
	// Publish returns nil once the broker has every message, in order. If it has
	// only some, it returns [Results]; any other error is that of each message. An error
	// that wraps none of [ErrRejected], [ErrDestination] and [ErrDeferred] is an
	// outage. Calls overlap, and nothing may be sent after the call has returned.
	Publish(ctx context.Context, batch Batch) error
}

// BrokerFunc makes a function a [Broker].
type BrokerFunc func(ctx context.Context, batch Batch) error

// Publish calls f.
func (f BrokerFunc) Publish(ctx context.Context, batch Batch) error { return f(ctx, batch) }

// Batch is 1 to 1,000 messages, of about 2 MiB at most, for one destination.
type Batch struct {
	// Destination is the topic or stream.
	Destination string
	// OrderingKey is the key of all the messages under [outbox.Config.Ordered], and otherwise empty.
	OrderingKey string
	// Messages are in the order of delivery.
	Messages []Message
}

// Message is an outbox message as a broker takes it.
type Message struct {
	// ID is that of the outbox message, and is the same each time that it is sent.
	ID string
	// Subscription and Replays are those of the [outbox.Delivery]. A broker that drops repeats must tell them
	// by these as well as ID, or it would drop a replay, or take one subscription's copy for a repeat of another's.
	Subscription string
	Replays      int
	// Key is that of the outbox message, whether or not order is asked for.
	Key string
	// Body is the payload, byte for byte.
	Body []byte
	// Attributes are as the package comment lists.
	Attributes map[string]string
}
