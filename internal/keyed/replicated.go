package keyed

import (
	"context"
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// Replicated is a lock for each name, taken first in this process and then
// among replicas, so that only one caller in each process waits on the Locker.
//
// It is for work that is wasteful but safe to do twice: while the Locker fails,
// callers go on under this process's lock alone.
type Replicated struct {
	// Locker is nil for a single process.
	Locker outbox.Locker
	// TTL is how long a replica that dies keeps the others waiting.
	TTL time.Duration
	Log *slog.Logger

	local Mutex[string]
}

// Lock waits for the name. It fails only if ctx ends.
func (r *Replicated) Lock(ctx context.Context, name string) (unlock func(), err error) {
	unlockLocal, err := r.local.Lock(ctx, name)
	if err != nil || r.Locker == nil {
		return unlockLocal, err
	}
	_, unlockShared, err := r.Locker.Lock(ctx, name, r.TTL)
	switch {
	case err == nil:
		return func() { unlockShared(); unlockLocal() }, nil
	case ctx.Err() != nil:
		unlockLocal()
		return nil, ctx.Err()
	default:
		r.Log.WarnContext(ctx, "the lock among replicas failed; going on without it", "event", "lock_failed", "lock", name, "error", err)
		return unlockLocal, nil
	}
}
