package event

import (
	"context"
	"fmt"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
)

// FanOut stores each event of a type in several topics. [Type.To] makes it.
type FanOut[T any] struct {
	event  Type[T]
	topics []string
}

// To sends events of this type to the given topics in place of the catalog's.
// Each topic has its own copy, with its own retries, and the same eventId. Like
// a declaration, it panics if there is no topic, or one is misnamed or repeated.
func (t Type[T]) To(topics ...string) FanOut[T] {
	for _, topic := range topics {
		mustName("topic", topic)
	}
	if distinct := slices.Compact(slices.Sorted(slices.Values(topics))); len(topics) == 0 || len(distinct) < len(topics) {
		panic(fmt.Sprintf("event: %v needs one or more different topics, and got %q", t.kind, topics))
	}
	return FanOut[T]{event: t, topics: slices.Clone(topics)}
}

// Enqueue is [Type.Enqueue] for all the topics at once.
func (f FanOut[T]) Enqueue(ctx context.Context, store outbox.Enqueuer, aggregateID string, data T, options ...Option) error {
	messages, err := f.Messages(aggregateID, data, options...)
	if err != nil {
		return err
	}
	return store.Enqueue(ctx, messages...)
}

// Messages builds what Enqueue stores: the copies that [outbox.FanOut] makes.
func (f FanOut[T]) Messages(aggregateID string, data T, options ...Option) ([]outbox.Message, error) {
	m, err := f.event.Message(aggregateID, data, options...)
	if err != nil {
		return nil, err
	}
	return outbox.FanOut(m, f.topics...), nil
}
