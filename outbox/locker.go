package outbox

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrLocked means that someone else holds the lock.
	ErrLocked = errors.New("the lock is held")
	// ErrLockLost is the [context.Cause] of a lock's context once the lock has
	// expired or could not be renewed in time.
	ErrLockLost = errors.New("the lock was lost")
)

// Locker hands out named locks, to avoid duplicate work. A paused process can
// lose a lock before it notices, so safety must rest on something else.
//
// A lock is renewed until unlock is called, even after ctx has ended, and
// expires ttl after its holder dies. The context held ends when ctx does, when
// the lock is lost, and at unlock. Calling unlock again does nothing, and it
// never frees a lock that has passed to someone else.
type Locker interface {
	// TryLock takes the lock, or returns [ErrLocked] at once.
	TryLock(ctx context.Context, name string, ttl time.Duration) (held context.Context, unlock func(), err error)
	// Lock waits for the lock until ctx ends.
	Lock(ctx context.Context, name string, ttl time.Duration) (held context.Context, unlock func(), err error)
}
