package sqlstore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// action returns a statement on a table, up to its last condition.
type action func(table string) string

func deleteFrom(table string) string { return "DELETE FROM " + table + " WHERE " }

func (a action) where(condition string) action {
	return func(table string) string { return a(table) + condition + " AND " }
}

// revive takes no lock, so it cannot unpark. It gives a message with a key a
// linger that has ended, and the claim that promotes it unparks the key.
func (s *Store) revive(table string) string {
	return "UPDATE " + table + ` SET attempt_count = CASE WHEN status = 'dlq' THEN 0 ELSE attempt_count END,
		status = 'pending', gate = CASE WHEN partition_key <> '' THEN 'linger' ELSE 'ready' END,
		dlq_reason = NULL, hold_reason = NULL, due_at = ` + s.dialect.now + ", changed_at = " + s.dialect.now + " WHERE "
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	if !text.Storable(reason) {
		return 0, nil
	}
	return s.change(ctx, topic, func() (int, error) {
		return s.walk(ctx, topic, outbox.StatusHeld, 0, action(s.revive).where(s.format("hold_reason = ?", reason)))
	})
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.change(ctx, topic, func() (int, error) { return s.onDead(ctx, topic, ids, s.revive) })
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.change(ctx, topic, func() (int, error) { return s.walk(ctx, topic, outbox.StatusDead, 0, s.revive) })
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.change(ctx, topic, func() (int, error) { return s.onDead(ctx, topic, ids, deleteFrom) })
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.change(ctx, topic, func() (int, error) { return s.engine.expire(ctx, topic, max(0, olderThan)) })
}

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (int, error) {
	return s.change(ctx, topic, func() (total int, err error) {
		for _, status := range resting {
			age := backend.MaxAge(keep, status)
			if age == 0 {
				continue
			}
			n, err := s.walk(ctx, topic, status, age, action(deleteFrom).where(s.format("changed_at <= ?", s.dialect.ago(age))))
			if total += n; err != nil {
				return total, err
			}
		}
		return total, nil
	})
}

// change runs f, which counts the messages that it changed, and wakes the workers.
func (s *Store) change(ctx context.Context, topic string, f func() (int, error)) (int, error) {
	if err := checkTopic(topic); err != nil {
		return 0, err
	}
	count, err := f()
	if count > 0 {
		s.watchers.Signal(topic)
		s.engine.notify(ctx, topic)
	}
	if err != nil {
		return count, fmt.Errorf("change messages of %s: %w", topic, err)
	}
	return count, nil
}

// onDead runs an action on those of ids that are dead.
func (s *Store) onDead(ctx context.Context, topic string, ids []string, act action) (total int, err error) {
	for _, ids := range idChunks(ids) {
		n, err := s.engine.exec(ctx, act(s.dialect.messages("outbox_by_id"))+s.format(byID+" AND status = 'dlq'", bun.List(ids), topic))
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// walk runs an action on each chunk of the messages in a resting status, oldest first.
// If minAge is set, it stops at the first chunk in which none was even enqueued that long ago.
func (s *Store) walk(ctx context.Context, topic string, status outbox.Status, minAge time.Duration, act action) (total int, err error) {
	shelf := s.dialect.shelves[status][0]
	for after := int64(0); ; {
		var (
			last sql.NullInt64
			old  sql.NullBool
			size int
		)
		rest := shelf.where + s.format(" AND topic = ? AND seq > ?", topic, after)
		err := s.engine.query(ctx, s.format(
			"SELECT max(seq), min(created_at) <= ?, count(*) FROM (SELECT seq, created_at FROM ? WHERE ? ORDER BY seq LIMIT ?) AS next",
			s.dialect.ago(minAge), bun.Safe(shelf.from), bun.Safe(rest), chunk,
		), func(rows *sql.Rows) error { return rows.Scan(&last, &old, &size) })
		if err != nil || size == 0 || minAge > 0 && !old.Bool {
			return total, err
		}
		n, err := s.engine.exec(ctx, act(shelf.from)+rest+s.format(" AND seq <= ?", last.Int64))
		if total, after = total+n, last.Int64; err != nil || size < chunk {
			return total, err
		}
	}
}
