// Package onbehalf lets a handler that is built on outbox.Each tell it which
// handler that is, so that Each can see whether other code stands between that
// handler and the worker.
package onbehalf

import "context"

type key struct{}

// Of returns a context in which Each works for handler, which must be a pointer.
func Of(ctx context.Context, handler any) context.Context {
	return context.WithValue(ctx, key{}, handler)
}

// Handler returns what was given to [Of], or nil.
func Handler(ctx context.Context) any { return ctx.Value(key{}) }

// Transparent is embedded in a middleware's handler to say that it returns what the next handler does, and undoes none of its work.
type Transparent struct{}

func (Transparent) transparent() {}

// IsTransparent reports whether handler embeds [Transparent].
func IsTransparent(handler any) bool {
	_, ok := handler.(interface{ transparent() })
	return ok
}
