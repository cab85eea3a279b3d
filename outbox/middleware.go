package outbox

import (
	"context"
	"slices"

	"github.com/patrolsync/patrolsync/outbox/internal/onbehalf"
)

// Middleware wraps a handler, for [Config.Middleware].
type Middleware func(next Handler) Handler

// AroundEach returns a middleware that wraps the call for each single message,
// in a handler that is built on [Each]. It does nothing to any other handler.
func AroundEach(wrap func(next MessageFunc) MessageFunc) Middleware {
	return func(next Handler) Handler {
		return transparent{HandlerFunc: func(ctx context.Context, batch []Delivery) error {
			outer, _ := ctx.Value(aroundKey{}).([]func(MessageFunc) MessageFunc)
			return next.Handle(context.WithValue(ctx, aroundKey{}, append(slices.Clip(outer), wrap)), batch)
		}}
	}
}

type transparent struct {
	HandlerFunc
	onbehalf.Transparent
}

// EnqueuerFunc makes a function an [Enqueuer].
type EnqueuerFunc func(ctx context.Context, messages ...Message) error

// Enqueue calls f.
func (f EnqueuerFunc) Enqueue(ctx context.Context, messages ...Message) error {
	return f(ctx, messages...)
}

// EnqueueMiddleware wraps an enqueuer. Given to a store's Use method, it sees
// every enqueue, in any transaction, before the messages are validated or given
// ids. The messages are the caller's, so it must change only copies of them.
type EnqueueMiddleware func(next Enqueuer) Enqueuer
