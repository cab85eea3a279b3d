// Package cleanup deletes what has outlived its use.
package cleanup

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/board/boards"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/leader/sessions"
	"github.com/patrolsync/patrolsync/server/internal/scores/games"
)

const (
	idleLogin = 7 * 24 * time.Hour
	lockTTL   = time.Minute
)

// Cleaner applies the rules of retention. Every field is required.
type Cleaner struct {
	// History is how long settled awards are kept.
	History time.Duration

	Locker   outbox.Locker
	Sync     *scoresync.Service
	Ledger   scoresync.Ledger
	Logins   *credentials.Manager
	Sessions *sessions.Store
	Boards   *boards.Store
	Codes    *pairing.Service
	Games    *games.Service

	// LoginsDeleted is told how many each cleanup deleted.
	LoginsDeleted func(n int)
	Logger        *slog.Logger
}

// Clean applies every rule once, unless another replica is doing so. A rule
// that fails stops no other.
func (c Cleaner) Clean(ctx context.Context) error {
	ctx, unlock, err := c.Locker.TryLock(ctx, "cleanup", lockTTL)
	if errors.Is(err, outbox.ErrLocked) {
		return nil
	}
	if err != nil {
		return err
	}
	defer unlock()
	err = errors.Join(
		c.Sync.Cleanup(ctx, c.History), c.Games.DeleteHistory(ctx, c.History), c.Sessions.DeleteExpired(ctx), c.Codes.DeleteExpired(ctx),
	)
	deleted, loginsErr := c.Logins.DeleteIdle(ctx, idleLogin, c.needsLogin)
	c.LoginsDeleted(deleted)
	if err = errors.Join(err, loginsErr); err == nil {
		c.Logger.InfoContext(ctx, "cleaned up", "event", "cleanup_done", "logins_deleted", deleted)
	}
	return err
}

// needsLogin asks about sessions first. Awards and boards are made in a session,
// so a user who is found to have none can gain neither before the next two looks.
func (c Cleaner) needsLogin(ctx context.Context, userID int64) (bool, error) {
	if has, err := c.Sessions.HasSession(ctx, userID); has || err != nil {
		return true, err
	}
	if has, err := c.Boards.HasBoard(ctx, userID); has || err != nil {
		return true, err
	}
	// A conflict or a failure that is retried is written with its own leader's login.
	unsynced, err := c.Ledger.Count(ctx, scoresync.Filter{UserID: userID, Statuses: []scoresync.Status{
		scoresync.StatusPending, scoresync.StatusAuthRevoked, scoresync.StatusConflict, scoresync.StatusFailed,
	}})
	return unsynced > 0, err
}
