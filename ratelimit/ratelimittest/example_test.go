package ratelimittest_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/patrolsync/patrolsync/internal/dev/mustfail"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
	"github.com/patrolsync/patrolsync/ratelimit/ratelimittest"
)

func TestBlockStore(t *testing.T) {
	ratelimittest.TestBlockStore(t, func(*testing.T) ratelimit.BlockStore { return memlimit.NewBlocks() })
}

// readsThenWrites is wrong on purpose: its update is not atomic.
type readsThenWrites struct{ ratelimit.Cache }

func (c readsThenWrites) Update(
	ctx context.Context, userID int64, change func(ratelimit.Usage) (ratelimit.Usage, time.Duration),
) (ratelimit.Usage, error) {
	old, _ := c.Get(ctx, userID)
	next, ttl := change(old)
	return c.Cache.Update(ctx, userID, func(ratelimit.Usage) (ratelimit.Usage, time.Duration) { return next, ttl })
}

// keepsTheLast is wrong on purpose: a later block replaces the first.
type keepsTheLast struct{ ratelimit.BlockStore }

func (s keepsTheLast) Set(ctx context.Context, block ratelimit.Block) error {
	return errors.Join(s.Clear(ctx), s.BlockStore.Set(ctx, block))
}

func TestTheSuitesFailWrongBackends(t *testing.T) {
	mustfail.Run(t, "it reads and then writes", "concurrent updates lose nothing", func(t *testing.T) {
		ratelimittest.TestCache(t, func(*testing.T) ratelimit.Cache { return readsThenWrites{memlimit.New(nil)} })
	})
	mustfail.Run(t, "it keeps the last block", "the first block stays", func(t *testing.T) {
		ratelimittest.TestBlockStore(t, func(*testing.T) ratelimit.BlockStore { return keepsTheLast{memlimit.NewBlocks()} })
	})
}

// What the suite keeps from an operator: a store that loses the reply which began a block.
func Example() {
	ctx := context.Background()
	for _, store := range []ratelimit.BlockStore{memlimit.NewBlocks(), keepsTheLast{memlimit.NewBlocks()}} {
		_ = store.Set(ctx, ratelimit.Block{Reason: "the first sign"})
		_ = store.Set(ctx, ratelimit.Block{Reason: "a later sign"})
		block, _, _ := store.Get(ctx)
		fmt.Println(block.Reason)
	}
	// Output:
	// the first sign
	// a later sign
}
