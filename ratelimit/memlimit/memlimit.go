// Package memlimit keeps rate limits and the service block in memory, for tests
// and for programs that may forget both when they stop.
package memlimit

import (
	"time"

	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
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

// New returns an empty cache on the clock now, or on time.Now if that is nil.
func New(now func() time.Time) *Cache { return &Cache{kvlimit.New(memkv.New(now))} }

// NewBlocks returns a store with no block.
func NewBlocks() *Blocks { return &Blocks{kvlimit.NewBlocks(memkv.New(nil))} }
