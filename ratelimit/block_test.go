package ratelimit_test

import (
	"context"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

type flakyBlocks struct {
	ratelimit.BlockStore
	failedSets atomic.Int64 // how many more will fail
	afterGet   func() error
}

func (b *flakyBlocks) Set(ctx context.Context, block ratelimit.Block) error {
	if b.failedSets.Add(-1) >= 0 {
		return errDown
	}
	return b.BlockStore.Set(ctx, block)
}

func (b *flakyBlocks) Get(ctx context.Context) (ratelimit.Block, bool, error) {
	block, blocked, err := b.BlockStore.Get(ctx)
	if after := b.afterGet; after != nil {
		b.afterGet = nil
		err = after()
	}
	return block, blocked, err
}

func withFlakyBlocks(t *testing.T, test func(context.Context, *testing.T, rig, *flakyBlocks)) {
	t.Helper()
	blocks := &flakyBlocks{BlockStore: memlimit.NewBlocks()}
	inBubble(t, ratelimit.Config{Blocks: blocks}, func(ctx context.Context, t *testing.T, r rig) { test(ctx, t, r, blocks) })
}

func TestABlockSignStopsEveryCall(t *testing.T) {
	for _, effect := range []osmtest.Effect{osmtest.BlockHeader, osmtest.BlockHeader200, osmtest.BlockPage, osmtest.BlockPage403} {
		inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
			r.Inject(osmtest.Fault{Effect: effect})
			require.ErrorIs(t, r.refresh(ctx), osmclient.ErrBlocked)
			require.Equal(t, 1, r.logged("severity=CRITICAL"))
			time.Sleep(1000 * time.Hour)
			for _, r := range []rig{r, r.replica()} {
				_, _, exchange := r.guard.Exchange(ctx, "code", osmclient.NewVerifier())
				_, _, profile := r.guard.Profile(ctx, r.Auth(osmtest.Leader))
				for _, err := range []error{exchange, profile, r.refresh(ctx), r.write(ctx), r.read(ctx, osmtest.OtherLeader)} {
					r.requireRefused(err, osmclient.ErrBlocked)
				}
				require.Equal(t, ratelimit.State{Level: "BLOCKED", ServiceBlocked: true, Slowdown: 1}, r.state())
			}
			require.Equal(t, 1, r.Count())
			require.NoError(t, r.replica().guard.Unblock(ctx))
			require.NoError(t, r.read(ctx, osmtest.Leader))
		})
	}
}

// hangingUp ends its caller's context as each write returns.
type hangingUp struct {
	osmclient.Client
	cancel func()
}

func (c hangingUp) SetPoints(ctx context.Context, auth osmclient.Auth, section, patrol, total int64) (osmclient.Meta, error) {
	defer c.cancel()
	return c.Client.SetPoints(ctx, auth, section, patrol, total)
}

func TestSignsAreSavedAfterTheCallerHasGoneAndASaveHasFailed(t *testing.T) {
	for effect, kind := range map[osmtest.Effect]error{osmtest.BlockPage: osmclient.ErrBlocked, osmtest.RateLimited: osmclient.ErrRateLimited} {
		withFlakyBlocks(t, func(ctx context.Context, t *testing.T, r rig, blocks *flakyBlocks) {
			callerCtx, cancel := context.WithCancel(ctx)
			r.cfg.Client = hangingUp{r.Client(), cancel}
			blocks.failedSets.Store(2)
			r.Inject(osmtest.Fault{Effect: effect})
			require.ErrorIs(t, r.replica().write(callerCtx), kind)
			r.requireRefused(r.write(ctx), kind)
		})
	}
}

func TestAnUnsavedBlockHoldsIsSavedLaterAndCanBeLifted(t *testing.T) {
	withFlakyBlocks(t, func(ctx context.Context, t *testing.T, r rig, blocks *flakyBlocks) {
		go func() { _ = r.guard.Run(ctx) }()
		blocks.failedSets.Store(1 << 30)
		r.Inject(osmtest.Fault{Effect: osmtest.BlockPage})
		require.ErrorIs(t, r.write(ctx), osmclient.ErrBlocked)
		r.requireRefused(r.write(ctx), osmclient.ErrBlocked)

		blocks.failedSets.Store(0)
		time.Sleep(5 * time.Second)
		synctest.Wait()
		operator := r.replica().guard
		block, blocked, err := operator.Blocked(ctx)
		require.NoError(t, err)
		require.True(t, blocked)
		require.Contains(t, block.Reason, "the block page")
		require.NoError(t, operator.Unblock(ctx))
		require.NoError(t, r.write(ctx))
	})
}

func TestNoCallGoesOutIfTheBlockCannotBeRead(t *testing.T) {
	withFlakyBlocks(t, func(ctx context.Context, t *testing.T, r rig, blocks *flakyBlocks) {
		blocks.afterGet = func() error { return errDown }
		err := r.write(ctx)
		r.requireRefused(err, osmclient.ErrUnavailable)
		require.ErrorIs(t, err, errDown)
		require.Zero(t, r.Count())
		require.NoError(t, r.write(ctx))
	})
}

func TestASignThatComesWhileTheStoreIsReadStopsTheCall(t *testing.T) {
	withFlakyBlocks(t, func(ctx context.Context, t *testing.T, r rig, blocks *flakyBlocks) {
		r.Inject(osmtest.Fault{Effect: osmtest.BlockPage})
		blocks.afterGet = func() error {
			require.ErrorIs(t, r.read(ctx, osmtest.OtherLeader), osmclient.ErrBlocked)
			return nil
		}
		r.requireRefused(r.write(ctx), osmclient.ErrBlocked)
	})
}
