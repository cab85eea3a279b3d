package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// remove is a statement up to its conditions.
const remove = "DELETE FROM outbox_messages WHERE "

// The times at which revived messages fall due.
const (
	atOnce = "clock_timestamp()"
	// oldestFirst puts the messages in $2 a microsecond apart, which is far less than each
	// takes to update. A claim may wake only the first of them, and a key's floor has passed
	// its acked messages, so it must come down to the oldest before any other is taken.
	oldestFirst = "(SELECT clock_timestamp()) + outbox_micros(width_bucket(seq, ARRAY(SELECT seq FROM outbox_messages WHERE " +
		byID + " AND status = 'acked' ORDER BY seq)))"
)

// revive is another statement up to its conditions. It gives each message a linger that has just ended,
// and then needs no lock on the topic, since the claim that ends the linger gives the message its turn.
func revive(due string) string {
	return `UPDATE outbox_messages SET status = 'pending', gate = 'linger', due_at = ` + due + `,
		attempt_count = CASE WHEN status = 'held' THEN attempt_count ELSE 0 END,
		expiry_count = CASE WHEN status = 'acked' THEN 0 ELSE expiry_count END,
		dlq_reason = NULL, hold_reason = NULL, acked_at = NULL, changed_at = statement_timestamp()
		WHERE (SELECT outbox_mark_store()) IS NOT NULL AND `
}

// Release implements [outbox.Admin].
func (s *Store) Release(ctx context.Context, topic, reason string) (int, error) {
	if !text.Storable(reason) {
		return 0, nil
	}
	return s.change(ctx, topic, func() (int, error) {
		return s.walk(ctx, topic, outbox.StatusHeld, 0, revive(atOnce)+"hold_reason = $4 AND ", reason)
	})
}

// Redrive implements [outbox.Admin].
func (s *Store) Redrive(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionRedrive, ids...)
}

// RedriveAll implements [outbox.Admin].
func (s *Store) RedriveAll(ctx context.Context, topic string) (int, error) {
	return s.change(ctx, topic, func() (int, error) { return s.walk(ctx, topic, outbox.StatusDead, 0, revive(atOnce)) })
}

// Discard implements [outbox.Admin].
func (s *Store) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return s.Edit(ctx, topic, outbox.ActionDiscard, ids...)
}

// Edit implements [outbox.Admin].
func (s *Store) Edit(ctx context.Context, topic string, action outbox.Action, ids ...string) (int, error) {
	if err := driver.CheckAction(action); err != nil {
		return 0, err
	}
	chosen := byID + " AND status = '" + string(action.From()) + "'"
	statement, run := "", s.db.operate
	switch action {
	case outbox.ActionCancel, outbox.ActionDiscard:
		statement = counted(remove + chosen)
	case outbox.ActionRetry:
		statement, run = "SELECT "+s.db.qualify("outbox_retry")+"($1, $2::text[])", s.db.query
	case outbox.ActionReplay:
		statement = counted(revive(oldestFirst) + chosen)
	default:
		statement = counted(revive(atOnce) + chosen)
	}
	return s.change(ctx, topic, func() (total int, err error) {
		for _, ids := range idChunks(ids) {
			var n int
			if err := run(ctx, statement, []any{topic, ids}, scanInto(&n)); err != nil {
				return total, err
			}
			total += n
		}
		return total, nil
	})
}

func counted(statement string) string {
	return "WITH changed AS (" + statement + " RETURNING 1) SELECT count(*) FROM changed"
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.change(ctx, topic, func() (freed int, err error) {
		err = s.db.query(ctx, "SELECT "+s.db.qualify("outbox_expire")+"($1, $2, $3)",
			[]any{topic, column.Micros(max(0, olderThan)), driver.ExpiredAlone}, scanInto(&freed))
		return freed, err
	})
}

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (int, error) {
	return s.change(ctx, topic, func() (total int, err error) {
		for _, status := range []outbox.Status{outbox.StatusHeld, outbox.StatusDead, outbox.StatusAcked} {
			age := driver.MaxAge(keep, status)
			if age == 0 {
				continue
			}
			n, err := s.walk(ctx, topic, status, age, remove+"changed_at <= statement_timestamp() - outbox_micros($4) AND ", column.Micros(age))
			if total += n; err != nil {
				return total, err
			}
		}
		return total, nil
	})
}

// change runs f, which counts the messages that it changed, and wakes the workers.
func (s *Store) change(ctx context.Context, topic string, f func() (int, error)) (int, error) {
	if err := driver.CheckTopic(topic); err != nil {
		return 0, err
	}
	count, err := f()
	if count > 0 {
		s.wake(ctx, topic)
	}
	if err != nil {
		return count, fmt.Errorf("change messages of %s: %w", topic, err)
	}
	return count, nil
}

// walk runs a statement on each chunk of the held, dead or acked messages, oldest
// first. The statement's own arguments start at $4. If minAge is set, walk stops at
// the first chunk in which no message was even enqueued that long ago.
func (s *Store) walk(ctx context.Context, topic string, status outbox.Status, minAge time.Duration, statement string, args ...any) (total int, err error) {
	rest := rangesOf(status)[0].where + " AND topic = $1 AND seq > $2"
	for after := int64(0); ; {
		var (
			last    int64
			old     bool
			size, n int
		)
		err := s.db.operate(ctx, fmt.Sprintf(`
			SELECT coalesce(max(seq), 0), coalesce(min(created_at) <= statement_timestamp() - outbox_micros($3), false), count(*)
			FROM (SELECT seq, created_at FROM outbox_messages WHERE %s ORDER BY seq LIMIT %d) AS next`, rest, chunk),
			[]any{topic, after, column.Micros(minAge)}, scanInto(&last, &old, &size))
		if err != nil || size == 0 || minAge > 0 && !old {
			return total, err
		}
		if err := s.db.operate(ctx, counted(statement+rest+" AND seq <= $3"), append([]any{topic, after, last}, args...), scanInto(&n)); err != nil {
			return total, err
		}
		if total, after = total+n, last; size < chunk {
			return total, nil
		}
	}
}
