package sdk

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/patrolcache"
)

const databaseIDKey = "database-id"

// ownCache gives each database, and each restore of it, a patrol cache of its own.
// A snapshot makes sense only beside the ledger that it was read with, and a Redis
// may be shared with another deployment or outlive a restore.
type ownCache struct {
	store patrolcache.Store
	// prefix names the database. It is empty if the cache is in that database.
	prefix   string
	restores *restores
}

// newOwnCache wraps store, or values if store is nil.
func newOwnCache(ctx context.Context, store patrolcache.Store, values kv.Store, restores *restores) (ownCache, error) {
	if store == nil {
		return ownCache{store: values, restores: restores}, nil
	}
	id, err := kvjson.Get[string](ctx, values, databaseIDKey)
	if err == nil && id == "" {
		id, err = kvjson.Update(ctx, values, databaseIDKey, func(id string) (string, time.Duration) { return cmp.Or(id, rand.Text()), 0 })
	}
	return ownCache{store: store, prefix: id + ":", restores: restores}, err
}

func (c ownCache) key(key string) string {
	if id := *c.restores.latest.Load(); id != "" {
		return c.prefix + id + ":" + key
	}
	return c.prefix + key
}

func (c ownCache) Get(ctx context.Context, key string) ([]byte, error) {
	return c.store.Get(ctx, c.key(key))
}

func (c ownCache) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	return c.store.CompareAndSwap(ctx, c.key(key), old, next, ttl)
}
