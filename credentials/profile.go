package credentials

import (
	"context"
	"errors"
	"time"

	"github.com/patrolsync/patrolsync/internal/clock"
	"github.com/patrolsync/patrolsync/osmclient"
)

// ProfileLife is how long a stored profile, which lists a user's sections, is trusted.
// Keeping one that new costs 6 of a user's 1,000 requests an hour.
const ProfileLife = 10 * time.Minute

// rereadWait is how long Current keeps its caller waiting for OSM.
const rereadWait = 3 * time.Second

// Account returns what is stored of a user, revoked or not, or [ErrNotFound].
// It makes no call to OSM. ReadAt is zero if the clock has since been put back
// past it, so that the profile counts as old.
func (m *Manager) Account(ctx context.Context, userID int64) (Account, error) {
	record, err := m.store.Get(ctx, userID)
	if clock.InFuture(record.ReadAt, m.now()) {
		record.ReadAt = time.Time{}
	}
	return record.Account, err
}

// ProfileIsOld reports whether the account's profile is older than [ProfileLife].
func (m *Manager) ProfileIsOld(account Account) bool {
	return m.now().Sub(account.ReadAt) >= ProfileLife
}

// Current returns the account, with its profile read from OSM again if that is
// older than maxAge. If that read fails it returns the error beside the account
// that it was given, which is marked as Revoked if that was the cause.
//
// It waits for OSM for 3 s at most, and callers share one read. After a failure it
// returns the same error, with no call, for maxAge or [ProfileLife], whichever is shorter.
func (m *Manager) Current(ctx context.Context, account Account, maxAge time.Duration) (Account, error) {
	if m.now().Sub(account.ReadAt) < maxAge {
		return account, nil
	}
	ctx, cancel := context.WithTimeout(ctx, rereadWait)
	defer cancel()
	fresh, err := m.reread(ctx, account.UserID, maxAge)
	if err != nil {
		account.Revoked = account.Revoked || errors.Is(err, osmclient.ErrRevoked)
		return account, err
	}
	return fresh, nil
}

type failedRead struct {
	at  time.Time
	err error
}

func (m *Manager) reread(ctx context.Context, userID int64, maxAge time.Duration) (Account, error) {
	unlock, err := m.rereading.Lock(ctx, userID)
	if err != nil {
		return Account{}, err
	}
	defer unlock()
	account, err := m.Account(ctx, userID)
	m.mu.Lock()
	failed := m.rereadFailed[userID]
	m.mu.Unlock()
	switch {
	case err != nil || m.now().Sub(account.ReadAt) < maxAge:
		return account, err
	case account.Revoked:
		return account, osmclient.ErrRevoked
	case m.now().Sub(failed.at).Abs() < min(maxAge, ProfileLife):
		return account, failed.err
	}
	if account, err = m.ReadProfile(ctx, userID); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
		m.log.WarnContext(ctx, "keeping a profile that is due to be read again", "event", "profile_failed", "user_id", userID, "error", err)
		m.mu.Lock()
		defer m.mu.Unlock()
		m.rereadFailed[userID] = failedRead{at: m.now(), err: err}
	}
	return account, err
}

// ReadProfile reads the user's profile from OSM, stores it, and returns the account.
func (m *Manager) ReadProfile(ctx context.Context, userID int64) (Account, error) {
	var profile osmclient.Profile
	var began time.Time
	err := m.Do(ctx, userID, func(auth osmclient.Auth) (err error) {
		began = m.now()
		profile, _, err = m.client.Profile(ctx, auth)
		return err
	})
	if err != nil {
		return Account{}, err
	}
	if profile.UserID != userID {
		return Account{}, &osmclient.Error{
			Endpoint: osmclient.EndpointProfile, Kind: osmclient.ErrBadReply, Detail: "the profile is another user's",
		}
	}
	record, err := m.update(ctx, userID, func(r *Record) bool {
		if r.ReadAt.After(began) && !clock.InFuture(r.ReadAt, m.now()) {
			return false // A slow read must not bring back rights that a later one took away.
		}
		r.Profile, r.ReadAt = profile, began
		return true
	})
	return record.Account, err
}
