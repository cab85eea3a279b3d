package credentials

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/internal/persist"
	"github.com/patrolsync/patrolsync/osmclient"
)

const (
	lockTTL = 30 * time.Second
	// earlyRetry spaces failing refreshes of a token that has not expired yet.
	earlyRetry = 30 * time.Second
	// refreshTimeout bounds a refresh, which its caller cannot cancel, for a
	// client that has no timeout of its own.
	refreshTimeout = time.Minute
	// saveTimeout is how long a failing save is retried under the lock.
	saveTimeout = 10 * time.Second
	// hookTimeout is how long a failing OnNewToken keeps its caller waiting.
	hookTimeout = 2 * time.Second
)

// rotation is a refresh that OSM has granted: the refresh token that it cost,
// and the tokens that it gave.
type rotation struct {
	spent osmclient.Secret
	next  pair
}

// renew returns a token in place of one that OSM has called dead. It refreshes
// only if nobody has replaced that token already. Its errors are those of
// [Manager.Auth] and of the client's Refresh.
//
// Once the request has left, renew waits for the reply and saves it even if ctx
// ends, since the old refresh token is spent by then.
func (m *Manager) renew(ctx context.Context, dead osmclient.Auth) (osmclient.Auth, error) {
	unlock, err := m.refreshing.Lock(ctx, "credentials:"+strconv.FormatInt(dead.UserID, 10))
	if err != nil {
		return osmclient.Auth{}, err
	}
	defer unlock()
	current, err := m.load(ctx, dead.UserID)
	if err == nil && (current.AccessToken == dead.AccessToken || !m.now().Before(current.Expiry)) {
		if err = m.refresh(ctx, dead.UserID, current.RefreshToken); err == nil {
			// Read the record again, since a sign-in may have replaced the tokens meanwhile.
			current, err = m.load(ctx, dead.UserID)
		}
	}
	if err != nil {
		return osmclient.Auth{}, err
	}
	return osmclient.Auth{UserID: dead.UserID, AccessToken: current.AccessToken}, nil
}

// refresh spends a refresh token, and records the new pair or the refusal.
func (m *Manager) refresh(ctx context.Context, userID int64, spent osmclient.Secret) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), refreshTimeout)
	defer cancel()
	token, _, err := m.client.Refresh(ctx, userID, spent)
	switch {
	case !token.RefreshToken.IsZero():
		// A reply that reports a block can still hold new tokens, and the old ones are spent.
		m.mu.Lock()
		m.unsaved[userID] = rotation{spent, m.schedule(token)}
		m.mu.Unlock()
		saveErr := persist.Retry(ctx, saveTimeout, func(ctx context.Context) error { return m.saveRotation(ctx, userID) })
		if saveErr != nil {
			m.log.ErrorContext(ctx, "a refreshed login could not be saved; until it is, only this process has it",
				"event", "save_failed", "user_id", userID, "error", saveErr)
		}
		return errors.Join(err, saveErr)
	case errors.Is(err, osmclient.ErrRevoked):
		if err := m.revoke(ctx, userID, spent); err != nil {
			m.log.ErrorContext(ctx, "OSM refused a refresh token, and until that can be saved only this process knows it",
				"event", "save_failed", "user_id", userID, "error", err)
		}
		return nil
	default:
		return err
	}
}

// saveRotation stores the user's unsaved pair, if there is one, unless a
// sign-in has replaced the pair that it came from.
func (m *Manager) saveRotation(ctx context.Context, userID int64) error {
	m.mu.Lock()
	rot, ok := m.unsaved[userID]
	m.mu.Unlock()
	if !ok {
		return nil
	}
	var stored bool
	_, err := m.update(ctx, userID, func(r *Record) bool {
		if !m.holds(*r, rot.spent) {
			// An earlier save may have committed although it reported an error.
			stored = m.holds(*r, rot.next.RefreshToken)
			return false
		}
		r.Sealed, r.Revoked, stored = m.keys.seal(userID, rot.next), false, true
		return true
	})
	if err != nil && !errors.Is(err, ErrNotFound) {
		return fmt.Errorf("save the refreshed login of user %d: %w", userID, err)
	}
	m.mu.Lock()
	if m.unsaved[userID] == rot {
		delete(m.unsaved, userID)
	}
	m.mu.Unlock()
	if stored && err == nil {
		m.log.DebugContext(ctx, "a login was refreshed", "event", "refreshed", "user_id", userID)
		m.announce(ctx, userID)
	}
	return nil
}

// revoke marks the login as revoked, but leaves the refused token in the record.
// OSM may have refused it because another replica had just spent it. That replica
// then still recognises the record, saves its new tokens, and so undoes the mark.
func (m *Manager) revoke(ctx context.Context, userID int64, refused osmclient.Secret) error {
	record, err := m.update(ctx, userID, func(r *Record) bool {
		if r.Revoked || !m.holds(*r, refused) {
			return false
		}
		r.Revoked = true
		return true
	})
	m.mu.Lock()
	defer m.mu.Unlock()
	if err != nil && !errors.Is(err, ErrNotFound) {
		m.refused[userID] = refused
		return fmt.Errorf("record the revocation of user %d: %w", userID, err)
	}
	if m.refused[userID] == refused {
		delete(m.refused, userID)
	}
	if record.Revoked {
		m.log.WarnContext(ctx, "OSM refused a refresh token; the leader must sign in again", "event", "revoked", "user_id", userID)
	}
	return nil
}

// isRevoked reports whether the record is marked as revoked, or would be if the store had taken the mark.
func (m *Manager) isRevoked(r Record) bool {
	m.mu.Lock()
	refused, ok := m.refused[r.UserID]
	m.mu.Unlock()
	return r.Revoked || ok && m.holds(r, refused)
}

func (m *Manager) holds(r Record, refreshToken osmclient.Secret) bool {
	current, err := m.keys.open(r)
	return err == nil && current.RefreshToken == refreshToken
}

// announce runs OnNewToken, and leaves it to [Manager.Run] if it keeps failing.
func (m *Manager) announce(ctx context.Context, userID int64) {
	m.mu.Lock()
	hook := m.onNewToken
	delete(m.unannounced, userID)
	m.mu.Unlock()
	if hook == nil {
		return
	}
	if err := persist.Retry(ctx, hookTimeout, func(ctx context.Context) error { return hook(ctx, userID) }); err != nil {
		m.log.ErrorContext(ctx, "the hook for a new token failed", "event", "hook_failed", "user_id", userID, "error", err)
		m.mu.Lock()
		m.unannounced[userID] = true
		m.mu.Unlock()
	}
}
