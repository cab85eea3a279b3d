// Package sqlcache keeps a patrolcache on Postgres or SQLite.
package sqlcache

import (
	"context"
	"database/sql"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// Migrate creates or upgrades the table. Replicas may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error { return sqlkv.Migrate(ctx, db) }

// New returns a store in db.
func New(ctx context.Context, db *sql.DB) (patrolcache.Store, error) {
	store, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return store, nil
}
