// Package keepalive renews something that expires, such as a lease or a lock.
package keepalive

import (
	"context"
	"time"
)

// Start calls renew every third of ttl until stop is called; ctx supplies only
// values. The first ttl runs from began, a time no later than the grant.
//
// renew reports false if the thing is surely gone, and an error if it could not
// tell. lost is called when it is gone, or when ttl passes with no renewal, even
// if renew is stuck. It may be called twice.
func Start(ctx context.Context, began time.Time, ttl time.Duration,
	renew func(context.Context) (bool, error), lost func(),
) (stop func()) {
	if time.Since(began) >= ttl {
		lost()
		return func() {}
	}
	ctx, cancel := context.WithCancel(context.WithoutCancel(ctx))
	expiry := time.AfterFunc(ttl-time.Since(began), func() {
		lost()
		cancel()
	})
	done := make(chan struct{})
	go func() {
		defer close(done)
		defer expiry.Stop()
		for wait := ttl/3 - time.Since(began); ctx.Err() == nil; {
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
			}
			asked := time.Now()
			switch alive, err := renew(ctx); {
			case !alive:
				lost()
				return
			case err != nil:
				wait = ttl / 10
			default:
				expiry.Reset(ttl - time.Since(asked))
				wait = ttl/3 - time.Since(asked)
			}
		}
	}()
	return func() {
		cancel()
		<-done
	}
}
