// Package memstore is an outbox store and a locker in memory, for tests and for
// programs that can afford to lose their messages when they stop.
package memstore

import (
	"context"
	"strconv"
	"sync"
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
// It is safe for concurrent use, and the same calls
// always give the same results.
type Store struct {
	cfg        Config
	watchers   driver.Watchers
	middleware driver.Middleware

	mu      sync.Mutex
	topics  map[string]*queue
	records map[string]*record
	// counter numbers messages, leases and turns in one sequence.
	counter int64
}

var (
	_ outbox.Store    = (*Store)(nil)
	_ outbox.Enqueuer = (*Store)(nil)
	_ outbox.Admin    = (*Store)(nil)
)

// New returns an empty store.
func New(cfg Config) *Store {
	if cfg.Now == nil {
		cfg.Now = time.Now
	}
	if cfg.NewID == nil {
		cfg.NewID = driver.NewID
	}
	return &Store{cfg: cfg, topics: map[string]*queue{}, records: map[string]*record{}}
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
	s.mu.Lock()
	defer s.mu.Unlock()
	messages, err := driver.Prepare(messages, s.cfg.NewID)
	if err != nil {
		return err
	}
	var repeated []string
	now := s.cfg.Now()
	for _, m := range messages {
		if s.records[m.ID] != nil {
			repeated = append(repeated, m.ID)
			continue
		}
		s.counter++
		s.records[m.ID] = s.queue(m.Topic).add(m.Clone(), s.counter, now)
		s.watchers.Signal(m.Topic)
	}
	return driver.Duplicates(repeated)
}

// Claim implements [outbox.Store].
func (s *Store) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if err := driver.CheckClaim(req); err != nil {
		return outbox.Claim{}, err
	}
	return with(ctx, s, req.Topic, func(q *queue, now time.Time) (outbox.Claim, error) {
		q.expire(now, now)
		q.promote(now)
		batch, alone := driver.Isolate(q.pick(req), req, func(r *record) int { return r.expiries })
		if len(batch) == 0 {
			return outbox.Claim{Alone: alone, NextDue: q.nextDue(now)}, nil
		}
		s.counter++
		token := strconv.FormatInt(s.counter, 10)
		q.lease(&lease{token: token, records: batch, expires: now.Add(req.TTL), alone: alone && len(batch) == 1, request: req}, now)
		claim := outbox.Claim{Alone: alone, Lease: outbox.Lease{Topic: req.Topic, Token: token}}
		for _, r := range batch {
			claim.Lease.Entries = append(claim.Lease.Entries, r.entry())
		}
		return claim, nil
	})
}

// Renew implements [outbox.Store].
func (s *Store) Renew(ctx context.Context, held outbox.Lease, ttl time.Duration) error {
	return s.withLease(ctx, held, func(_ *queue, l *lease, now time.Time) { l.expires = now.Add(ttl) })
}

// Finish implements [outbox.Store].
func (s *Store) Finish(ctx context.Context, held outbox.Lease, outcomes []outbox.Outcome) error {
	if err := driver.CheckOutcomes(held, outcomes); err != nil {
		return err
	}
	return s.withLease(ctx, held, func(q *queue, l *lease, now time.Time) {
		s.counter++
		q.sendBack(l, s.counter)
		q.finish(l, outcomes, now)
		for _, o := range outcomes {
			if o.Status == outbox.StatusAcked {
				q.lastSuccess = now
			} else if o.Error != "" {
				q.lastError = now
			}
		}
	})
}

// PauseKey implements [outbox.Store].
func (s *Store) PauseKey(ctx context.Context, topic, key string, delay time.Duration) error {
	_, err := with(ctx, s, topic, func(q *queue, now time.Time) (struct{}, error) {
		if key != "" {
			q.pause(key, now.Add(delay))
		}
		return struct{}{}, nil
	})
	return err
}

// Watch implements [outbox.Store].
func (s *Store) Watch(ctx context.Context, topic string, wake func()) error {
	return s.watchers.Watch(ctx, topic, wake)
}

func (s *Store) queue(topic string) *queue {
	if s.topics[topic] == nil {
		s.topics[topic] = newQueue()
	}
	return s.topics[topic]
}

// with runs f on a topic under the store's lock.
func with[T any](ctx context.Context, s *Store, topic string, f func(*queue, time.Time) (T, error)) (T, error) {
	if err := ctx.Err(); err != nil {
		var zero T
		return zero, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return f(s.queue(topic), s.cfg.Now())
}

func (s *Store) withLease(ctx context.Context, held outbox.Lease, f func(*queue, *lease, time.Time)) error {
	_, err := with(ctx, s, held.Topic, func(q *queue, now time.Time) (struct{}, error) {
		for _, l := range q.leases {
			if l.token == held.Token {
				f(q, l, now)
				return struct{}{}, nil
			}
		}
		return struct{}{}, outbox.ErrLeaseLost
	})
	return err
}
