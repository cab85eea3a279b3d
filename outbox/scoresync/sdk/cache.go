package sdk

import (
	"cmp"
	"context"
	"crypto/rand"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/patrolcache"
)

const cachePrefixKey = "cache-prefix"

// ownCache gives each database, and each restore of it, a patrol cache of its own.
// A snapshot makes sense only beside the ledger that it was read with, and a Redis
// may be shared with another deployment or outlive a restore.
type ownCache struct {
	store patrolcache.Store
	// prefix names the database. It is empty if the cache is in that database.
	prefix   string
	restores *restores
}

// newOwnCache wraps the cache's store, or values if it has none.
func newOwnCache(ctx context.Context, cfg Config, values kv.Store, restores *restores) (ownCache, error) {
	prefix, err := cachePrefix(ctx, values, cfg.Logins.Store)
	if cfg.Cache.Store == nil {
		return ownCache{store: values, restores: restores}, err
	}
	return ownCache{store: cfg.Cache.Store, prefix: prefix, restores: restores}, err
}

// cachePrefix is chosen at the first Open. A database that is in use by then keeps its
// snapshots, which are all that it can show while OSM is down, under no prefix.
func cachePrefix(ctx context.Context, values kv.Store, logins credentials.Store) (string, error) {
	stored, err := kvjson.Get[*string](ctx, values, cachePrefixKey)
	if err == nil && stored == nil {
		prefix := rand.Text() + ":"
		if first, err := logins.List(ctx, 0, 1); err != nil {
			return "", err
		} else if len(first) > 0 {
			prefix = ""
		}
		stored, err = kvjson.Update(ctx, values, cachePrefixKey, func(old *string) (*string, time.Duration) { return cmp.Or(old, &prefix), 0 })
	}
	if err != nil {
		return "", err
	}
	return *stored, nil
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
