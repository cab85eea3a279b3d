package sdk

import (
	"context"
	"crypto/rand"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

const (
	// quarantineLockTTL is how long a replica that dies in quarantine delays the next.
	quarantineLockTTL = 15 * time.Second
	// checkEvery is how often a running server looks for a restore, and moves the trail on.
	checkEvery = 30 * time.Second
)

//go:embed migrations
var migrations embed.FS

var restoreSchema = sqldb.Schema{Name: "restore", Files: migrations}

// MarkRestored records that db comes from a backup, which holds awards as unsynced
// that may have reached OSM since. The next [Open] makes those conflicts. Call it on
// a backup, or after a restore that leaves no trace, such as that of a disk image.
//
// It migrates no other table, so the release that made the backup can still use it.
func MarkRestored(ctx context.Context, db *sql.DB) error {
	if err := restoreSchema.Migrate(ctx, db); err != nil {
		return err
	}
	_, err := db.ExecContext(ctx, `
		INSERT INTO patrolsync_restore (one, id, quarantined) VALUES (1, $1, false)
		ON CONFLICT (one) DO UPDATE SET id = excluded.id, quarantined = false`, rand.Text())
	return err
}

// IsMarked reports whether a migrated database has the mark of [MarkRestored], and
// has not been opened since.
func IsMarked(ctx context.Context, db *sql.DB) (bool, error) {
	m, err := readMark(ctx, db)
	return m.pending, err
}

// mark describes the latest restore. It is zero if there has been none.
type mark struct {
	// id differs for each use of MarkRestored.
	id string
	// pending is true until a server has finished the quarantine.
	pending bool
}

func readMark(ctx context.Context, db *sql.DB) (m mark, err error) {
	err = db.QueryRowContext(ctx, "SELECT id, NOT quarantined FROM patrolsync_restore").Scan(&m.id, &m.pending)
	if errors.Is(err, sql.ErrNoRows) {
		err = nil
	}
	return m, err
}

// restores notices that the database has been restored, and has it quarantined once.
type restores struct {
	db         *sql.DB
	values     kv.Store
	trail      *trail
	quarantine func(context.Context) error
	log        *slog.Logger
	// latest is the id of the latest restore that this process has heard of.
	latest atomic.Pointer[string]
}

func newRestores(ctx context.Context, db *sql.DB, values kv.Store, cfg Config, quarantine func(context.Context) error) (*restores, error) {
	trail, err := newTrail(ctx, db, values, cfg.Now)
	return &restores{db: db, values: values, trail: trail, quarantine: quarantine, log: cfg.Logger.With("component", "restore")}, err
}

// look reads the trail before the mark, because another replica sets the mark before it mends the trail.
func (r *restores) look(ctx context.Context) (sighting, mark, error) {
	seen, err := r.trail.look(ctx)
	if err != nil {
		return seen, mark{}, fmt.Errorf("look for signs of a restore: %w", err)
	}
	m, err := readMark(ctx, r.db)
	if err == nil {
		r.latest.Store(&m.id)
	}
	return seen, m, err
}

// check quarantines a restored database, and only moves the trail on in any other.
func (r *restores) check(ctx context.Context) error {
	seen, m, err := r.look(ctx)
	switch {
	case err != nil:
		return err
	case m.pending || seen.sign != "":
		if err := r.recover(ctx); err != nil {
			return fmt.Errorf("the database was restored from a backup, and cannot be used until its quarantine is finished: %w", err)
		}
	default:
		// A server with a full disk must still start, to show scores.
		if err := r.trail.advance(ctx, seen); err != nil && ctx.Err() == nil {
			r.log.WarnContext(ctx, "could not record how far the database has come", "event", "trail_failed", "error", err)
		}
	}
	return nil
}

// recover removes the mark only once the quarantine has succeeded. Replicas that
// notice together wait for the first.
func (r *restores) recover(ctx context.Context) error {
	// In SQL even when there is another locker, so that the lock and the mark fail together.
	ctx, unlock, err := kv.NewLocker(r.values).Lock(ctx, "restore", quarantineLockTTL)
	if err != nil {
		return err
	}
	defer unlock()
	// Another replica may have finished, and be accepting awards that are sound.
	seen, m, err := r.look(ctx)
	if err == nil && seen.sign != "" {
		r.log.WarnContext(ctx, "the database has been restored or moved: "+seen.sign, "event", "restore_noticed")
		if err = MarkRestored(ctx, r.db); err == nil {
			seen, m, err = r.look(ctx)
		}
	}
	if err != nil || !m.pending {
		return err
	}
	if err := r.trail.advance(ctx, seen); err != nil {
		return err
	}
	if err := r.quarantine(ctx); err != nil {
		return err
	}
	_, err = r.db.ExecContext(ctx, "UPDATE patrolsync_restore SET quarantined = true WHERE id = $1", m.id)
	return err
}

// watch checks regularly until ctx ends.
func (r *restores) watch(ctx context.Context) {
	for {
		select {
		case <-time.After(checkEvery):
			if err := r.check(ctx); err != nil && ctx.Err() == nil {
				r.log.WarnContext(ctx, "could not check for a restore", "event", "restore_check_failed", "error", err)
			}
		case <-ctx.Done():
			r.trail.outdateCopies(context.WithoutCancel(ctx))
			return
		}
	}
}

// OutdateCopies makes sure that a copy of a SQLite database which was taken before now is noticed
// if it is put back, even if the program is killed next. The SDK does this before each write to OSM,
// and every 30 s. Call it after a change that a restore must not undo unseen, such as ending access.
func (s *SDK) OutdateCopies(ctx context.Context) {
	s.restores.trail.outdateCopies(context.WithoutCancel(ctx))
}

// OutdateCopies is [SDK.OutdateCopies] for a tool that changes a migrated database without opening the SDK.
func OutdateCopies(ctx context.Context, db *sql.DB) {
	ctx = context.WithoutCancel(ctx)
	values, err := sqlkv.New(ctx, db)
	if err != nil {
		return
	}
	// With no clock the step is the smallest, so a tool that is run on an old copy does not put it ahead of the one in use.
	if t, err := newTrail(ctx, db, values, func() time.Time { return time.Time{} }); err == nil {
		t.outdateCopies(ctx)
	}
}

// stepping is a client that takes a step before each write. A copy of the database
// then either holds the write as open, or is noticed when it is put back.
type stepping struct {
	allowedOnly
	restores *restores
}

func (c stepping) SetPoints(ctx context.Context, auth osmclient.Auth, sectionID, patrolID, total int64) (osmclient.Meta, error) {
	c.restores.trail.outdateCopies(ctx)
	return c.allowedOnly.SetPoints(ctx, auth, sectionID, patrolID, total)
}

func (s *SDK) quarantine(ctx context.Context) error {
	n, err := s.Scores.Quarantine(ctx)
	if err != nil {
		return err
	}
	s.restores.log.WarnContext(ctx, "the database was restored from a backup, so its unsynced awards are now conflicts for leaders to settle",
		"event", "quarantined", "awards", n)
	if s.cfg.OnRestore == nil {
		return nil
	}
	return s.cfg.OnRestore(ctx)
}
