package app

import (
	"cmp"
	"context"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/leader"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
)

var syncModule = fx.Provide(
	ops.NewRegistry,
	func(registry *prometheus.Registry) operate.Metrics { return operate.Metrics{Registry: registry} },
	newOSMClient, newGuard, newSync,
	announceScores, scores.NewSettingsStore, scores.NewGames, newKeeper,
)

func newOSMClient(cfg Config, addresses Addresses) (*osmclient.HTTP, error) {
	return osmclient.New(osmclient.Config{
		BaseURL: cfg.OSM.BaseURL, ClientID: cfg.OSM.ClientID, ClientSecret: osmclient.NewSecret(cfg.OSM.ClientSecret),
		RedirectURL: addresses.PublicURL + leader.CallbackPath, Timeout: cfg.OSM.Timeout,
	})
}

func newGuard(cfg Config, client *osmclient.HTTP, budgets ratelimit.Cache, blocks ratelimit.BlockStore, m operate.Metrics, log *slog.Logger) (*ratelimit.Guard, error) {
	return ratelimit.New(ratelimit.Config{
		Client: client, Cache: budgets, Blocks: blocks, Logger: log, Observer: m.Guard(),
		Policy: ratelimit.Policy{Caution: cfg.Cache.Caution, Warning: cfg.Cache.Warning, Critical: cfg.Cache.Critical},
	})
}

type syncNeeds struct {
	fx.In
	Config  Config
	Guard   *ratelimit.Guard
	Outbox  *sqlstore.Store
	Ledger  scoresync.Ledger
	Logins  credentials.Store
	Locker  outbox.Locker
	Scores  patrolcache.Store
	Changed func(scores.Scope)
	Metrics operate.Metrics
	Logger  *slog.Logger
}

// newSync builds all three, since a new login resumes awards and syncing uses logins.
func newSync(in syncNeeds) (logins *credentials.Manager, cache *patrolcache.Cache, service *scoresync.Service, err error) {
	cfg := in.Config
	keys, err := cfg.Storage.Keys()
	if err != nil {
		return nil, nil, nil, err
	}
	logins, err = credentials.New(credentials.Config{
		Store: in.Logins, OSM: in.Guard, Keys: keys, Locker: in.Locker, Logger: in.Logger,
		OnNewToken: func(ctx context.Context, userID int64) error { return service.Resume(ctx, userID) },
	})
	if err != nil {
		return nil, nil, nil, err
	}
	cache, err = patrolcache.New(patrolcache.Config{
		Store: in.Scores, Locker: in.Locker, OSM: in.Guard, Credentials: logins,
		TTL: cfg.Cache.TTL, FallbackTTL: cfg.Cache.FallbackTTL, Zone: cfg.OSM.Zone, Observer: in.Metrics.Cache(), Logger: in.Logger,
	})
	if err != nil {
		return nil, nil, nil, err
	}
	in.Metrics.Block(in.Guard)
	in.Metrics.Read("user_credentials_active", "Stored OSM logins that are not revoked.", logins.CountActive)

	observer := in.Metrics.Sync(in.Ledger)
	observer.Changed = func(_ context.Context, sectionID int64) { in.Changed(scores.Scope{SectionID: sectionID}) }
	backoff := scoresync.DefaultBackoff()
	backoff.Cap = time.Duration(cfg.Sync.BackoffCapSeconds) * time.Second
	service, err = scoresync.New(scoresync.Config{
		Ledger: in.Metrics.Ledger(in.Ledger), Outbox: in.Outbox, OSM: in.Guard, Credentials: logins, Cache: cache,
		Debounce: cmp.Or(cfg.Sync.Debounce, scoresync.NoWait), InteractiveWait: cmp.Or(cfg.Sync.InteractiveWait, scoresync.NoWait),
		Timeout: cfg.OSM.Timeout, Settle: cfg.Sync.Settle, Coalesce: scoresync.Coalesce(cfg.Sync.Coalesce),
		Worker: outbox.Config{
			ID: cfg.Ops.InstanceID, Concurrency: cfg.Sync.Concurrency, MaxAttempts: cfg.Sync.MaxAttempts, Backoff: backoff.Delay,
			Lease:        time.Duration(cfg.Sync.LeaseSeconds) * time.Second,
			PollInterval: time.Duration(cfg.Sync.IntervalMS) * time.Millisecond,
			Observer:     ops.OutboxMetrics(in.Metrics.Registry, in.Outbox, scoresync.Topic),
		},
		Observer: observer, Logger: in.Logger,
	})
	return logins, cache, service, err
}

// announceScores returns what tells every screen that a section's scores, history or settings have changed.
func announceScores(events *push.Bus) func(scores.Scope) {
	return func(scope scores.Scope) { events.Publish(push.Event{Kind: push.ScoresChanged, Scope: scope}) }
}

func newKeeper(service *scoresync.Service, games *scores.Games, log *slog.Logger) scores.Keeper {
	return scores.Keeper{OSM: service, Games: games, Logger: log}
}
