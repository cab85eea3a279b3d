// Package persist keeps trying to save what OSM will not say twice, such as a
// new refresh token or the news that the application is blocked.
package persist

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/outbox"
)

const watchEvery = 5 * time.Second

// Retry calls save until it succeeds or timeout passes, whether or not ctx
// has ended. It returns the last error.
func Retry(ctx context.Context, timeout time.Duration, save func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), timeout)
	defer cancel()
	pace := outbox.Exponential{Initial: 20 * time.Millisecond, Cap: time.Second, Rand: func() float64 { return 0 }}
	for try := 1; ; try++ {
		if err := save(ctx); err == nil || backoff.Sleep(ctx, pace.Delay(try)) != nil {
			return err
		}
	}
}

// Watch calls save at once, then every 5 s, and a last time after ctx has
// ended. Each call has 5 s.
func Watch(ctx context.Context, save func(context.Context)) {
	once := func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, watchEvery)
		defer cancel()
		save(ctx)
	}
	for ctx.Err() == nil {
		once(ctx)
		_ = backoff.Sleep(ctx, watchEvery) // The loop ends with ctx.
	}
	once(context.WithoutCancel(ctx))
}
