package app

import (
	"context"
	"slices"
	"time"
)

// stopTimeout is a backstop: each job bounds its own stop.
const stopTimeout = 15 * time.Minute

// job runs until its context ends. An error stops the server.
type job = func(context.Context) error

// start runs each job on a goroutine of its own, and sends their errors to
// failed. stop ends them one at a time, from the last to the first.
func start(jobs []job) (failed <-chan error, stop func()) {
	failures := make(chan error, len(jobs))
	var stops closers
	for _, run := range jobs {
		ctx, cancel := context.WithCancel(context.Background())
		done := make(chan struct{})
		go func() {
			defer close(done)
			if err := run(ctx); err != nil {
				failures <- err
			}
		}()
		stops.add(func() {
			cancel()
			select {
			case <-done:
			case <-time.After(stopTimeout):
			}
		})
	}
	return failures, stops.close
}

// closers releases things in the reverse of the order in which they were opened.
// Constructors use it in place of fx's stop hooks, which do not run if a later
// constructor fails.
type closers []func()

func (c *closers) add(closer func()) { *c = append(*c, closer) }

func (c *closers) close() {
	for _, closer := range slices.Backward(*c) {
		closer()
	}
}
