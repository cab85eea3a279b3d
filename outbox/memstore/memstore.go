// Package memstore is an outbox store and a locker in memory, for tests and for
// programs that can afford to lose their messages when they stop.
package memstore

import (
	"context"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
)

// Config sets up a [Store]. Its zero value works.
type Config struct {
	// Now is the store's clock. The default is [time.Now].
	Now func() time.Time
	// NewID names a message that has no id. The default makes UUIDs.
	NewID func() string
}

// Store is an [outbox.Store], an [outbox.Enqueuer] and an [outbox.Admin].
// It is safe for concurrent use, and the same calls always deliver the same messages.
type Store struct {
	*driver.Store
	log        *log
	newID      func() string
	middleware driver.Middleware
}

var _ outbox.Enqueuer = (*Store)(nil)

// New returns an empty store.
func New(cfg Config) *Store {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	if cfg.NewID == nil {
		cfg.NewID = driver.NewID
	}
	l := &log{now: cfg.Now, topics: map[string]*topic{}, byID: map[string]*driver.Record{}}
	return &Store{Store: driver.New(l), log: l, newID: cfg.NewID}
}

// NewLocker returns a locker for one process. Its locks expire by the clock
// now, or by [time.Now] if that is nil.
func NewLocker(now func() time.Time) outbox.Locker { return kv.NewLocker(memkv.New(now)) }

// Use has every later enqueue go through the middleware, the first outermost.
func (s *Store) Use(middleware ...outbox.EnqueueMiddleware) { s.middleware.Use(middleware...) }

// Enqueue implements [outbox.Enqueuer].
func (s *Store) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return s.middleware.Enqueue(ctx, messages, s.insert)
}

func (s *Store) insert(ctx context.Context, messages ...outbox.Message) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	s.log.mu.Lock()
	defer s.log.mu.Unlock()
	messages, err := driver.Prepare(messages, s.newID)
	if err != nil {
		return err
	}
	var repeated []string
	for _, m := range messages {
		if !s.log.add(m.Clone()) {
			repeated = append(repeated, m.ID)
		}
	}
	return driver.Duplicates(repeated)
}
