package app

import (
	"context"
	"database/sql"
	"log/slog"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/manage"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
	"github.com/patrolsync/patrolsync/server/internal/operate"
	"github.com/patrolsync/patrolsync/server/internal/operate/doctor"
	"github.com/patrolsync/patrolsync/server/internal/operate/metrics"
	"github.com/patrolsync/patrolsync/server/internal/scores"
	"github.com/patrolsync/patrolsync/server/internal/signin"
)

// addCleanup tells the SDK what the server keeps of its own.
func addCleanup(s *sdk.SDK, sessions *signin.Sessions, boards *board.Store, pairings *pairing.Pairings,
	passes scores.Passes, links *scores.Grants[scores.Link], settings *scores.SettingsStore,
) {
	s.OnCleanup(sessions.DeleteExpired, pairings.DeleteExpired, passes.DeleteEnded, links.CheckMakers, links.DeleteEnded, settings.DeleteEndedDisplays)
	// Sessions come first. Passes, links and boards are made in a session, and awards in a session
	// or with a pass, so a user who is found to have none cannot gain one before the later checks.
	s.KeepLoginsFor(sessions.HasSession, passes.MadeBy, links.MadeBy, boards.HasBoard)
}

// hideCodes comes before the first backup. It does not stop a start, since a server with a full disk must still show scores.
func hideCodes(ctx context.Context, db *bun.DB, boards manage.Routes, log *slog.Logger) {
	found, err := boards.Store.HideCodes(ctx, boards.Keys[0])
	if found && err == nil {
		err = operate.Scrub(ctx, db)
	}
	if err != nil && ctx.Err() == nil {
		log.WarnContext(ctx, "the database may still hold the codes of older invitations", "component", "boards", "event", "codes_not_hidden", "error", err)
	}
}

func newWatch(cfg Config, db *sql.DB, m metrics.Metrics, log *slog.Logger) doctor.Watch {
	return doctor.Watch{Deployment: cfg.Deployment(), DB: db, BackupFailures: m.BackupFailures(), Logger: log}
}
