package app

import (
	"cmp"
	"context"
	"database/sql"
	"errors"
	"log/slog"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/uptrace/bun"
	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sqlledger"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/operate/backup"
	"github.com/patrolsync/patrolsync/server/internal/operate/metrics"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
	"github.com/patrolsync/patrolsync/server/internal/push"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

var syncModule = fx.Provide(
	ops.NewRegistry,
	func(registry *prometheus.Registry) metrics.Metrics { return metrics.Metrics{Registry: registry} },
	newOSMClient, configureSyncing, holdAccess, openSDK,
	func(s *sdk.SDK) (*scoresync.Service, *ratelimit.Guard, *credentials.Manager) {
		return s.Scores, s.Guard, s.Logins
	},
	announceScores, scores.NewSettingsStore, newKeeper,
)

func newOSMClient(cfg Config, addresses Addresses) (*osmclient.HTTP, error) {
	return osmclient.New(osmclient.Config{
		BaseURL: cfg.OSM.BaseURL, ClientID: cfg.OSM.ClientID, ClientSecret: osmclient.NewSecret(cfg.OSM.ClientSecret),
		RedirectURL: addresses.PublicURL + signin.CallbackPath, Timeout: cfg.OSM.Timeout,
	})
}

// afterRestore is what a restored database needs besides the quarantine of its awards.
type afterRestore func(context.Context) error

// holdAccess makes passes, links and boards wait for a leader, and leaders sign in again,
// since a backup may hold access that has been ended since.
func holdAccess(db *bun.DB, sessions *signin.Sessions, boards *board.Store, events *push.Bus) afterRestore {
	return func(ctx context.Context) error {
		// Servers that are running check their sockets and tokens again.
		defer events.Publish(push.Event{Kind: push.Missed})
		return errors.Join(sessions.MarkRestored(ctx), backup.AwaitSignIns(ctx, db.DB), scores.HoldGrants(ctx, db), boards.AwaitConfirmation(ctx))
	}
}

// openSDK returns once a restored database is safe to use.
func openSDK(ctx context.Context, cfg Config, db *sql.DB, client *osmclient.HTTP, redis inRedis, logins credentials.Store, syncing scoresync.Config,
	onRestore afterRestore, m metrics.Metrics, log *slog.Logger,
) (*sdk.SDK, error) {
	keys, err := cfg.Storage.Keys()
	if err != nil {
		return nil, err
	}
	noting, err := cfg.Deployment().NoteSecret(ctx, db, client, log)
	if err != nil {
		return nil, err
	}
	s, err := sdk.Open(ctx, db, sdk.Config{
		OSM: noting, Keys: keys, Groups: cfg.OSM.Groups, AnyGroup: cfg.OSM.AnyGroup, Logins: credentials.Config{Store: logins},
		SkipMigration: true, AcceptOnly: cfg.Sync.Concurrency == 0, KeepHistory: cfg.Sync.HistoryRetention, OnRestore: onRestore,
		Guard: ratelimit.Config{
			Cache: redis.budgets, Observer: m.Guard(),
			Policy: ratelimit.Policy{Caution: cfg.Cache.Caution, Warning: cfg.Cache.Warning, Critical: cfg.Cache.Critical},
		},
		Cache:  patrolcache.Config{Store: redis.scores, TTL: cfg.Cache.TTL, FallbackTTL: cfg.Cache.FallbackTTL, Zone: cfg.OSM.Zone, Observer: m.Cache()},
		Scores: syncing, Locker: redis.locker, Observer: m.Cleanup(), Logger: log,
	})
	if err != nil {
		return nil, err
	}
	m.Block(s.Guard)
	m.Read("user_credentials_active", "Stored OSM logins that are not revoked.", s.Logins.CountActive)
	return s, nil
}

// configureSyncing brings its own ledger and outbox, since the metrics and the operator API read them too.
func configureSyncing(cfg Config, ledger *sqlledger.Ledger, store *sqlstore.Store, changed func(scores.Scope), m metrics.Metrics) scoresync.Config {
	observer := m.Sync(ledger)
	observer.Changed = func(_ context.Context, sectionID int64) { changed(scores.ScopeIn(sectionID)) }
	backoff := scoresync.DefaultBackoff()
	backoff.Cap = time.Duration(cfg.Sync.BackoffCapSeconds) * time.Second
	return scoresync.Config{
		Ledger: m.Ledger(ledger), Outbox: store, Observer: observer,
		Debounce: cmp.Or(cfg.Sync.Debounce, scoresync.NoWait), InteractiveWait: cmp.Or(cfg.Sync.InteractiveWait, scoresync.NoWait),
		BurstPause: cmp.Or(cfg.Sync.BurstPause, scoresync.NoWait), Timeout: cfg.OSM.Timeout, Settle: cfg.Sync.Settle, Coalesce: scoresync.Coalesce(cfg.Sync.Coalesce),
		Worker: outbox.Config{
			ID: cfg.Ops.InstanceID, Concurrency: cfg.Sync.Concurrency, MaxAttempts: cfg.Sync.MaxAttempts, Backoff: backoff.Delay,
			Lease:        time.Duration(cfg.Sync.LeaseSeconds) * time.Second,
			PollInterval: time.Duration(cfg.Sync.IntervalMS) * time.Millisecond,
			Observer:     ops.OutboxMetrics(m.Registry, store, scoresync.Topic, ""),
		},
	}
}

// announceScores returns what tells every screen that a section's scores, history or settings have changed.
func announceScores(events *push.Bus) func(scores.Scope) {
	return func(scope scores.Scope) { events.Publish(push.Event{Kind: push.ScoresChanged, Scope: scope}) }
}

func newKeeper(service *scoresync.Service, log *slog.Logger) scores.Keeper {
	return scores.Keeper{OSM: service, Logger: log}
}
