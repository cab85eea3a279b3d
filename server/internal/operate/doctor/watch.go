package doctor

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

const watchEvery = 5 * time.Minute

// Watch looks after a server that nobody monitors: it makes the daily backup, and
// calls the heartbeat's URL while all is well. Every field is required.
type Watch struct {
	Deployment
	DB             *sql.DB
	BackupFailures prometheus.Counter
	Logger         *slog.Logger
}

// Run makes a round now and every few minutes, until ctx ends. Short rounds also
// keep the backup on time on a machine that sleeps, where a timer of a day would not.
func (w Watch) Run(ctx context.Context) error {
	w.Logger = w.Logger.With("component", "watch")
	for {
		backupErr := w.backUp(ctx)
		if w.HeartbeatURL != "" {
			w.beat(ctx, backupErr)
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(watchEvery):
		}
	}
}

func (w Watch) backUp(ctx context.Context) error {
	if w.Backups.Dir == "" {
		return nil
	}
	path, evicted, err := w.Backups.Take(ctx, w.DatabaseURL, time.Now())
	if evicted > 0 {
		w.Logger.WarnContext(ctx, "deleted the oldest backups to make room: the disk of BACKUP_DIR is nearly full", "event", "backups_evicted", "backups", evicted)
	}
	if path != "" {
		w.Logger.InfoContext(ctx, "made the daily backup", "event", "backup_done", "file", path)
	}
	if err != nil && ctx.Err() == nil {
		w.BackupFailures.Inc()
		w.Logger.ErrorContext(ctx, "the daily backup failed: check that BACKUP_DIR is writable and has room", "event", "backup_failed", "error", err)
	}
	return err
}

// beat calls the heartbeat's URL unless one of doctor's checks finds that something
// is broken. Those that only give advice on the settings are left out.
func (w Watch) beat(ctx context.Context, backupErr error) {
	d := &doctor{report: report{out: io.Discard}, cfg: w.Deployment}
	d.failed("backups", backupErr)
	d.failed("database", checkWrites(ctx, w.DB))
	_, err := d.checkSecret(ctx, w.DB)
	d.failed("secret", err)
	d.checkSyncing(ctx, w.DB)
	d.checkReachable(ctx)
	if ctx.Err() != nil {
		return
	}
	if len(d.problems) > 0 {
		w.Logger.WarnContext(ctx, "not calling HEARTBEAT_URL, since something is wrong", "event", "heartbeat_withheld", "problems", strings.Join(d.problems, "; "))
		return
	}
	status, _, err := fetch(ctx, w.HeartbeatURL)
	if err == nil && status >= http.StatusMultipleChoices {
		err = fmt.Errorf("it answered %d", status)
	}
	if err != nil && ctx.Err() == nil {
		w.Logger.WarnContext(ctx, "could not call HEARTBEAT_URL", "event", "heartbeat_failed", "error", err)
	}
}
