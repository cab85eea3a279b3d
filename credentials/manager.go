package credentials

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/internal/keyed"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
)

// usedAtPrecision is how old UsedAt may grow before it is updated, which spares
// the store a write for every call.
const usedAtPrecision = time.Hour

// Config configures a [Manager].
type Config struct {
	// Store is required.
	Store Store
	// OSM is required, and should be a ratelimit.Guard.
	OSM osmclient.Client
	// Keys are encryption keys of [KeySize] bytes; at least one is required. The
	// first encrypts, and any of them decrypts. See [Manager.Reencrypt].
	Keys [][]byte
	// Locker makes replicas take turns to refresh. One process needs none. While
	// it fails, refreshes go on without it.
	Locker outbox.Locker
	// RefreshAhead is how long before its expiry a token is refreshed, up to
	// half of its life. The default is 5 minutes.
	RefreshAhead time.Duration
	// Logger defaults to none.
	Logger *slog.Logger
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// Manager keeps users' logins. It is safe for concurrent use, and any number of
// managers may share a store.
type Manager struct {
	store      Store
	client     osmclient.Client
	keys       keyring
	refreshing keyed.Replicated
	rereading  keyed.Mutex[int64]
	ahead      time.Duration
	log        *slog.Logger
	now        func() time.Time

	mu         sync.Mutex
	onNewToken func(context.Context, int64) error
	// unsaved has the tokens that OSM has granted and the store has not yet taken.
	unsaved map[int64]rotation
	// refused has the refresh tokens that OSM has refused, while the store has not yet taken that.
	refused map[int64]osmclient.Secret
	// earlyAfter has when a failed refresh of a token that still works may be tried again.
	earlyAfter map[int64]time.Time
	// rereadFailed has Current's last failure to read a user's profile.
	rereadFailed map[int64]failedRead
	// unannounced has the users for whom onNewToken failed, and must run again.
	unannounced map[int64]bool
}

// New returns a manager. It starts nothing.
func New(cfg Config) (*Manager, error) {
	switch {
	case cfg.Store == nil || cfg.OSM == nil || len(cfg.Keys) == 0:
		return nil, errors.New("credentials: Store, OSM and Keys are required")
	case cfg.RefreshAhead < 0:
		return nil, errors.New("credentials: RefreshAhead must not be negative")
	}
	keys, err := newKeyring(cfg.Keys)
	if err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	log := cfg.Logger.With("component", "credentials")
	return &Manager{
		store: cfg.Store, client: cfg.OSM, keys: keys, refreshing: keyed.Replicated{Locker: cfg.Locker, TTL: lockTTL, Log: log},
		ahead: cmp.Or(cfg.RefreshAhead, 5*time.Minute), log: log, now: cfg.Now,
		unsaved: map[int64]rotation{}, refused: map[int64]osmclient.Secret{}, unannounced: map[int64]bool{}, earlyAfter: map[int64]time.Time{}, rereadFailed: map[int64]failedRead{},
	}, nil
}

// OnNewToken sets the hook that runs after a sign-in or a refresh has been saved:
// the moment to release work that was held for a revoked login, as in
// logins.OnNewToken(scores.Resume). A hook that fails is run again, so it must be
// safe to repeat. It replaces any earlier hook. Call it before the manager is in use.
func (m *Manager) OnNewToken(hook func(ctx context.Context, userID int64) error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.onNewToken = hook
}

// SignIn stores the token of a sign-in and the profile that was read with it,
// in place of whatever the user had. It ends a revocation.
func (m *Manager) SignIn(ctx context.Context, token osmclient.Token, profile osmclient.Profile) error {
	if profile.UserID <= 0 || token.AccessToken.IsZero() || token.RefreshToken.IsZero() {
		return errors.New("credentials: a sign-in needs a user id, an access token and a refresh token")
	}
	now := m.now()
	next := Record{
		Account: Account{Profile: profile, ReadAt: now, UsedAt: now},
		Sealed:  m.keys.seal(profile.UserID, m.schedule(token)),
	}
	for saved := false; !saved; {
		old, err := m.store.Get(ctx, profile.UserID)
		if err == nil || errors.Is(err, ErrNotFound) {
			saved, err = m.put(ctx, next, old.Version)
		}
		if err != nil {
			return fmt.Errorf("save the login of user %d: %w", profile.UserID, err)
		}
	}
	m.announce(ctx, profile.UserID)
	return nil
}

// Auth returns a token to call OSM with, refreshed first if it is about to
// expire. If that refresh fails for a passing reason, the old token serves for
// as long as it lasts, and the refresh is tried again every 30 s.
//
// The error is osmclient.ErrRevoked if the user must sign in, because their
// login was revoked or, and then it is [ErrNotFound] too, none is stored.
func (m *Manager) Auth(ctx context.Context, userID int64) (osmclient.Auth, error) {
	current, err := m.load(ctx, userID)
	if err != nil {
		return osmclient.Auth{}, err
	}
	auth := osmclient.Auth{UserID: userID, AccessToken: current.AccessToken}
	m.mu.Lock()
	backingOff := m.now().Before(m.earlyAfter[userID]) && m.now().Before(current.Expiry)
	m.mu.Unlock()
	if backingOff || m.now().Before(current.refreshAt) {
		return auth, nil
	}
	fresh, err := m.renew(ctx, auth)
	if err != nil && !errors.Is(err, osmclient.ErrRevoked) && m.now().Before(current.Expiry) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.earlyAfter[userID] = m.now().Add(earlyRetry)
		return auth, nil
	}
	return fresh, err
}

// Do calls use with the user's token. If that fails with osmclient.ErrTokenDead
// it renews the token and calls use once more. That is safe for one write too,
// since OSM does not apply a write whose token it calls dead.
func (m *Manager) Do(ctx context.Context, userID int64, use func(osmclient.Auth) error) error {
	auth, err := m.Auth(ctx, userID)
	if err != nil {
		return err
	}
	if err = use(auth); !errors.Is(err, osmclient.ErrTokenDead) {
		return err
	}
	if auth, err = m.renew(ctx, auth); err != nil {
		return err
	}
	return use(auth)
}

// NeedsSignIn reports whether the user's login is revoked, missing or cannot be
// decrypted. It makes no call to OSM.
func (m *Manager) NeedsSignIn(ctx context.Context, userID int64) (bool, error) {
	record, err := m.store.Get(ctx, userID)
	if errors.Is(err, ErrNotFound) {
		return true, nil
	}
	if err != nil {
		return false, err
	}
	_, err = m.keys.open(record)
	return m.isRevoked(record) || err != nil, nil
}

// load returns the tokens of a login that is not revoked, and notes the use.
func (m *Manager) load(ctx context.Context, userID int64) (pair, error) {
	// The caller may hold the lock. On a dead connection to the store, it must keep
	// other replicas waiting no longer than if it had died itself.
	ctx, cancel := context.WithTimeout(ctx, lockTTL)
	defer cancel()
	if err := m.saveRotation(ctx, userID); err != nil {
		return pair{}, err
	}
	record, err := m.update(ctx, userID, func(r *Record) bool {
		now := m.now()
		if m.isRevoked(*r) || now.Sub(r.UsedAt) < usedAtPrecision {
			return false
		}
		r.UsedAt = now
		return true
	})
	switch {
	case errors.Is(err, ErrNotFound):
		return pair{}, fmt.Errorf("user %d: %w: %w", userID, ErrNotFound, osmclient.ErrRevoked)
	case err != nil:
		return pair{}, fmt.Errorf("load the login of user %d: %w", userID, err)
	case m.isRevoked(record):
		return pair{}, fmt.Errorf("user %d: %w", userID, osmclient.ErrRevoked)
	}
	return m.keys.open(record)
}

// update stores what change makes of the user's record, unless it returns
// false, and returns the record. change runs again if a writer got in between.
func (m *Manager) update(ctx context.Context, userID int64, change func(*Record) bool) (Record, error) {
	for {
		record, err := m.store.Get(ctx, userID)
		if err != nil || !change(&record) {
			return record, err
		}
		if saved, err := m.put(ctx, record, record.Version); saved || err != nil {
			return record, err
		}
	}
}

// put takes versions from the clock, so that a record that was deleted and made
// again does not repeat one.
func (m *Manager) put(ctx context.Context, record Record, oldVersion int64) (bool, error) {
	record.Version = max(oldVersion+1, m.now().UnixMicro())
	return m.store.Put(ctx, record, oldVersion)
}

// schedule decides when to refresh a token. That is never before half of its
// life has passed, or a short-lived one would be refreshed for every call.
func (m *Manager) schedule(token osmclient.Token) pair {
	life := max(token.Expiry.Sub(m.now()), 0)
	return pair{token, token.Expiry.Add(-min(m.ahead, life/2))}
}
