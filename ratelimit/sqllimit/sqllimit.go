// Package sqllimit keeps rate limits and the service block in Postgres or SQLite.
package sqllimit

import (
	"context"
	"database/sql"

	"github.com/patrolsync/patrolsync/internal/kv/sqlkv"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
)

// Cache is a ratelimit.Cache.
type Cache struct{ cache }

// Blocks is a ratelimit.BlockStore.
type Blocks struct{ blocks }

type (
	cache  = kvlimit.Cache
	blocks = kvlimit.Blocks
)

var (
	_ ratelimit.Cache      = (*Cache)(nil)
	_ ratelimit.BlockStore = (*Blocks)(nil)
)

// Migrate creates or updates the table. Several processes may call it at once.
func Migrate(ctx context.Context, db *sql.DB) error { return sqlkv.Migrate(ctx, db) }

// New returns a cache on a migrated database.
func New(ctx context.Context, db *sql.DB) (*Cache, error) {
	store, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Cache{kvlimit.New(store)}, nil
}

// NewBlocks returns a store of the service block on a migrated database.
func NewBlocks(ctx context.Context, db *sql.DB) (*Blocks, error) {
	store, err := sqlkv.New(ctx, db)
	if err != nil {
		return nil, err
	}
	return &Blocks{kvlimit.NewBlocks(store)}, nil
}
