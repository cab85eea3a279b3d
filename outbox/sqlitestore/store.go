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

// chunk is the most rows that one statement promotes, parks, revives or deletes,
// which bounds how long producers wait for the write lock.
const chunk = 1000

// Store is an [outbox.Store], an [outbox.Enqueuer] and an [outbox.Admin].
// It is safe for concurrent use, and needs no closing
// beyond that of its pool.
type Store struct {
	db         *sql.DB
	prepared   [statementCount]*sql.Stmt
	watchers   driver.Watchers
	middleware driver.Middleware
	patience   time.Duration

	// writer is held during a write transaction, which takes more writes from waiting.
	writer  chan struct{}
	waiting chan write
}

var (
	_ outbox.Store    = (*Store)(nil)
	_ outbox.Enqueuer = (*Store)(nil)
	_ outbox.Admin    = (*Store)(nil)
)

// New returns a store on a database that has been through [Migrate].
func New(ctx context.Context, db *sql.DB) (*Store, error) {
	if db == nil {
		return nil, errNilDB
	}
	err := schema.Require(ctx, db, migrate.SQLite)
	if err != nil {
		return nil, fmt.Errorf("open the outbox: %w", err)
	}
	s := &Store{db: db, patience: defaultPatience, writer: make(chan struct{}, 1), waiting: make(chan write)}
	// Everything is prepared now, since later a transaction may hold the only connection.
	for i, query := range statements() {
		if s.prepared[i], err = db.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // It closes with the pool.
			return nil, fmt.Errorf("open the outbox: %w", err)
		}
	}
	return s, nil
}

// Watch implements [outbox.Store].
func (s *Store) Watch(ctx context.Context, topic string, wake func()) error {
	return s.watchers.Watch(ctx, topic, wake)
}
