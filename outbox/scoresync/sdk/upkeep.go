package sdk

import (
	"context"
	"errors"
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

// OnCleanup adds rules that each delete a kind of the program's own data that has
// outlived its use. One replica runs them, at its start and every 6 hours. A rule
// that fails stops no other, and all are run again after 10 minutes. Call it before Run.
func (s *SDK) OnCleanup(rules ...func(context.Context) error) { s.rules = append(s.rules, rules...) }

// KeepLoginsFor adds uses that each report whether something of the program's, such as
// a session, still needs a user's login. The cleanup deletes a login that has not been
// used for 7 days, unless one of them or an unsynced award needs it. They are asked
// in order, and before the ledger is. Call it before Run.
func (s *SDK) KeepLoginsFor(uses ...func(ctx context.Context, userID int64) (bool, error)) {
	s.loginUses = append(s.loginUses, uses...)
}

// clean applies every rule once, unless another replica is doing so.
func (s *SDK) clean(ctx context.Context) error {
	ctx, unlock, err := s.cfg.Locker.TryLock(ctx, "cleanup", cleanupLockTTL)
	if errors.Is(err, outbox.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	err = errors.Join(s.Scores.Cleanup(ctx, s.cfg.KeepHistory), s.values.DeleteExpired(ctx))
	for _, rule := range s.rules {
		err = errors.Join(err, rule(ctx))
	}
	deleted, loginsErr := s.Logins.DeleteIdle(ctx, idleLogin, s.needsLogin)
	if s.cfg.Observer.LoginsDeleted != nil {
		s.cfg.Observer.LoginsDeleted(deleted)
	}
	if err = errors.Join(err, loginsErr); err == nil {
		s.cfg.Logger.InfoContext(ctx, "cleaned up", "component", "cleanup", "event", "cleanup_done", "logins_deleted", deleted)
	}
	return err
}

func (s *SDK) needsLogin(ctx context.Context, userID int64) (bool, error) {
	for _, uses := range s.loginUses {
		if used, err := uses(ctx, userID); used || err != nil {
			return true, err
		}
	}
	// A conflict or a failure that is retried is written with its own leader's login.
	unsynced, err := s.cfg.Scores.Ledger.Count(ctx, scoresync.Filter{UserID: userID, Statuses: scoresync.UnsyncedStatuses()})
	return unsynced > 0, err
}

func (s *SDK) reencrypt(ctx context.Context) error {
	log := s.cfg.Logger.With("component", "cleanup")
	n, err := s.Logins.Reencrypt(ctx)
	if n > 0 {
		log.InfoContext(ctx, "put logins under the first encryption key", "event", "reencrypted", "logins", n)
	}
	if errors.Is(err, credentials.ErrUndecryptable) {
		// Trying again would not help.
		log.WarnContext(ctx, "list the missing encryption key, or have these leaders sign in again", "event", "key_missing", "error", err)
		return nil
	}
	return err
}

// regularly returns a loop that runs job until its context ends: at once, for a server
// that never stays up for long, then every 6 hours, and 10 minutes after it has failed.
func (s *SDK) regularly(job func(context.Context) error) func(context.Context) {
	return func(ctx context.Context) {
		for {
			wait := upkeepEvery
			if err := job(ctx); err != nil && ctx.Err() == nil {
				wait = retryAfter
				if s.cfg.Observer.CleanupFailed != nil {
					s.cfg.Observer.CleanupFailed(err)
				}
				s.cfg.Logger.WarnContext(ctx, "the cleanup did not finish", "component", "cleanup", "event", "cleanup_failed", "error", err)
			}
			select {
			case <-ctx.Done():
				return
			case <-time.After(wait):
			}
		}
	}
}
