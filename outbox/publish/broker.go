package publish

import (
	"context"
	"errors"
)

var (
	// ErrRejected is wrapped by a broker that will never take some message of a
	// batch. The batch is sent again in halves, and that message alone is dead.
	ErrRejected = errors.New("the broker rejects the message")
	// ErrDestination is wrapped by a broker that answers, but whose topic or
	// stream is missing or forbidden. Its messages wait; those of others go on.
	// For a name that can never exist it wraps [ErrRejected] too. A message is then
	// dead if the name came from its type or from [Config.Route].
	ErrDestination = errors.New("the destination cannot be used")
)

// Broker sends messages.
type Broker interface {
	// Publish returns nil once the broker has every message, in order. After an
	// error it may have some, which will be sent again. An error that wraps neither
	// [ErrRejected] nor [ErrDestination] is an outage. Calls overlap, and nothing
	// may be sent after the call has returned.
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
	// OrderingKey is the key of all the messages under [Config.Ordered], and otherwise empty.
	OrderingKey string
	// Messages are in the order of delivery.
	Messages []Message
}

// Message is an outbox message as a broker takes it.
type Message struct {
	// ID is that of the outbox message, and is the same each time that it is sent.
	ID string
	// Key is that of the outbox message, whether or not order is asked for.
	Key string
	// Body is the payload, byte for byte.
	Body []byte
	// Attributes are as the package comment lists.
	Attributes map[string]string
}
