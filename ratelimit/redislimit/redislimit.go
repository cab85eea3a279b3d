// Package redislimit keeps rate limits in Redis. It has no store for the service
// block, which must outlive an emptied Redis: use sqllimit for that.
package redislimit

import (
	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/kv/rediskv"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/kvlimit"
)

// Cache is a ratelimit.Cache.
type Cache struct{ cache }

type cache = kvlimit.Cache

var _ ratelimit.Cache = (*Cache)(nil)

// New returns a cache whose keys start with prefix. An empty prefix is "patrolsync".
func New(client rueidis.Client, prefix string) *Cache {
	return &Cache{kvlimit.New(rediskv.New(client, prefix))}
}
