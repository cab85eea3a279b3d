package ratelimit

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
)

// An endpoint is left alone for goneFor once it has answered 410 goneAfter times
// running. One 410 may be about a single section, and must not stop the others.
const goneAfter, goneFor = 3, time.Hour

// Config configures a [Guard].
type Config struct {
	// Client is the one to guard. It is required.
	Client osmclient.Client
	// Cache shares budgets and user blocks. Without one they stay in this process.
	Cache Cache
	// Blocks keeps the service block. It is required, and should be in SQL
	// anywhere but a test, so that a restart does not lift the block.
	Blocks BlockStore
	Policy Policy
	// Logger defaults to none.
	Logger   *slog.Logger
	Observer Observer
	// Now is the clock. The default is time.Now.
	Now func() time.Time
}

// Guard is an osmclient.Client that keeps within OSM's limits. What it refuses
// is an *osmclient.Error that is Unsent. It is safe for concurrent use.
type Guard struct {
	client  osmclient.Client
	policy  Policy
	log     *slog.Logger
	observe Observer
	now     func() time.Time
	users   *users
	service *service

	mu         sync.Mutex
	gone       map[osmclient.Endpoint]removal
	deprecated map[osmclient.Endpoint]string
}

var _ osmclient.Client = (*Guard)(nil)

// New returns a guard. It starts nothing.
func New(cfg Config) (*Guard, error) {
	if cfg.Client == nil || cfg.Blocks == nil {
		return nil, errors.New("ratelimit: Client and Blocks are required")
	}
	var err error
	if cfg.Policy, err = cfg.Policy.withDefaults(); err != nil {
		return nil, err
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	log := cfg.Logger.With("component", "ratelimit")
	return &Guard{
		client: cfg.Client, policy: cfg.Policy, log: log, observe: cfg.Observer, now: cfg.Now,
		users:      &users{cache: cfg.Cache, policy: cfg.Policy, log: log, observe: cfg.Observer, now: cfg.Now, known: map[int64]user{}},
		service:    &service{store: cfg.Blocks, log: log, observe: cfg.Observer},
		gone:       map[osmclient.Endpoint]removal{},
		deprecated: map[osmclient.Endpoint]string{},
	}, nil
}

// Exchange implements osmclient.Client. The user is not known yet, so no budget applies.
func (g *Guard) Exchange(ctx context.Context, code, verifier string) (osmclient.Token, osmclient.Meta, error) {
	return guarded(ctx, g, osmclient.EndpointToken, 0, func() (osmclient.Token, osmclient.Meta, error) {
		return g.client.Exchange(ctx, code, verifier)
	})
}

// Refresh implements osmclient.Client.
func (g *Guard) Refresh(ctx context.Context, userID int64, refresh osmclient.Secret) (osmclient.Token, osmclient.Meta, error) {
	return guarded(ctx, g, osmclient.EndpointToken, userID, func() (osmclient.Token, osmclient.Meta, error) {
		return g.client.Refresh(ctx, userID, refresh)
	})
}

// Profile implements osmclient.Client.
func (g *Guard) Profile(ctx context.Context, auth osmclient.Auth) (osmclient.Profile, osmclient.Meta, error) {
	profile, meta, err := guarded(ctx, g, osmclient.EndpointProfile, auth.UserID, func() (osmclient.Profile, osmclient.Meta, error) {
		return g.client.Profile(ctx, auth)
	})
	if auth.UserID == 0 && err == nil {
		// During sign-in only the reply says whose budget was spent.
		g.users.learn(ctx, profile.UserID, meta.Budget, time.Time{})
	}
	return profile, meta, err
}

// Patrols implements osmclient.Client.
func (g *Guard) Patrols(ctx context.Context, auth osmclient.Auth, sectionID, termID int64) ([]osmclient.Patrol, osmclient.Meta, error) {
	return guarded(ctx, g, osmclient.EndpointPatrols, auth.UserID, func() ([]osmclient.Patrol, osmclient.Meta, error) {
		return g.client.Patrols(ctx, auth, sectionID, termID)
	})
}

// SetPoints implements osmclient.Client.
func (g *Guard) SetPoints(ctx context.Context, auth osmclient.Auth, sectionID, patrolID, total int64) (osmclient.Meta, error) {
	return g.do(ctx, osmclient.EndpointSetPoints, auth.UserID, func() (osmclient.Meta, error) {
		return g.client.SetPoints(ctx, auth, sectionID, patrolID, total)
	})
}

// Check returns the error with which a call to endpoint for the user would be
// refused now, or nil. It makes no call to OSM.
func (g *Guard) Check(ctx context.Context, userID int64, endpoint osmclient.Endpoint) error {
	reserve := 0
	if endpoint != osmclient.EndpointSetPoints && endpoint != osmclient.EndpointToken {
		reserve = g.policy.reserve(ctx)
	}
	until := g.users.usage(ctx, userID).waitUntil(reserve)
	// The block is read last, so that nothing slow comes between reading it and calling OSM.
	_, blocked, err := g.service.get(ctx)

	refusal := &osmclient.Error{Endpoint: endpoint, Unsent: true}
	switch {
	case blocked:
		refusal.Kind, refusal.Detail = osmclient.ErrBlocked, "an operator must lift the block"
	case err != nil:
		refusal.Kind, refusal.Detail, refusal.Cause = osmclient.ErrUnavailable, "the service block could not be read", err
	case g.isGone(endpoint):
		refusal.Kind = osmclient.ErrGone
	case !until.IsZero():
		refusal.Kind, refusal.Until = osmclient.ErrRateLimited, until
	default:
		return nil
	}
	return refusal
}

// State says where a user stands, with no call to OSM. It fails only if the
// service block cannot be read, and then still returns the user's own state.
func (g *Guard) State(ctx context.Context, userID int64) (State, error) {
	state := g.policy.state(g.users.usage(ctx, userID))
	_, blocked, err := g.service.get(ctx)
	if blocked {
		state.Level, state.ServiceBlocked = LevelBlocked, true
	}
	return state, err
}

// guarded is do for a call that has a result.
func guarded[T any](
	ctx context.Context, g *Guard, endpoint osmclient.Endpoint, userID int64, call func() (T, osmclient.Meta, error),
) (result T, meta osmclient.Meta, err error) {
	meta, err = g.do(ctx, endpoint, userID, func() (meta osmclient.Meta, err error) {
		result, meta, err = call()
		return meta, err
	})
	return result, meta, err
}

// do makes a call unless Check refuses it, and learns from its reply.
func (g *Guard) do(ctx context.Context, endpoint osmclient.Endpoint, userID int64, call func() (osmclient.Meta, error)) (osmclient.Meta, error) {
	if err := g.Check(ctx, userID, endpoint); err != nil {
		if g.observe.Refused != nil {
			g.observe.Refused(endpoint, err)
		}
		return osmclient.Meta{}, err
	}
	start := g.now()
	meta, err := call()
	took := g.now().Sub(start)

	g.noteFailure(ctx, endpoint, userID, err)
	g.noteDeprecation(ctx, endpoint, meta.Deprecated)
	until, _ := osmclient.RetryAt(err)
	g.users.learn(ctx, userID, meta.Budget, until)
	if g.observe.Request != nil {
		g.observe.Request(endpoint, meta.Status, took, err)
	}
	return meta, err
}

func (g *Guard) noteFailure(ctx context.Context, endpoint osmclient.Endpoint, userID int64, err error) {
	var message string
	removed := g.noteGone(endpoint, err)
	switch {
	case errors.Is(err, osmclient.ErrBlocked):
		g.service.set(ctx, Block{Since: g.now(), Reason: err.Error()})
		return
	case removed:
		message = "OSM has removed an endpoint; it will not be called for an hour"
	case errors.Is(err, osmclient.ErrInvalidClient):
		message = "OSM refuses the client id and secret; no login can start or be renewed until they are corrected"
	case errors.Is(err, osmclient.ErrBadReply):
		message = "a reply of OSM was not understood"
	default:
		return
	}
	g.log.ErrorContext(ctx, message, "event", "osm_"+osmclient.KindName(err), "user_id", userID, "error", err)
}

// removal counts an endpoint's consecutive 410s, and says until when it is not called.
type removal struct {
	replies int
	until   time.Time
}

// noteGone reports whether the endpoint is now taken as removed.
func (g *Guard) noteGone(endpoint osmclient.Endpoint, err error) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !errors.Is(err, osmclient.ErrGone) {
		delete(g.gone, endpoint)
		return false
	}
	run := g.gone[endpoint]
	if run.replies++; run.replies >= goneAfter {
		run.until = g.now().Add(goneFor)
	}
	g.gone[endpoint] = run
	return run.replies >= goneAfter
}

func (g *Guard) isGone(endpoint osmclient.Endpoint) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.now().Before(g.gone[endpoint].until)
}

func (g *Guard) noteDeprecation(ctx context.Context, endpoint osmclient.Endpoint, date string) {
	if date == "" {
		return
	}
	g.mu.Lock()
	known := g.deprecated[endpoint] == date
	g.deprecated[endpoint] = date
	g.mu.Unlock()
	if known {
		return
	}
	g.log.WarnContext(ctx, "OSM has deprecated an endpoint", "event", "osm_deprecated", "endpoint", endpoint, "date", date)
	if g.observe.Deprecated != nil {
		g.observe.Deprecated(endpoint, date)
	}
}
