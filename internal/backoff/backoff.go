// Package backoff spaces out the tries of a loop that waits for something to recover.
package backoff

import (
	"context"
	"time"
)

// Wait is a delay that starts at First and doubles up to Max. It is not safe
// for concurrent use.
type Wait struct {
	First, Max time.Duration

	last time.Duration
}

// Next returns the delay before the next try.
func (w *Wait) Next() time.Duration {
	if w.last > w.Max/2 {
		w.last = w.Max
	} else {
		w.last = min(max(w.First, 2*w.last), w.Max)
	}
	return w.last
}

// Sleep waits for the next delay, or returns the error of ctx if that ends first.
func (w *Wait) Sleep(ctx context.Context) error { return Sleep(ctx, w.Next()) }

// Reset makes the next delay First again, as after a success.
func (w *Wait) Reset() { w.last = 0 }

// Sleep waits for d, or returns the error of ctx if that ends first.
func Sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
	return ctx.Err()
}
