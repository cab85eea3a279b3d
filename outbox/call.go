package outbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"time"
)

// The error codes that a worker gives, as [Entry.ErrorCode] shows them.
const (
	// CodePanic means that the handler panicked.
	CodePanic = "panic"
	// CodeTimeout means that it failed after [Config.HandlerTimeout] had passed.
	CodeTimeout = "timeout"
)

// handlerWait is how long a handler has to return once its context has ended.
const handlerWait = time.Second

// errTimeout is the cause of a handler's context that ends at Config.HandlerTimeout.
var errTimeout = fmt.Errorf("the handler's time ran out: %w", context.DeadlineExceeded)

// workerKey is the context key under which [Each] finds the worker that called it.
type workerKey struct{}

// handle calls the handler under leased, and gives up on it soon after ctx ends.
func (w *Worker) handle(ctx, leased context.Context, deliveries []Delivery) error {
	call := context.WithValue(leased, workerKey{}, w)
	var overdue <-chan time.Time
	if timeout := w.cfg.HandlerTimeout; timeout > 0 {
		var cancel context.CancelFunc
		call, cancel = context.WithTimeoutCause(call, timeout, errTimeout)
		defer cancel()
		overdue = time.After(max(timeout, timeout+handlerWait)) // The sum may overflow.
	}
	done := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine")
		defer func() { done <- err }()
		err = w.guard(call, func() error { return w.cfg.Handler.Handle(call, deliveries) })
	}()

	patience, release := outlast(ctx, handlerWait)
	defer release()
	for {
		select {
		case err := <-done:
			return err
		case <-overdue:
			// The lease is kept, or a second handler would get the keys that this one still has.
			w.log.ErrorContext(ctx, "the handler ignores its timeout, and keeps its batch until it returns",
				"event", "handler_overdue")
		case <-patience.Done():
			w.log.ErrorContext(ctx, "the handler ignores its context and is left running", "event", "handler_abandoned")
			return errStopped
		}
	}
}

// guard runs a user's function. It turns a panic into an error, and marks an
// error that came after the handler's timeout.
func (w *Worker) guard(ctx context.Context, f func() error) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = WithCode(CodePanic, fmt.Errorf("the handler panicked: %v", value))
			w.log.ErrorContext(ctx, "the handler panicked", "event", "handler_panicked", "error", err, "stack", string(debug.Stack()))
		}
	}()
	err = f()
	if _, coded := errors.AsType[*codedError](err); !coded && errors.Is(context.Cause(ctx), errTimeout) {
		return WithCode(CodeTimeout, err)
	}
	return err
}
