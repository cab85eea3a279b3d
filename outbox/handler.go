package outbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Delivery is a message as a handler gets it.
type Delivery struct {
	Message

	// Subscription is the worker's [Config.Subscription].
	Subscription string
	// Attempt counts from 1. A deferral, a hold or a shutdown does not raise it.
	Attempt int
	// LastAttempt says that a plain error will make the message dead.
	LastAttempt bool
	// Replays is how many times an operator has replayed the message. It tells a replay from an accidental repeat.
	Replays int
	// EnqueuedAt is when the message was stored.
	EnqueuedAt time.Time
	// AnyOrder says that the worker is not [Config.Ordered], so the message may be
	// delivered even if an earlier one of its key has failed.
	AnyOrder bool
}

// Handler delivers messages.
type Handler interface {
	// Handle gets a batch that is never empty, with each key's messages together.
	// Its error decides what becomes of them, as the package comment lists. It
	// must return soon after ctx ends, which happens when the lease is lost or a
	// stopping worker's grace runs out. A plain error then spends no attempt. It
	// also ends at [Config.HandlerTimeout], and then a plain error does spend one.
	Handle(ctx context.Context, batch []Delivery) error
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, batch []Delivery) error

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, batch []Delivery) error { return f(ctx, batch) }

// Results is an error that gives each message of a batch its own outcome, by
// id. A message that has no entry, or a nil one, is acked. An id that is not in
// the batch is a bug, and retries the whole batch.
type Results map[string]error

// Error counts the failures and quotes one.
func (r Results) Error() string {
	failed := slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(id string) bool { return r[id] == nil })
	if len(failed) == 0 {
		return "every message was delivered"
	}
	return fmt.Sprintf("%d not delivered, such as %s: %v", len(failed), failed[0], r[failed[0]])
}
