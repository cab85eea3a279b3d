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
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

var syncModule = fx.Provide(
	ops.NewRegistry,
	func(registry *prometheus.Registry) operate.Metrics { return operate.Metrics{Registry: registry} },
	newOSMClient, newGuard, newLogins, newCache, newSync,
	announceScores, scores.NewSettingsStore, newKeeper,
)

func newOSMClient(cfg Config, addresses Addresses) (*osmclient.HTTP, error) {
	return osmclient.New(osmclient.Config{
		BaseURL: cfg.OSM.BaseURL, ClientID: cfg.OSM.ClientID, ClientSecret: osmclient.NewSecret(cfg.OSM.ClientSecret),
		RedirectURL: addresses.PublicURL + signin.CallbackPath, Timeout: cfg.OSM.Timeout,
	})
}

func newGuard(cfg Config, client *osmclient.HTTP, budgets ratelimit.Cache, blocks ratelimit.BlockStore, m operate.Metrics, log *slog.Logger) (*ratelimit.Guard, error) {
	return ratelimit.New(ratelimit.Config{
		Client: scores.AllowedOnly(client, cfg.OSM.Groups), Cache: budgets, Blocks: blocks, Logger: log, Observer: m.Guard(),
		Policy: ratelimit.Policy{Caution: cfg.Cache.Caution, Warning: cfg.Cache.Warning, Critical: cfg.Cache.Critical},
	})
}

func newLogins(cfg Config, store credentials.Store, guard *ratelimit.Guard, locker outbox.Locker, log *slog.Logger) (*credentials.Manager, error) {
	keys, err := cfg.Storage.Keys()
	if err != nil {
		return nil, err
	}
	return credentials.New(credentials.Config{Store: store, OSM: guard, Keys: keys, Locker: locker, Logger: log})
}

func newCache(cfg Config, store patrolcache.Store, guard *ratelimit.Guard, logins *credentials.Manager, locker outbox.Locker,
	m operate.Metrics, log *slog.Logger,
) (*patrolcache.Cache, error) {
	return patrolcache.New(patrolcache.Config{
		Store: store, Locker: locker, OSM: guard, Credentials: logins,
		TTL: cfg.Cache.TTL, FallbackTTL: cfg.Cache.FallbackTTL, Zone: cfg.OSM.Zone, Observer: m.Cache(), Logger: log,
	})
}

func newSync(cfg Config, ledger scoresync.Ledger, store *sqlstore.Store, guard *ratelimit.Guard,
	logins *credentials.Manager, cache *patrolcache.Cache, changed func(scores.Scope), m operate.Metrics, log *slog.Logger,
) (*scoresync.Service, error) {
	m.Block(guard)
	m.Read("user_credentials_active", "Stored OSM logins that are not revoked.", logins.CountActive)
	observer := m.Sync(ledger)
	observer.Changed = func(_ context.Context, sectionID int64) { changed(scores.ScopeIn(sectionID)) }
	backoff := scoresync.DefaultBackoff()
	backoff.Cap = time.Duration(cfg.Sync.BackoffCapSeconds) * time.Second
	service, err := scoresync.New(scoresync.Config{
		Ledger: m.Ledger(ledger), Outbox: store, OSM: guard, Credentials: logins, Cache: cache,
		Debounce: cmp.Or(cfg.Sync.Debounce, scoresync.NoWait), InteractiveWait: cmp.Or(cfg.Sync.InteractiveWait, scoresync.NoWait),
		Timeout: cfg.OSM.Timeout, Settle: cfg.Sync.Settle, Coalesce: scoresync.Coalesce(cfg.Sync.Coalesce),
		Worker: outbox.Config{
			ID: cfg.Ops.InstanceID, Concurrency: cfg.Sync.Concurrency, MaxAttempts: cfg.Sync.MaxAttempts, Backoff: backoff.Delay,
			Lease:        time.Duration(cfg.Sync.LeaseSeconds) * time.Second,
			PollInterval: time.Duration(cfg.Sync.IntervalMS) * time.Millisecond,
			Observer:     ops.OutboxMetrics(m.Registry, store, scoresync.Topic),
		},
		Observer: observer, Logger: log,
	})
	if err != nil {
		return nil, err
	}
	// Awards that wait for a revoked login go on as soon as its leader signs in.
	logins.OnNewToken(service.Resume)
	return service, nil
}

// announceScores returns what tells every screen that a section's scores, history or settings have changed.
func announceScores(events *push.Bus) func(scores.Scope) {
	return func(scope scores.Scope) { events.Publish(push.Event{Kind: push.ScoresChanged, Scope: scope}) }
}

func newKeeper(service *scoresync.Service, log *slog.Logger) scores.Keeper {
	return scores.Keeper{OSM: service, Logger: log}
}
