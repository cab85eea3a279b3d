// Package hedge tries a second way to do something when the first is slow or fails.
package hedge

import (
	"context"
	"time"
)

// Do calls first, and second too once first has failed or has taken longer than patience. It returns the
// first success and cancels the other call, for which it does not wait. If both fail, the error is that of first.
func Do[T any](ctx context.Context, patience time.Duration, first, second func(context.Context) (T, error)) (value T, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	type answer struct {
		value T
		err   error
	}
	start := func(f func(context.Context) (T, error)) <-chan answer {
		done := make(chan answer, 1)
		go func() {
			value, err := f(ctx)
			done <- answer{value, err}
		}()
		return done
	}
	var seconds <-chan answer
	for firsts, slow := start(first), time.After(patience); firsts != nil || seconds != nil; {
		select {
		case a := <-firsts:
			if firsts, err = nil, a.err; err == nil {
				return a.value, nil
			}
		case a := <-seconds:
			if seconds = nil; a.err == nil {
				return a.value, nil
			}
		case <-slow:
		case <-ctx.Done():
			return value, ctx.Err()
		}
		if slow != nil && ctx.Err() == nil {
			slow, seconds = nil, start(second)
		}
	}
	return value, err
}
