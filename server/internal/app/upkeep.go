package app

import (
	"database/sql"
	"log/slog"

	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/server/internal/board"
	"github.com/patrolsync/patrolsync/server/internal/board/pairing"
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

func newWatch(cfg Config, db *sql.DB, m metrics.Metrics, log *slog.Logger) doctor.Watch {
	return doctor.Watch{Deployment: cfg.Deployment(), DB: db, BackupFailures: m.BackupFailures(), Logger: log}
}
