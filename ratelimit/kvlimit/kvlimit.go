// Package kvlimit keeps rate limits and the service block in any kv.Store, under
// keys that start with "ratelimit:".
package kvlimit

import (
	"context"
	"encoding/json"
	"strconv"
	"time"

	"github.com/patrolsync/patrolsync/internal/kv/kvjson"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/ratelimit"
)

const blockKey = "ratelimit:service-block"

func userKey(id int64) string { return "ratelimit:user:" + strconv.FormatInt(id, 10) }

// Cache is a ratelimit.Cache.
type Cache struct{ store kv.Store }

// New returns a cache on store.
func New(store kv.Store) Cache { return Cache{store} }

// Get implements ratelimit.Cache.
func (c Cache) Get(ctx context.Context, userID int64) (ratelimit.Usage, error) {
	return kvjson.Get[ratelimit.Usage](ctx, c.store, userKey(userID))
}

// Update implements ratelimit.Cache.
func (c Cache) Update(
	ctx context.Context, userID int64, change func(ratelimit.Usage) (ratelimit.Usage, time.Duration),
) (ratelimit.Usage, error) {
	return kvjson.Update(ctx, c.store, userKey(userID), change)
}

// Blocks is a ratelimit.BlockStore.
type Blocks struct{ store kv.Store }

// NewBlocks returns a store of the service block on store, which must be durable:
// a store that forgets the block lets calls through that can make it permanent.
func NewBlocks(store kv.Store) Blocks { return Blocks{store} }

// Get implements ratelimit.BlockStore.
func (b Blocks) Get(ctx context.Context) (ratelimit.Block, bool, error) {
	block, err := kvjson.Get[*ratelimit.Block](ctx, b.store, blockKey)
	if err != nil || block == nil {
		return ratelimit.Block{}, false, err
	}
	return *block, true, nil
}

// Set implements ratelimit.BlockStore.
func (b Blocks) Set(ctx context.Context, block ratelimit.Block) error {
	value, err := json.Marshal(block)
	if err != nil {
		return err
	}
	_, err = b.store.CompareAndSwap(ctx, blockKey, nil, value, 0)
	return err
}

// Clear implements ratelimit.BlockStore. If the swap fails, someone else has
// lifted the block that was read, and a block set since then must stay.
func (b Blocks) Clear(ctx context.Context) error {
	value, err := b.store.Get(ctx, blockKey)
	if err != nil {
		return err
	}
	_, err = b.store.CompareAndSwap(ctx, blockKey, value, nil, 0)
	return err
}
