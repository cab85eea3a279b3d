package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/migrate"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// Store is an [outbox.Store], an [outbox.Enqueuer] and an [outbox.Admin].
// It is safe for concurrent use, and needs no closing
// beyond that of its pool.
type Store struct {
	*driver.Store
	db         *sql.DB
	prepared   map[statement]*sql.Stmt
	watchers   driver.Watchers
	middleware driver.Middleware
	// now is this machine's clock, which SQLite's defaults read too.
	now func() time.Time
	// writer is held during each of the store's own writes, so that they queue here and do not poll for the file's lock.
	writer chan struct{}
	notes  notes
}

var _ outbox.Enqueuer = (*Store)(nil)

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	if db == nil {
		return nil, errNilDB
	}
	err := schema.Require(ctx, db, migrate.SQLite)
	if err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}
	s := &Store{db: db, prepared: map[statement]*sql.Stmt{}, now: time.Now, writer: make(chan struct{}, 1)}
	var path string
	if err := db.QueryRowContext(ctx, "SELECT file FROM pragma_database_list WHERE name = 'main'").Scan(&path); err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}
	s.notes = notesOf(path, s.now())
	s.Store = driver.New(log{s})
	// They are prepared now, since later a transaction may hold the only connection.
	for _, query := range frequent {
		if s.prepared[query], err = db.PrepareContext(ctx, string(query)); err != nil { //nolint:sqlclosecheck // It closes with the pool.
			return nil, fmt.Errorf("open the outbox: %w", err)
		}
	}
	return s, nil
}
