package outbox

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Delivery is a message in a handler's hands.
type Delivery struct {
	Message

	// Attempt counts from 1. A deferral, a hold or a shutdown does not raise it.
	Attempt int
	// LastAttempt says that a plain error will make the message dead.
	LastAttempt bool
	// EnqueuedAt is when the message was stored.
	EnqueuedAt time.Time
}

// Handler delivers messages.
type Handler interface {
	// Handle gets a batch that is never empty, with each key's messages together.
	// Its error decides what becomes of them, as the package comment lists. It
	// must return soon after ctx ends, which happens when the lease is lost or a
	// stopping worker's grace runs out. A plain error then spends no attempt.
	Handle(ctx context.Context, batch []Delivery) error
}

// HandlerFunc makes a function a [Handler].
type HandlerFunc func(ctx context.Context, batch []Delivery) error

// Handle calls f.
func (f HandlerFunc) Handle(ctx context.Context, batch []Delivery) error { return f(ctx, batch) }

// Results is an error that gives each message of a batch its own outcome, by
// id. A message that has no entry, or a nil one, is acked. An id that is not in
// the batch is a bug, and retries the whole batch.
type Results map[string]error

// Error counts the failures and quotes one.
func (r Results) Error() string {
	failed := slices.DeleteFunc(slices.Sorted(maps.Keys(r)), func(id string) bool { return r[id] == nil })
	if len(failed) == 0 {
		return "every message was delivered"
	}
	return fmt.Sprintf("%d not delivered, such as %s: %v", len(failed), failed[0], r[failed[0]])
}

// verdictError is an error that asks for something other than a retry.
type verdictError struct {
	status Status
	reason string
	delay  time.Duration
	until  time.Time
	pause  bool
	cause  error
}

func (v *verdictError) Unwrap() error { return v.cause }

func (v *verdictError) Error() string {
	switch {
	case v.cause != nil:
		return v.cause.Error()
	case v.status == StatusHeld:
		return "held: " + v.reason
	case v.status == StatusDead:
		return "permanent failure"
	}
	return "deferred"
}

// Permanent makes a message dead at once. The cause, which may be nil here and
// in the functions like it, is stored as the message's last error.
func Permanent(cause error) error {
	return &verdictError{status: StatusDead, reason: ReasonPermanent, cause: cause}
}

// Defer delivers a message again no sooner than delay from now, and spends no attempt.
func Defer(delay time.Duration, cause error) error {
	return &verdictError{status: StatusPending, delay: delay, cause: cause}
}

// DeferUntil is [Defer] with a time on the worker's clock.
func DeferUntil(until time.Time, cause error) error {
	return &verdictError{status: StatusPending, until: until, cause: cause}
}

// Pause is [Defer], and this worker also claims nothing for that long. It
// suits a Retry-After that applies to the whole destination.
func Pause(delay time.Duration, cause error) error {
	return &verdictError{status: StatusPending, delay: delay, pause: true, cause: cause}
}

// PauseUntil is [Pause] with a time on the worker's clock.
func PauseUntil(until time.Time, cause error) error {
	return &verdictError{status: StatusPending, until: until, pause: true, cause: cause}
}

// Hold sets a message aside until [Admin.Release] is called with the same
// reason, and spends no attempt. If the reason can end while the handler runs,
// check it again in [Config.AfterBatch].
func Hold(reason string, cause error) error {
	if err := checkName("reason of a hold", reason); err != nil {
		return err // A reason that was cut or cleaned could never be released.
	}
	return &verdictError{status: StatusHeld, reason: reason, cause: cause}
}

type codedError struct {
	error
	code string
}

func (c *codedError) Unwrap() error { return c.error }

// WithCode gives err a short code, which is stored as [Entry.ErrorCode]. It may
// wrap, or be wrapped by, [Permanent] and the like. It returns nil if err is nil.
func WithCode(code string, err error) error {
	if err == nil {
		return nil
	}
	return &codedError{error: err, code: code}
}
