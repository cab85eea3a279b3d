package outbox

import (
	"errors"
	"fmt"
	"reflect"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

// MinDelay is the shortest deferral. Without it, a time that has already passed
// would make a worker call its handler in a tight loop.
const MinDelay = 100 * time.Millisecond

// ErrNotTried is the result of a message that a handler did not get to. The
// message goes back with no attempt spent and no error recorded. Without
// [Config.Ordered], such messages do not wait for an earlier failure of their key:
// the first 16 are due at once, and the rest within a second.
var ErrNotTried error = &verdictError{status: StatusPending, cause: errors.New("the message was not tried")}

// pauseScope is what a deferral stops besides its own message.
type pauseScope int

const (
	pauseNothing pauseScope = iota
	pauseKey
	pauseWorker
)

// verdictError is an error that asks for something other than a retry.
type verdictError struct {
	status Status
	reason string
	delay  time.Duration
	until  time.Time
	pause  pauseScope
	cause  error
}

func (v *verdictError) Unwrap() error { return v.cause }

func (v *verdictError) notTried() bool { return error(v) == ErrNotTried } //nolint:errorlint // Its identity is what matters.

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

// Defer delivers a message again no sooner than delay from now, or [MinDelay] if
// that is longer, and spends no attempt.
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
	return &verdictError{status: StatusPending, delay: delay, pause: pauseWorker, cause: cause}
}

// PauseUntil is [Pause] with a time on the worker's clock.
func PauseUntil(until time.Time, cause error) error {
	return &verdictError{status: StatusPending, until: until, pause: pauseWorker, cause: cause}
}

// PauseKey is [Defer], and no worker claims any message of the same key for
// that long. It suits a Retry-After from one of many destinations. It is a plain
// Defer for a message with no key.
func PauseKey(delay time.Duration, cause error) error {
	return &verdictError{status: StatusPending, delay: delay, pause: pauseKey, cause: cause}
}

// PauseKeyUntil is [PauseKey] with a time on the worker's clock.
func PauseKeyUntil(until time.Time, cause error) error {
	return &verdictError{status: StatusPending, until: until, pause: pauseKey, cause: cause}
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

// ErrorCode returns the code that [WithCode] gave err, as it would be stored, or "" if it has none.
func ErrorCode(err error) string {
	if coded, ok := errors.AsType[*codedError](err); ok {
		return text.Clean(coded.code, maxCodeSize)
	}
	return ""
}

// IsDeferral reports whether err puts a message off without counting as a
// failure, as [Defer], [Pause], [PauseKey], [Hold] and [ErrNotTried] do.
func IsDeferral(err error) bool {
	v := firstVerdict(err)
	return v != nil && v.status != StatusDead
}

// firstVerdict is the verdict of an error about one message, or nil for a retry.
func firstVerdict(err error) *verdictError {
	v, _ := errors.AsType[*verdictError](err)
	return v
}

// multiWrapType is the type that fmt.Errorf returns for more than one %w.
var multiWrapType = reflect.TypeOf(fmt.Errorf("%w%w", ErrNotTried, ErrNotTried))

// mildestVerdict is the verdict of an error about several messages, or nil for
// a retry. Nothing says which message each part of a joined error is about, so
// the mildest part decides for all.
func mildestVerdict(err error) *verdictError {
	switch e := err.(type) { //nolint:errorlint // This walks the tree itself.
	case *verdictError:
		return e
	case interface{ Unwrap() error }:
		return mildestVerdict(e.Unwrap())
	case interface{ Unwrap() []error }:
		// fmt.Errorf describes one failure, so a plain error in it is only a label.
		labelled := reflect.TypeOf(err) == multiWrapType
		var mildest *verdictError
		found := false
		for _, part := range e.Unwrap() {
			v := mildestVerdict(part)
			if (v != nil || !labelled) && (!found || v.milderThan(mildest)) {
				mildest, found = v, true
			}
		}
		return mildest
	}
	return firstVerdict(err) // An error may offer a verdict through an As method.
}

// milderThan ranks verdicts by how little they risk losing a message. Among
// deferrals it prefers the widest pause, and then the longest, so that a
// Retry-After is not dropped.
func (v *verdictError) milderThan(other *verdictError) bool {
	if v.mildness() != other.mildness() || v == nil {
		return v.mildness() > other.mildness()
	}
	return v.delay > other.delay || v.until.After(other.until)
}

func (v *verdictError) mildness() int {
	switch {
	case v == nil:
		return 2
	case v.status == StatusDead:
		return 0
	case v.notTried(): // Above a retry, it would repeat a failure for ever and record nothing.
		return 1
	case v.status == StatusHeld:
		return 3
	}
	return 4 + int(v.pause)
}
