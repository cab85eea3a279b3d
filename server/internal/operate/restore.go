package operate

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// quarantineLockTTL is how long a replica that dies in quarantine delays the next.
const quarantineLockTTL = 15 * time.Second

//go:embed migrations
var migrations embed.FS

// Schema is the tables of the mark of a restore.
var Schema = sqldb.Schema{Name: "restore", Files: migrations}

// Restore describes the latest restore. It is zero if there has been none.
type Restore struct {
	// ID differs for each backup and each use of MarkRestored.
	ID string
	// Marked is true until a start-up has finished the quarantine.
	Marked bool
}

// LastRestore returns the state of a migrated database.
func LastRestore(ctx context.Context, db *sql.DB) (s Restore, err error) {
	err = db.QueryRowContext(ctx, "SELECT id, NOT quarantined FROM patrolsync_restore").Scan(&s.ID, &s.Marked)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return s, err
}

// MarkRestored records that the database comes from a backup. It migrates no other
// table, so the release that made the backup can still use it.
func MarkRestored(ctx context.Context, db *sql.DB) error {
	if err := Schema.Migrate(ctx, db); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, `
		INSERT INTO patrolsync_restore (one, id, quarantined) VALUES (1, $1, false)
		ON CONFLICT (one) DO UPDATE SET id = excluded.id, quarantined = false`, rand.Text())
	return err
}

// Recover calls quarantine if the database is marked, and removes the mark
// only once that has succeeded. Replicas that start together wait for the first.
func Recover(ctx context.Context, db *sql.DB, quarantine func(context.Context) error) error {
	if state, err := LastRestore(ctx, db); !state.Marked {
		return err
	}
	// In SQL even when there is a Redis, so that the lock and the mark fail together.
	locker, err := sqlstore.NewLocker(ctx, db)
	if err != nil {
		return err
	}
	ctx, unlock, err := locker.Lock(ctx, "restore", quarantineLockTTL)
	if err != nil {
		return err
	}
	defer unlock()
	// Another replica may have finished, and be accepting awards that are sound.
	state, err := LastRestore(ctx, db)
	if !state.Marked {
		return err
	}
	if err := quarantine(ctx); err != nil {
		return fmt.Errorf("the database was restored from a backup, and cannot be used until its quarantine is finished: %w", err)
	}
	_, err = db.ExecContext(ctx, "UPDATE patrolsync_restore SET quarantined = true WHERE id = $1", state.ID)
	return err
}

// Quarantine makes a restored database safe to use, and does nothing to any
// other. It must be over before the server accepts or syncs an award.
func Quarantine(ctx context.Context, db *sql.DB, service *scoresync.Service, cache *patrolcache.Cache, logins credentials.Store, log *slog.Logger) error {
	return Recover(ctx, db, func(ctx context.Context) error {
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
	for record, err := range storedLogins(ctx, logins) {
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
