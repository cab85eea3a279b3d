package sqlitestore

import (
	"context"
	"database/sql"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// Edit implements [outbox.Admin].
func (s *Store) Edit(ctx context.Context, topic string, action outbox.Action, ids ...string) (total int, err error) {
	if err := driver.CheckAction(action); err != nil {
		return 0, err
	}
	for _, ids := range idChunks(ids) {
		n, err := s.change(ctx, topic, func(t *writeTx) (int, error) {
			switch status := string(action.From()); action {
			case outbox.ActionCancel, outbox.ActionDiscard:
				return t.exec(ctx, stmtDelete, topic, ids, status) // A trigger unparks the keys.
			case outbox.ActionRetry:
				return t.changeKeys(ctx, stmtRetry, []any{topic, ids, t.now}, stmtEndPause, stmtUnpark)
			default:
				return t.changeAndUnpark(ctx, stmtRevive, topic, ids, t.now, status)
			}
		})
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionRedrive, ids...)
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionDiscard, ids...)
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	if !text.Storable(reason) {
		return 0, nil
	}
	return s.walk(ctx, topic, outbox.StatusHeld, 0, func(t *writeTx, after, last int64) (int, error) {
		return t.changeAndUnpark(ctx, stmtReleaseRange, topic, after, t.now, last, reason)
	})
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.walk(ctx, topic, outbox.StatusDead, 0, func(t *writeTx, after, last int64) (int, error) {
		return t.changeAndUnpark(ctx, stmtRedriveRange, topic, after, t.now, last)
	})
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.change(ctx, topic, func(t *writeTx) (int, error) { return t.expire(ctx, max(0, olderThan)) })
}

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (total int, err error) {
	for _, status := range driver.Statuses() {
		age := driver.MaxAge(keep, status)
		if age == 0 {
			continue
		}
		n, err := s.walk(ctx, topic, status, age, func(t *writeTx, after, last int64) (int, error) {
			return t.exec(ctx, stmtDeleteRange, topic, after, string(status), last, t.now-column.Micros(age))
		})
		if total += n; err != nil {
			return total, err
		}
	}
	return total, nil
}

// change commits f, which counts the messages that it changed, and wakes the workers.
func (s *Store) change(ctx context.Context, topic string, f func(*writeTx) (int, error)) (count int, err error) {
	if err := driver.CheckTopic(topic); err != nil {
		return 0, err
	}
	err = s.write(ctx, topic, func(t *writeTx) (err error) {
		count, err = f(t)
		return err
	})
	if err != nil {
		return 0, fmt.Errorf("change messages of %s: %w", topic, err)
	}
	if count > 0 {
		s.watchers.Signal(topic)
	}
	return count, nil
}

// walk calls act with the range of seq of each chunk of the messages that are
// acked, held or dead, oldest first. If minAge is set, it stops at the first
// chunk in which none was even enqueued that long ago.
func (s *Store) walk(ctx context.Context, topic string, status outbox.Status, minAge time.Duration,
	act func(t *writeTx, after, last int64) (int, error),
) (total int, err error) {
	if err := driver.CheckTopic(topic); err != nil {
		return 0, err
	}
	for after := int64(0); ; {
		var (
			last sql.NullInt64
			old  sql.NullBool
			size int
		)
		err := s.prepared[stmtNextRange].QueryRowContext(ctx, topic, after, string(status), column.Micros(minAge), chunk).Scan(&last, &old, &size)
		if err != nil || size == 0 || minAge > 0 && !old.Bool {
			return total, err
		}
		n, err := s.change(ctx, topic, func(t *writeTx) (int, error) { return act(t, after, last.Int64) })
		if total, after = total+n, last.Int64; err != nil || size < chunk {
			return total, err
		}
	}
}
