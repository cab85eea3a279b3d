package memstore

import (
	"context"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// Edit implements [outbox.Admin].
func (s *Store) Edit(ctx context.Context, topic string, action outbox.Action, ids ...string) (int, error) {
	if err := driver.CheckAction(action); err != nil {
		return 0, err
	}
	return s.change(ctx, topic, func(q *queue, now time.Time) int {
		q.promote(now)
		var chosen []*record
		for _, id := range slices.Compact(slices.Sorted(slices.Values(ids))) {
			r := s.records[id]
			if r == nil || r.Topic != topic || r.Status != action.From() {
				continue
			}
			if action != outbox.ActionRetry || r.DueAt.After(now) || q.pauses[r.Key] != nil {
				chosen = append(chosen, r)
			}
		}
		return s.act(q, action, chosen, now)
	})
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	return s.actWhere(ctx, topic, outbox.ActionRelease, func(r *record) bool { return r.Status == outbox.StatusHeld && r.Reason == reason })
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionRedrive, ids...)
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.actWhere(ctx, topic, outbox.ActionRedrive, func(r *record) bool { return r.Status == outbox.StatusDead })
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionDiscard, ids...)
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.change(ctx, topic, func(q *queue, now time.Time) int { return q.expire(now.Add(-max(0, olderThan)), now) })
}

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (int, error) {
	now := s.cfg.Now()
	return s.actWhere(ctx, topic, outbox.ActionDiscard, func(r *record) bool {
		age := driver.MaxAge(keep, r.Status)
		return age > 0 && now.Sub(r.ChangedAt) >= age
	})
}

func (s *Store) actWhere(ctx context.Context, topic string, action outbox.Action, chosen func(*record) bool) (int, error) {
	return s.change(ctx, topic, func(q *queue, now time.Time) int {
		return s.act(q, action, slices.DeleteFunc(slices.Clone(q.all), func(r *record) bool { return r.deleted || !chosen(r) }), now)
	})
}

// act deletes the records or makes them due, and counts them.
func (s *Store) act(q *queue, action outbox.Action, records []*record, now time.Time) int {
	for _, r := range records {
		switch action {
		case outbox.ActionCancel, outbox.ActionDiscard:
			delete(s.records, r.ID)
			q.remove(r)
			continue
		case outbox.ActionRetry:
			q.resume(r.Key)
		case outbox.ActionReplay:
			q.joinKey(r)
			r.Attempts, r.expiries = 0, 0
		case outbox.ActionRedrive:
			r.Attempts = 0
		case outbox.ActionRelease:
		}
		q.apply(r, outbox.Outcome{Status: outbox.StatusPending}, now)
	}
	return len(records)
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
