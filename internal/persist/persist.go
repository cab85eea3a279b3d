// Package persist keeps trying to save what OSM will not say twice, such as a
// new refresh token or a block sign.
package persist

import (
	"context"
	"time"
)

const (
	firstPause   = 20 * time.Millisecond
	longestPause = time.Second
	watchEvery   = 5 * time.Second
)

// Retry calls save until it succeeds or patience runs out, whether or not ctx
// has ended. It returns the last error.
func Retry(ctx context.Context, patience time.Duration, save func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), patience)
	defer cancel()
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := save(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(pause):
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
		select {
		case <-ctx.Done():
		case <-time.After(watchEvery):
		}
	}
	once(context.WithoutCancel(ctx))
}
