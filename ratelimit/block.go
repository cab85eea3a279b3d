package ratelimit

import (
	"context"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/internal/persist"
)

// Block is the service block: OSM has blocked the application, for every user.
type Block struct {
	Since time.Time `json:"since"`
	// Reason says which endpoint reported the block, and how.
	Reason string `json:"reason"`
}

// BlockStore keeps the service block, with no expiry.
type BlockStore interface {
	// Get returns the block, and whether there is one.
	Get(ctx context.Context) (Block, bool, error)
	// Set stores block, unless there is one already.
	Set(ctx context.Context, block Block) error
	// Clear lifts the block, if there is one, for every guard on this store.
	Clear(ctx context.Context) error
}

// Blocked returns the service block, and whether there is one.
func (g *Guard) Blocked(ctx context.Context) (Block, bool, error) { return g.service.get(ctx) }

// Unblock lifts the service block on every replica. It also lets this process
// try again an endpoint that answered 410.
func (g *Guard) Unblock(ctx context.Context) error {
	if err := g.service.clear(ctx); err != nil {
		return err
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	clear(g.gone)
	return nil
}

// Run looks at the service block every 5 s until ctx ends, and once more then.
// A guard works without it. With it, a block that could not be saved is saved,
// and the observer hears of other replicas' changes, while no call is made.
// It rides out failures of the store, and returns nil.
func (g *Guard) Run(ctx context.Context) error {
	persist.Watch(ctx, func(ctx context.Context) { _, _, _ = g.service.get(ctx) })
	return nil
}

// service is the service block as one process sees it.
type service struct {
	store   BlockStore
	log     *slog.Logger
	observe Observer

	// unsaved is a block that was seen here and may not be in the store yet. Once it
	// is saved, only the store is consulted, so that another process can lift it.
	unsaved atomic.Pointer[Block]
	// latest is the block that a reply to this process last reported, saved or not.
	latest  atomic.Pointer[Block]
	blocked atomic.Bool
}

func (s *service) get(ctx context.Context) (Block, bool, error) {
	latest := s.latest.Load()
	if block := s.unsaved.Load(); block != nil {
		_ = s.save(ctx, block) // It stays unsaved, and set has logged why.
		return *block, true, nil
	}
	block, blocked, err := s.store.Get(ctx)
	if sign := s.latest.Load(); sign != latest {
		// A reply reported a block while the store was being read, so its answer is out of date.
		return *sign, true, nil
	}
	if err != nil {
		return Block{}, false, fmt.Errorf("read the service block: %w", err)
	}
	s.note(ctx, block, blocked)
	return block, blocked, nil
}

func (s *service) set(ctx context.Context, block Block) {
	s.unsaved.Store(&block)
	s.latest.Store(&block)
	s.note(ctx, block, true)
	if s.observe.BlockSign != nil {
		s.observe.BlockSign(block)
	}
	if err := persist.Retry(ctx, storeTimeout, func(ctx context.Context) error { return s.save(ctx, &block) }); err != nil {
		s.log.Log(ctx, LogLevelCritical, "the service block could not be saved; until it is, only this process obeys it",
			"event", "service_block_unsaved", "severity", "CRITICAL", "error", err)
	}
}

func (s *service) save(ctx context.Context, block *Block) error {
	if s.unsaved.Load() != block {
		return nil // Another call has saved it, or an operator has lifted it.
	}
	if err := s.store.Set(ctx, *block); err != nil {
		return err
	}
	s.unsaved.CompareAndSwap(block, nil)
	return nil
}

func (s *service) clear(ctx context.Context) error {
	unsaved := s.unsaved.Load()
	if err := s.store.Clear(ctx); err != nil {
		return fmt.Errorf("lift the service block: %w", err)
	}
	if s.unsaved.CompareAndSwap(unsaved, nil) {
		s.note(ctx, Block{}, false)
	}
	return nil
}

func (s *service) note(ctx context.Context, block Block, blocked bool) {
	if s.blocked.Swap(blocked) == blocked {
		return
	}
	if blocked {
		s.log.Log(ctx, LogLevelCritical, "OSM has blocked this application; no call is made until an operator lifts the block",
			"event", "service_blocked", "severity", "CRITICAL", "since", block.Since, "reason", block.Reason)
	} else {
		s.log.InfoContext(ctx, "the service block was lifted", "event", "service_unblocked")
	}
	if s.observe.ServiceBlocked != nil {
		s.observe.ServiceBlocked(blocked)
	}
}
