package memstore

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// Stats implements [outbox.Admin].
func (s *Store) Stats(ctx context.Context, topic string) (outbox.Stats, error) {
	return with(ctx, s, topic, func(q *queue, now time.Time) (outbox.Stats, error) {
		counts, oldest := map[outbox.Status]int{}, time.Duration(0)
		for _, r := range q.all {
			counts[r.Status]++
			if r.Status == outbox.StatusPending {
				oldest = max(oldest, now.Sub(later(r.EnqueuedAt, r.AvailableAt)))
			}
		}
		return outbox.Stats{
			Pending: counts[outbox.StatusPending], Claimed: counts[outbox.StatusClaimed],
			Held: counts[outbox.StatusHeld], Dead: counts[outbox.StatusDead],
			OldestPendingAge: oldest, LastSuccessAt: q.lastSuccess, LastErrorAt: q.lastError,
		}, nil
	})
}

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, topic string, query outbox.Query) (outbox.Page, error) {
	after, limit, err := backend.ParseQuery(query)
	if err != nil {
		return outbox.Page{}, err
	}
	return with(ctx, s, topic, func(q *queue, _ time.Time) (page outbox.Page, _ error) {
		start := sort.Search(len(q.all), func(i int) bool { return q.all[i].seq > after })
		for _, r := range q.all[start:] {
			if !matches(query.Status, r.Status) || !matches(query.Type, r.Type) || !matches(query.Key, r.Key) {
				continue
			}
			if len(page.Entries) == limit {
				page.Next = backend.Cursor(after)
				break
			}
			page.Entries, after = append(page.Entries, r.entry()), r.seq
		}
		return page, nil
	})
}

func matches[T ~string](filter, value T) bool { return filter == "" || filter == value }

// Lookup implements [outbox.Admin].
func (s *Store) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	return with(ctx, s, topic, func(*queue, time.Time) (map[string]outbox.Entry, error) {
		entries := make(map[string]outbox.Entry, len(ids))
		for _, id := range ids {
			if r := s.records[id]; r != nil && r.Topic == topic {
				entries[id] = r.entry()
			}
		}
		return entries, nil
	})
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	return s.revive(ctx, topic, func(r *record) bool { return r.Status == outbox.StatusHeld && r.Reason == reason })
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.revive(ctx, topic, deadAmong(ids))
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.revive(ctx, topic, func(r *record) bool { return r.Status == outbox.StatusDead })
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.delete(ctx, topic, deadAmong(ids))
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.change(ctx, topic, func(q *queue, now time.Time) int { return q.expire(now.Add(-max(0, olderThan)), now) })
}

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (int, error) {
	now := s.cfg.Now()
	return s.delete(ctx, topic, func(r *record) bool {
		age := backend.MaxAge(keep, r.Status)
		return age > 0 && now.Sub(r.ChangedAt) >= age
	})
}

func deadAmong(ids []string) func(*record) bool {
	wanted := make(map[string]bool, len(ids))
	for _, id := range ids {
		wanted[id] = true
	}
	return func(r *record) bool { return r.Status == outbox.StatusDead && wanted[r.ID] }
}

func (s *Store) revive(ctx context.Context, topic string, chosen func(*record) bool) (int, error) {
	return s.change(ctx, topic, func(q *queue, now time.Time) (count int) {
		for _, r := range q.all {
			if !chosen(r) {
				continue
			}
			if r.Status == outbox.StatusDead {
				r.Attempts = 0
			}
			q.apply(r, outbox.Outcome{Status: outbox.StatusPending}, now)
			q.unpark(r.key) // What it kept back may rank the key higher than it does.
			count++
		}
		return count
	})
}

func (s *Store) delete(ctx context.Context, topic string, chosen func(*record) bool) (int, error) {
	return s.change(ctx, topic, func(q *queue, _ time.Time) int {
		before := len(q.all)
		q.all = slices.DeleteFunc(q.all, func(r *record) bool {
			if !chosen(r) {
				return false
			}
			q.unpark(r.key)
			q.leaveKey(r)
			delete(s.records, r.ID)
			return true
		})
		return before - len(q.all)
	})
}

// change runs f, which counts the records that it changed, and wakes the workers.
func (s *Store) change(ctx context.Context, topic string, f func(*queue, time.Time) int) (int, error) {
	return with(ctx, s, topic, func(q *queue, now time.Time) (int, error) {
		count := f(q, now)
		if count > 0 {
			s.watchers.Signal(topic)
		}
		return count, nil
	})
}
