package app

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

func newUpkeep(cfg Config, locker outbox.Locker, ledger scoresync.Ledger, logins *credentials.Manager, keeper scores.Keeper,
	sessions *signin.Sessions, boards *board.Store, pairings *pairing.Pairings, passes scores.Passes, links *scores.Grants[scores.Link],
	settings *scores.SettingsStore, values *sqlkv.Store, m operate.Metrics, log *slog.Logger,
) operate.Upkeep {
	return operate.Upkeep{
		Cleans: cfg.Sync.Concurrency > 0, Locker: locker, Ledger: ledger, Logins: logins, Metrics: m.Cleanup(), Logger: log,
		Rules: []func(context.Context) error{
			func(ctx context.Context) error { return keeper.OSM.Cleanup(ctx, cfg.Sync.HistoryRetention) },
			sessions.DeleteExpired, pairings.DeleteExpired, passes.DeleteEnded, links.CheckMakers, links.DeleteEnded, settings.DeleteEndedDisplays,
			// Also with Redis, since the server may have run without it before.
			values.DeleteExpired,
		},
		// Sessions come first. Passes, links and boards are made in a session, and awards in a session
		// or with a pass, so a user who is found to have none cannot gain one before the later checks.
		LoginUses: []func(context.Context, int64) (bool, error){sessions.HasSession, passes.MadeBy, links.MadeBy, boards.HasBoard},
	}
}

func newWatch(cfg Config, db *sql.DB, m operate.Metrics, log *slog.Logger) operate.Watch {
	return operate.Watch{Deployment: cfg.Deployment(), DB: db, BackupFailures: m.BackupFailures(), Logger: log}
}
