// Package restore makes backups that are safe to go back to.
//
// A backup holds awards as unsynced that may have reached OSM since. So a
// restored database carries a mark, and no server uses it until those awards
// are in quarantine.
package restore

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

// lockTTL is how long a replica that dies in quarantine delays the next.
const lockTTL = 15 * time.Second

//go:embed migrations
var migrations embed.FS

// Migrate creates or updates the table.
func Migrate(ctx context.Context, db *sql.DB) error {
	return sqldb.Schema{Name: "restore", Files: migrations}.Migrate(ctx, db)
}

// State describes the latest restore. It is zero if there has been none.
type State struct {
	// ID differs for each backup and each use of Mark.
	ID string
	// Marked is true until a start-up has finished the quarantine.
	Marked bool
}

// Read returns the state of a migrated database.
func Read(ctx context.Context, db *sql.DB) (s State, err error) {
	err = db.QueryRowContext(ctx, "SELECT id, NOT quarantined FROM patrolsync_restore").Scan(&s.ID, &s.Marked)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return s, err
}

// Mark records that the database comes from a backup. It migrates no other
// table, so the release that made the backup can still use it.
func Mark(ctx context.Context, db *sql.DB) error {
	if err := Migrate(ctx, db); err != nil {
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
	if state, err := Read(ctx, db); !state.Marked {
		return err
	}
	// In SQL even when there is a Redis, so that the lock and the mark fail together.
	locker, err := sqlstore.NewLocker(ctx, db)
	if err != nil {
		return err
	}
	ctx, unlock, err := locker.Lock(ctx, "restore", lockTTL)
	if err != nil {
		return err
	}
	defer unlock()
	// Another replica may have finished, and be accepting awards that are sound.
	state, err := Read(ctx, db)
	if !state.Marked {
		return err
	}
	if err := quarantine(ctx); err != nil {
		return fmt.Errorf("the database was restored from a backup, and cannot be used until its quarantine is finished: %w", err)
	}
	_, err = db.ExecContext(ctx, "UPDATE patrolsync_restore SET quarantined = true WHERE id = $1", state.ID)
	return err
}
