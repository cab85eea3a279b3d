package kv

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/keepalive"
	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

const (
	// takeTimeout makes a store that has gone silent fail, rather than look like a lock that is held.
	takeTimeout   = 5 * time.Second
	unlockTimeout = 2 * time.Second
)

// locker keeps each lock as a random value that only its holder knows.
type locker struct{ store Store }

// NewLocker returns a locker that uses the keys of store that start with "lock:".
// Taking a lock fails if the store does not answer within 5 s.
func NewLocker(store Store) outbox.Locker { return &locker{store: store} }

// TryLock implements outbox.Locker.
func (l *locker) TryLock(ctx context.Context, name string, ttl time.Duration) (context.Context, func(), error) {
	if name == "" || len(name) > outbox.MaxNameSize || !text.Storable(name) {
		return nil, nil, fmt.Errorf("the name of a lock is 1 to %d bytes of UTF-8 with no NUL", outbox.MaxNameSize)
	}
	if ttl < time.Millisecond {
		return nil, nil, fmt.Errorf("lock %s: a ttl of %v is under the minimum of 1ms", name, ttl)
	}
	key, token, began := "lock:"+name, []byte(rand.Text()), time.Now()
	taking, stopTaking := context.WithTimeout(ctx, takeTimeout)
	taken, err := l.store.CompareAndSwap(taking, key, nil, token, ttl)
	stopTaking()
	if err != nil {
		l.free(ctx, key, token) // The store may have acted before the failure.
		return nil, nil, fmt.Errorf("lock %s: %w", name, err)
	}
	if !taken {
		return nil, nil, outbox.ErrLocked
	}

	held, cancel := context.WithCancelCause(ctx)
	stopRenewing := keepalive.Start(ctx, began, ttl,
		func(ctx context.Context) (bool, error) {
			renewed, err := l.store.CompareAndSwap(ctx, key, token, token, ttl)
			return renewed || err != nil, err
		},
		func() { cancel(outbox.ErrLockLost) })
	return held, sync.OnceFunc(func() {
		cancel(nil)
		stopRenewing()
		l.free(ctx, key, token)
	}), nil
}

// Lock implements outbox.Locker.
func (l *locker) Lock(ctx context.Context, name string, ttl time.Duration) (context.Context, func(), error) {
	pace := outbox.Exponential{Initial: 2 * time.Millisecond, Cap: 100 * time.Millisecond, Rand: func() float64 { return 0 }}
	for try := 1; ; try++ {
		held, unlock, err := l.TryLock(ctx, name, ttl)
		if !errors.Is(err, outbox.ErrLocked) {
			return held, unlock, err
		}
		if err := backoff.Sleep(ctx, pace.Delay(try)); err != nil {
			return nil, nil, fmt.Errorf("wait for lock %s: %w", name, err)
		}
	}
}

func (l *locker) free(ctx context.Context, key string, token []byte) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), unlockTimeout)
	defer cancel()
	_, _ = l.store.CompareAndSwap(ctx, key, token, nil, 0) // If this fails, the lock expires.
}
