// Package memkv is a kv.Store in memory.
package memkv

import (
	"bytes"
	"context"
	"maps"
	"sync"
	"time"
)

// Store is safe for concurrent use.
type Store struct {
	now func() time.Time

	mu      sync.Mutex
	entries map[string]entry
	sweepAt int
}

type entry struct {
	value   []byte
	expires time.Time
}

func (e entry) expired(now time.Time) bool { return !e.expires.IsZero() && !now.Before(e.expires) }

// New returns an empty store on the clock now, or on time.Now if that is nil.
func New(now func() time.Time) *Store {
	if now == nil {
		now = time.Now
	}
	return &Store{now: now, entries: map[string]entry{}}
}

// Get implements kv.Store.
func (s *Store) Get(ctx context.Context, key string) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return bytes.Clone(s.live(key)), nil
}

// CompareAndSwap implements kv.Store.
func (s *Store) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if !bytes.Equal(s.live(key), old) {
		return false, nil
	}
	if len(next) == 0 {
		delete(s.entries, key)
		return true, nil
	}
	e := entry{value: bytes.Clone(next)}
	if ttl > 0 {
		e.expires = s.now().Add(ttl)
	}
	s.entries[key] = e
	s.sweep()
	return true, nil
}

func (s *Store) live(key string) []byte {
	if e := s.entries[key]; !e.expired(s.now()) {
		return e.value
	}
	return nil
}

// sweep drops expired entries each time the map has doubled, which bounds
// memory at a constant cost for each write and needs no goroutine.
func (s *Store) sweep() {
	if len(s.entries) < s.sweepAt {
		return
	}
	now := s.now()
	maps.DeleteFunc(s.entries, func(_ string, e entry) bool { return e.expired(now) })
	s.sweepAt = 2 * len(s.entries)
}
