package operate

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

const (
	upkeepEvery = 6 * time.Hour
	retryAfter  = 10 * time.Minute
	// idleLogin is how long a login that nothing needs is kept.
	idleLogin      = 7 * 24 * time.Hour
	cleanupLockTTL = time.Minute
)

// Upkeep is the server's periodic work. Every field but Cleans is required.
type Upkeep struct {
	// Cleans is true on the replicas that delete old data.
	Cleans bool
	// Rules each delete one kind of data that has outlived its use.
	Rules []func(context.Context) error
	// LoginUses each report whether something still needs a user's OSM login.
	// They are asked in order, and before the ledger is.
	LoginUses []func(ctx context.Context, userID int64) (bool, error)

	Locker  outbox.Locker
	Ledger  scoresync.Ledger
	Logins  *credentials.Manager
	Metrics CleanupMetrics
	Logger  *slog.Logger
}

// Run does the upkeep now and every few hours, until ctx ends.
func (u Upkeep) Run(ctx context.Context) error {
	u.Logger = u.Logger.With("component", "cleanup")
	failed := func(err error) {
		u.Metrics.failures.Inc()
		u.Logger.Warn("the cleanup did not finish", "event", "cleanup_failed", "error", err)
	}
	var jobs sync.WaitGroup
	if u.Cleans {
		jobs.Go(func() { repeat(ctx, u.clean, failed) })
	}
	// On every replica and under no lock, so that any restart completes a rotation of keys.
	repeat(ctx, u.reencrypt, failed)
	jobs.Wait()
	return nil
}

// clean applies every rule once, unless another replica is doing so. A rule
// that fails stops no other.
func (u Upkeep) clean(ctx context.Context) error {
	ctx, unlock, err := u.Locker.TryLock(ctx, "cleanup", cleanupLockTTL)
	if errors.Is(err, outbox.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	for _, rule := range u.Rules {
		err = errors.Join(err, rule(ctx))
	}
	deleted, loginsErr := u.Logins.DeleteIdle(ctx, idleLogin, u.needsLogin)
	u.Metrics.loginsDeleted.Add(float64(deleted))
	if err = errors.Join(err, loginsErr); err == nil {
		u.Logger.InfoContext(ctx, "cleaned up", "event", "cleanup_done", "logins_deleted", deleted)
	}
	return err
}

func (u Upkeep) needsLogin(ctx context.Context, userID int64) (bool, error) {
	for _, uses := range u.LoginUses {
		if used, err := uses(ctx, userID); used || err != nil {
			return true, err
		}
	}
	// A conflict or a failure that is retried is written with its own leader's login.
	unsynced, err := u.Ledger.Count(ctx, scoresync.Filter{UserID: userID, Statuses: unsyncedStatuses()})
	return unsynced > 0, err
}

func (u Upkeep) reencrypt(ctx context.Context) error {
	n, err := u.Logins.Reencrypt(ctx)
	if n > 0 {
		u.Logger.Info("put logins under the first encryption key", "event", "reencrypted", "logins", n)
	}
	if errors.Is(err, credentials.ErrUndecryptable) {
		// Trying again would not help.
		u.Logger.Warn("list the missing key in ENCRYPTION_KEY, or have these leaders sign in again", "event", "key_missing", "error", err)
		return nil
	}
	return err
}

// repeat runs job until ctx ends: at once, for a server that never stays up for
// long, then every 6 hours, and 10 minutes after it has failed.
func repeat(ctx context.Context, job func(context.Context) error, failed func(error)) {
	for {
		wait := upkeepEvery
		if err := job(ctx); err != nil && ctx.Err() == nil {
			failed(err)
			wait = retryAfter
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
	}
}
