package event

import (
	"context"
	"fmt"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/onbehalf"
)

// Router decodes events by type and version. Its zero value is empty. Once
// every [On] has returned, it is safe for concurrent use.
type Router struct {
	routes map[kind]func(context.Context, []byte) error
}

// On has r call handle with the events of one type and version. It panics if
// they have a function already.
func On[T any](r *Router, t Type[T], handle func(context.Context, Envelope[T]) error) {
	if t.aggregate.catalog == nil || r.routes[t.kind] != nil {
		panic(fmt.Sprintf("event: %v is not declared, or is routed twice", t.kind))
	}
	if r.routes == nil {
		r.routes = map[kind]func(context.Context, []byte) error{}
	}
	r.routes[t.kind] = func(ctx context.Context, payload []byte) error {
		e, err := t.decode(payload)
		if err != nil {
			return outbox.Permanent(err)
		}
		return handle(ctx, e)
	}
}

// Dispatch calls the function for an event, as it comes from a broker, and
// returns its error. With no such function the error is an [ErrUndeclared],
// which a consumer of only some types ignores.
func (r *Router) Dispatch(ctx context.Context, eventType string, payload []byte) error {
	version, err := versionOf(payload)
	if err != nil {
		return outbox.Permanent(err)
	}
	k := kind{eventType, version}
	route := r.routes[k]
	if route == nil {
		return fmt.Errorf("%w: no function handles %v", ErrUndeclared, k)
	}
	return route(ctx, payload)
}

// Handle makes r an [outbox.Handler], to consume events with no broker. It works
// as [outbox.Each] does, so a function can read the headers, tenant, key and
// attempt with [outbox.DeliveryFrom]. A malformed event is dead at once. One with
// no function is retried, since a newer replica may have it.
//
// It gives back the rest of a slow batch only if it is [outbox.Config.Handler]
// itself. Code of your own that calls it gets an error only when an event failed.
func (r *Router) Handle(ctx context.Context, batch []outbox.Delivery) error {
	return outbox.Each(func(ctx context.Context, d outbox.Delivery) error {
		return r.Dispatch(ctx, d.Type, d.Payload)
	}).Handle(onbehalf.Of(ctx, r), batch)
}
