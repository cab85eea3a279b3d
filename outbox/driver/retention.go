package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// Cleanup implements [outbox.Admin].
func (s *Store) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (total int, err error) {
	for _, rule := range []struct {
		status outbox.Status
		age    time.Duration
	}{{outbox.StatusHeld, keep.Held}, {outbox.StatusDead, keep.Dead}} {
		if rule.age <= 0 {
			continue
		}
		n, err := s.walk(ctx, topic, walk{action: outbox.ActionDiscard, status: rule.status, matches: func(t *change, d *delivery) bool {
			return d.ChangedAt.UnixMicro() <= t.now-micros.Of(rule.age)
		}})
		// A topic that has only named subscriptions still has acked messages to delete.
		if total += n; err != nil && (s.subscription != "" || !errors.Is(err, outbox.ErrNoSubscription)) {
			return total, err
		}
	}
	for after := int64(0); keep.Acked > 0 && after != endless; {
		var deleted int
		err := s.change(ctx, address{topic, s.subscription}, Operate, func(ctx context.Context, t *change) (err error) {
			after, err = t.deleteAcked(ctx, keep, after)
			deleted = len(t.doomed)
			return err
		})
		if err != nil {
			return total, fmt.Errorf("delete old messages of %s: %w", topic, err)
		}
		total += deleted
	}
	return total, nil
}

// deleteAcked looks through a chunk of the messages after a seq, and deletes those that every subscription
// finished with longer ago than the longest of their retentions. It returns where to go on, or endless.
func (t *change) deleteAcked(ctx context.Context, keep outbox.Retention, after int64) (next int64, err error) {
	all, err := t.others(ctx)
	if err != nil {
		return 0, err
	}
	if t.exists() {
		t.Keep, all = keep.Acked, append(all, t.reader)
	} else if t.Name != "" {
		return 0, t.missing(ctx)
	}
	if len(all) == 0 {
		return endless, nil
	}
	age, through := keep.Acked, int64(endless-1)
	for _, r := range all {
		age, through = max(age, r.Keep), min(through, max(r.Seq, r.Ahead))
	}
	cutoff := timeOf(t.now).Add(-age)
	found, err := t.tx.Find(ctx, &t.Cursor, Filter{After: after, Before: through + 1, Limit: stride})
	if err != nil {
		return 0, err
	}
	if next = endless; len(found) == stride {
		through = found[len(found)-1].Seq
		next = through
	}
	if found = slices.DeleteFunc(found, func(m Record) bool { return m.EnqueuedAt.After(cutoff) }); len(found) == 0 {
		next = endless
	}
	t.doomed, err = t.unneeded(ctx, all, seqsOf(found), func(d *delivery) bool { return d.Status != outbox.StatusAcked || d.ChangedAt.After(cutoff) })
	t.prune = func(ctx context.Context) (err error) {
		for _, r := range all {
			err = errors.Join(err, t.tx.Prune(ctx, &r.Cursor, after, through))
		}
		return err
	}
	return next, err
}

// unneeded returns those of seqs that none of the subscriptions needs, and that no open transaction is cancelling.
func (t *change) unneeded(ctx context.Context, subscriptions []*reader, seqs []int64, needs func(*delivery) bool) ([]int64, error) {
	for _, r := range subscriptions {
		found, err := r.deliveriesOf(ctx, seqs)
		if err != nil {
			return nil, err
		}
		needed := make(map[int64]bool, len(found))
		for i := range found {
			needed[found[i].record.Seq] = needs(&found[i])
		}
		seqs = slices.DeleteFunc(seqs, func(seq int64) bool { return needed[seq] })
	}
	if len(seqs) == 0 {
		return nil, nil
	}
	return t.tx.Reserve(ctx, seqs)
}
