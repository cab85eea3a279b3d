package memstore

import (
	"context"
	"slices"
	"sort"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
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
	after, limit, err := driver.ParseQuery(query)
	if err != nil {
		return outbox.Page{}, err
	}
	return with(ctx, s, topic, func(q *queue, _ time.Time) (page outbox.Page, _ error) {
		start := sort.Search(len(q.all), func(i int) bool { return q.all[i].seq > after })
		budget := driver.Budget{Max: outbox.MaxPageBytes}
		for _, r := range q.all[start:] {
			if r.deleted || !matches(query.Status, r.Status) || !matches(query.Type, r.Type) || !matches(query.Key, r.Key) {
				continue
			}
			shown := *r
			if query.OmitPayload {
				shown.Payload, shown.Headers = nil, nil
			}
			if len(page.Entries) == limit || !budget.Take(driver.Size(shown.Message)) {
				page.Next = driver.Cursor(after)
				break
			}
			page.Entries, after = append(page.Entries, shown.entry()), r.seq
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

// Topics implements [outbox.Admin].
func (s *Store) Topics(ctx context.Context) (topics []string, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for topic, q := range s.topics {
		if len(q.all) > q.deleted {
			topics = append(topics, topic)
		}
	}
	slices.Sort(topics)
	return topics, ctx.Err()
}
