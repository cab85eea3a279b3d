// Package holding tells a handler which lease its worker holds, so that it can ack in a transaction of its own.
package holding

import (
	"context"
	"sync"
)

// Lease is the lease of the batch that is being handled.
type Lease struct {
	Topic, Subscription, Token string
	// IDs are its messages, in the order of delivery.
	IDs []string

	index  sync.Once
	places map[string]int64
}

type key struct{}

// With returns the context for a handler that runs under l.
func With(ctx context.Context, l *Lease) context.Context { return context.WithValue(ctx, key{}, l) }

// From returns what was given to [With], or nil.
func From(ctx context.Context) *Lease {
	l, _ := ctx.Value(key{}).(*Lease)
	return l
}

// Place returns where a message is in IDs. A nil lease has none.
func (l *Lease) Place(id string) (place int64, ok bool) {
	if l == nil {
		return 0, false
	}
	l.index.Do(func() {
		l.places = make(map[string]int64, len(l.IDs))
		for i, id := range l.IDs {
			l.places[id] = int64(i)
		}
	})
	place, ok = l.places[id]
	return place, ok
}
