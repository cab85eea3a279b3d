package outbox

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"
)

// The error codes that a worker gives, as [Entry.ErrorCode] shows them.
const (
	// CodePanic means that the handler panicked.
	CodePanic = "panic"
	// CodeTimeout means that it failed after [Config.HandlerTimeout] had passed.
	CodeTimeout = "timeout"
)

const (
	// handlerWait is how long a handler has to return once its context has ended.
	handlerWait = time.Second
	// unwindWait is how long the code round [Each] has to return, once that has left a message running.
	unwindWait = 100 * time.Millisecond
)

var (
	// errTimeout is the cause of a handler's context that ends at Config.HandlerTimeout.
	errTimeout = fmt.Errorf("the handler's time ran out: %w", context.DeadlineExceeded)
	errGoexit  = errors.New("the handler ended its goroutine")
)

// A call is one call of a worker's handler. [Each] finds it in its context, and tells it how far the batch has come.
type call struct {
	*Worker
	batch batch
	// leave is closed when a stopping worker gives up on the handler.
	leave chan struct{}
	// recorded says which entries have had their outcomes recorded while the handler ran. It is nil if none has.
	recorded []bool

	mu    sync.Mutex
	walks []*walk
	// released has the ids of the messages that may have left the lease.
	released map[string]bool
	// movedAt is when the call began, or Each last started a message.
	movedAt time.Time
}

type callKey struct{}

// handle calls the handler under leased, and gives up on it soon after ctx ends. Its error is then errStopped,
// unless only a message of [Each] is still running.
func (c *call) handle(ctx, leased context.Context, deliveries []Delivery) error {
	inner := context.WithValue(context.WithValue(leased, callKey{}, c), deliveryKey{}, nil)
	if timeout := c.cfg.HandlerTimeout; timeout > 0 {
		var cancel context.CancelFunc
		inner, cancel = context.WithTimeoutCause(inner, timeout, errTimeout)
		defer cancel()
	}
	began, done := time.Now(), make(chan error, 1)
	c.movedAt = began
	go func() {
		err := errGoexit
		defer func() { done <- err }()
		err = c.guard(inner, func() error { return c.cfg.Handler.Handle(inner, deliveries) })
	}()

	patience, release := outlast(ctx, handlerWait)
	defer release()
	look := time.NewTicker(min(time.Second, c.cfg.Lease/3))
	defer look.Stop()
	var stopReleasing, unstall func()
	defer func() {
		for _, end := range []func(){unstall, stopReleasing} {
			if end != nil {
				end()
			}
		}
	}()
	for {
		select {
		case err := <-done:
			return err
		case <-patience.Done():
			return c.abandon(ctx, done)
		case <-look.C:
		}
		if stopReleasing == nil {
			stopReleasing = c.releaseRest(leased)
		}
		// The lease is kept, or a second handler would get the keys that this one still has.
		if overdue := c.overdue(began); overdue && unstall == nil {
			unstall = c.stall(ctx, "the handler", "message_id", c.blame())
		} else if !overdue && unstall != nil {
			unstall()
			unstall = nil
		}
	}
}

// overdue reports whether the handler seems to hang. A timeout is the program's word on how long it may take.
func (c *call) overdue(began time.Time) bool {
	if timeout := c.cfg.HandlerTimeout; timeout > 0 {
		return time.Since(began)-handlerWait >= timeout
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return time.Since(c.movedAt) >= c.stallAfter()
}

// blame returns the id of a message that is running.
func (c *call) blame() string {
	for id := range c.running() {
		return id
	}
	return c.batch.Lease.Entries[0].ID
}

// running returns the ids of the messages that Each has started and that have not returned.
func (c *call) running() map[string]bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	ids := map[string]bool{}
	for _, k := range c.walks {
		if k.running {
			ids[k.batch[k.next].ID] = true
		}
	}
	return ids
}

// abandon has Each return what it has done so far. That goes through the middleware, which has the last word on it.
func (c *call) abandon(ctx context.Context, done <-chan error) error {
	c.log.ErrorContext(ctx, "the handler ignores its context, so it is left running and its lease will expire",
		"event", "handler_abandoned", "message_id", c.blame())
	close(c.leave)
	if len(c.running()) > 0 {
		select {
		case err := <-done:
			return err
		case <-time.After(unwindWait):
		}
	}
	return errStopped
}

func (c *call) abandoned() bool {
	select {
	case <-c.leave:
		return true
	default:
		return false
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
