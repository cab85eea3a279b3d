package cleanup

import (
	"context"
	"time"
)

const (
	every      = 6 * time.Hour
	retryAfter = 10 * time.Minute
)

// Repeat runs job until ctx ends: at once, for a server that never stays up for
// long, then every 6 hours, and 10 minutes after it has failed.
func Repeat(ctx context.Context, job func(context.Context) error, failed func(error)) {
	for {
		wait := every
		if err := job(ctx); err != nil && ctx.Err() == nil {
			failed(err)
			wait = retryAfter
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}
