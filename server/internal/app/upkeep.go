package app

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"

	"go.uber.org/fx"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/server/internal/app/config"
	"github.com/patrolsync/patrolsync/server/internal/board/boards"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/leader/sessions"
	"github.com/patrolsync/patrolsync/server/internal/operate/cleanup"
	"github.com/patrolsync/patrolsync/server/internal/operate/metrics"
	"github.com/patrolsync/patrolsync/server/internal/operate/restore"
	"github.com/patrolsync/patrolsync/server/internal/operate/stored"
	"github.com/patrolsync/patrolsync/server/internal/scores/games"
)

// The quarantine is part of the wiring, so it is over before any part starts.
var upkeepModule = fx.Invoke(quarantine, runUpkeep)

func quarantine(ctx context.Context, db *sql.DB, service *scoresync.Service, cache *patrolcache.Cache, logins credentials.Store, log *slog.Logger) error {
	return restore.Recover(ctx, db, func(ctx context.Context) error {
		if err := dropSnapshots(ctx, cache, logins); err != nil {
			return fmt.Errorf("drop the cached scores, which needs Redis if REDIS_URL is set: %w", err)
		}
		n, err := service.Quarantine(ctx)
		if err == nil {
			log.Warn("the database was restored from a backup, so its unsynced awards are now conflicts for leaders to settle",
				"component", "server", "event", "quarantined", "awards", n)
		}
		return err
	})
}

func dropSnapshots(ctx context.Context, cache *patrolcache.Cache, logins credentials.Store) error {
	for record, err := range stored.Logins(ctx, logins) {
		if err != nil {
			return err
		}
		for _, section := range record.Sections {
			if err := cache.Drop(ctx, section.ID); err != nil {
				return err
			}
		}
	}
	return nil
}

type upkeepNeeds struct {
	fx.In
	Config   config.Config
	Locker   outbox.Locker
	Sync     *scoresync.Service
	Ledger   scoresync.Ledger
	Logins   *credentials.Manager
	Sessions *sessions.Store
	Boards   *boards.Store
	Codes    *pairing.Service
	Games    *games.Service
	Metrics  metrics.Metrics
	Logger   *slog.Logger
}

func runUpkeep(p *parts, in upkeepNeeds) {
	log := in.Logger.With("component", "cleanup")
	loginsDeleted, failed := in.Metrics.Cleanup()
	repeat := func(job func(context.Context) error) {
		p.run(func(ctx context.Context) error {
			cleanup.Repeat(ctx, job, func(err error) {
				failed()
				log.Warn("the cleanup did not finish", "event", "cleanup_failed", "error", err)
			})
			return nil
		})
	}
	// On every replica and under no lock, so that any restart completes a rotation.
	repeat(func(ctx context.Context) error { return reencrypt(ctx, in.Logins, log) })
	if in.Config.Sync.Concurrency > 0 {
		repeat(cleanup.Cleaner{
			History: in.Config.Sync.HistoryRetention, Locker: in.Locker, Sync: in.Sync, Ledger: in.Ledger, Logins: in.Logins,
			Sessions: in.Sessions, Boards: in.Boards, Codes: in.Codes, Games: in.Games, LoginsDeleted: loginsDeleted, Logger: log,
		}.Clean)
	}
}

func reencrypt(ctx context.Context, logins *credentials.Manager, log *slog.Logger) error {
	n, err := logins.Reencrypt(ctx)
	if n > 0 {
		log.Info("put logins under the first encryption key", "event", "reencrypted", "logins", n)
	}
	if errors.Is(err, credentials.ErrUndecryptable) {
		// Trying again would not help.
		log.Warn("list the missing key in ENCRYPTION_KEY, or have these leaders sign in again", "event", "key_missing", "error", err)
		return nil
	}
	return err
}
