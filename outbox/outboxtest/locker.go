package outboxtest

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// NewLocker returns a locker with no locks, and a function that brings the
// expiry of each of its locks nearer by a length of time.
type NewLocker func(t *testing.T) (locker outbox.Locker, advance func(time.Duration))

// TestLocker checks that a locker keeps the promises of [outbox.Locker].
func TestLocker(t *testing.T, newLocker NewLocker) {
	t.Helper()
	for _, c := range []struct {
		name string
		run  func(lockFixture)
	}{
		{"a lock has one holder", oneHolder},
		{"waiters take turns", waitersTakeTurns},
		{"a wait ends with its context", waitEnds},
		{"a lock outlives its caller's context", outlivesContext},
		{"a lock expires, and only its owner frees it", expires},
		{"a lock is renewed", lockIsRenewed},
		{"losing a lock cancels its context", lossCancels},
		{"bad names and times are refused", badLocks},
	} {
		t.Run(c.name, func(t *testing.T) {
			f := lockFixture{t: t}
			f.locker, f.advance = newLocker(t)
			c.run(f)
		})
	}
}

// shortTTL is for the cases that wait for a renewal, which runs on real timers.
const shortTTL = 3 * time.Second

type lockFixture struct {
	t       *testing.T
	locker  outbox.Locker
	advance func(time.Duration)
}

func (f lockFixture) take(ctx context.Context, name string, ttl time.Duration) (context.Context, func()) {
	f.t.Helper()
	held, unlock, err := f.locker.TryLock(ctx, name, ttl)
	require.NoError(f.t, err)
	f.t.Cleanup(unlock)
	return held, unlock
}

func (f lockFixture) locked(name string) {
	f.t.Helper()
	_, _, err := f.locker.TryLock(f.t.Context(), name, time.Hour)
	require.ErrorIs(f.t, err, outbox.ErrLocked)
}

func oneHolder(f lockFixture) {
	held, unlock := f.take(f.t.Context(), "a", time.Hour)
	f.locked("a")
	f.take(f.t.Context(), "A", time.Hour)
	require.NoError(f.t, held.Err())

	unlock()
	require.ErrorIs(f.t, context.Cause(held), context.Canceled)
	f.take(f.t.Context(), "a", time.Hour)
	unlock()
	f.locked("a")
}

func waitersTakeTurns(f lockFixture) {
	var (
		wg            sync.WaitGroup
		inside, turns atomic.Int32
	)
	for range 8 {
		wg.Go(func() {
			_, unlock, err := f.locker.Lock(f.t.Context(), "a", time.Hour)
			if !assert.NoError(f.t, err) {
				return
			}
			defer unlock()
			assert.EqualValues(f.t, 1, inside.Add(1))
			runtime.Gosched()
			inside.Add(-1)
			turns.Add(1)
		})
	}
	wg.Wait()
	require.EqualValues(f.t, 8, turns.Load())
}

func waitEnds(f lockFixture) {
	f.take(f.t.Context(), "a", time.Hour)
	ctx, cancel := context.WithTimeout(f.t.Context(), 20*time.Millisecond)
	defer cancel()
	_, _, err := f.locker.Lock(ctx, "a", time.Hour)
	require.ErrorIs(f.t, err, context.DeadlineExceeded)
	f.locked("a")
}

func outlivesContext(f lockFixture) {
	ctx, cancel := context.WithCancel(f.t.Context())
	held, unlock := f.take(ctx, "a", time.Hour)
	cancel()
	require.Error(f.t, held.Err())
	f.locked("a")
	unlock()
	f.take(f.t.Context(), "a", time.Hour)
}

func expires(f lockFixture) {
	_, unlock := f.take(f.t.Context(), "a", time.Hour)
	f.advance(50 * time.Minute)
	f.locked("a")
	f.advance(11 * time.Minute)
	f.take(f.t.Context(), "a", time.Hour)
	unlock()
	f.locked("a")
}

func lockIsRenewed(f lockFixture) {
	held, _ := f.take(f.t.Context(), "a", shortTTL)
	f.advance(shortTTL / 4)
	select {
	case <-held.Done():
		require.FailNow(f.t, "the lock was lost")
	case <-time.After(shortTTL * 3 / 4):
	}
	f.advance(shortTTL / 10)
	f.locked("a")
}

func lossCancels(f lockFixture) {
	held, _ := f.take(f.t.Context(), "a", shortTTL)
	f.advance(2 * shortTTL)
	f.take(f.t.Context(), "a", time.Hour)
	await(f.t, held.Done(), "the holder to notice")
	require.ErrorIs(f.t, context.Cause(held), outbox.ErrLockLost)
	f.advance(2 * shortTTL)
	f.locked("a")
}

func badLocks(f lockFixture) {
	for name, ttl := range map[string]time.Duration{"": time.Hour, "a\x00": time.Hour, "never": 0, "seconds": 30} {
		_, _, err := f.locker.Lock(f.t.Context(), name, ttl)
		require.Error(f.t, err, "%q", name)
	}
}
