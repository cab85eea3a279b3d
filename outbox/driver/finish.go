package driver

import (
	"context"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// expiredAlone is the last error of a suspect whose lease expired while it was
// the only message in it. No other expiry spends an attempt.
const expiredAlone = "the lease expired while the message ran alone: it may be killing its process"

// An ending is a lease and the outcome of each of its messages. One that has expired has no outcomes.
type ending struct {
	*lease
	outcomes []outbox.Outcome
	// part says that it is only some messages of a lease that stays open.
	part bool
}

func (e ending) acks(i int) bool {
	return e.acked[i] || e.outcomes != nil && e.outcomes[i].Status == outbox.StatusAcked
}

// finish records the outcomes of the calls that still hold their leases.
func (t *change) finish(ctx context.Context, calls []*call) error {
	var endings []ending
	for _, c := range calls {
		i := slices.IndexFunc(t.leases, func(l *lease) bool { return l.Token == c.lease.Token && len(l.Seqs) == len(c.outcomes) })
		if i < 0 {
			c.err = outbox.ErrLeaseLost
			continue
		}
		e := ending{lease: t.leases[i], outcomes: c.outcomes}
		if slices.ContainsFunc(c.outcomes, stays) {
			e = t.divide(e.lease, c)
		} else {
			t.leases = slices.Delete(t.leases, i, i+1)
		}
		c.ended, endings = e.lease, append(endings, e)
	}
	return t.end(ctx, endings)
}

func stays(o outbox.Outcome) bool { return o.Status == outbox.StatusClaimed }

// divide leaves in a lease the messages that stay claimed, with their keys, and returns the others.
// Both keep their places in Seqs, where 0 stands for a message of the other part.
func (t *change) divide(l *lease, c *call) ending {
	part, kept := new(*l), map[keyName]bool{}
	part.Seqs, l.Seqs = slices.Clone(l.Seqs), slices.Clone(l.Seqs)
	for i, o := range c.outcomes {
		if stays(o) {
			part.Seqs[i], kept[keyName(c.lease.Entries[i].Key)] = 0, true
		} else {
			l.Seqs[i] = 0
		}
	}
	keys, runs := l.Keys, l.Runs
	l.Keys, l.Runs, part.Keys, part.Runs = nil, nil, nil, nil
	for i, name := range keys {
		to := part
		if kept[name] {
			to = l
		}
		if to.Keys = append(to.Keys, name); runs != nil {
			to.Runs = append(to.Runs, runs[i])
		}
	}
	l.ExpiresAt, l.Memo = t.now+l.TTL, encode(l.terms)
	t.changeLease(l.Lease)
	return ending{lease: part, outcomes: c.outcomes, part: true}
}

func (t *change) changeLease(l Lease) {
	t.changed = append(slices.DeleteFunc(t.changed, func(other Lease) bool { return other.ID == l.ID }), l)
}

// expire frees the leases that had expired by a time, and counts their messages.
func (t *change) expire(ctx context.Context, by int64) (freed int, err error) {
	var ids []int64
	for _, l := range t.leases {
		if l.ExpiresAt <= by {
			ids = append(ids, l.ID)
		}
	}
	if ids == nil {
		return 0, nil
	}
	if ids, err = t.tx.Seize(ctx, &t.Cursor, ids, by); err != nil {
		return 0, err
	}
	var endings []ending
	t.leases = slices.DeleteFunc(t.leases, func(l *lease) bool {
		seized := slices.Contains(ids, l.ID)
		if seized {
			endings, freed = append(endings, ending{lease: l}), freed+len(l.messages())
		}
		return seized
	})
	return freed, t.end(ctx, endings)
}

// end frees the leases' keys. A message gets a row unless it was acked and its lease, which ends with it, is the record.
func (t *change) end(ctx context.Context, endings []ending) error {
	if err := t.noteAcked(ctx, endings); err != nil {
		return err
	}
	var (
		names  []string
		waited []int64
	)
	for _, e := range endings {
		t.hold(e.lease, false)
		for _, name := range e.Keys {
			if e.PerKey || t.Keys > 0 || e.Runs != nil {
				names = append(names, string(name))
			}
		}
		if e.Rows > 0 {
			waited = append(waited, e.messages()...)
		}
	}
	if err := t.needKeys(ctx, slices.Values(names)); err != nil {
		return err
	}
	if _, err := t.needRows(ctx, waited); err != nil {
		return err
	}
	if err := t.setAsideUnacked(ctx, endings); err != nil {
		return err
	}
	for _, e := range endings {
		for i, seq := range e.Seqs {
			if seq != 0 && e.acks(i) {
				t.Succeeded = t.now
			}
			if r := t.rows[seq]; r != nil { // Otherwise it was acked at once, or has been deleted.
				t.record(r, e, i)
			}
		}
		if e.PerKey && len(e.Keys) > 0 {
			t.keys[string(e.Keys[0])].Behind = t.head
		}
		t.spend(e)
		if !e.part {
			e.EndedAt = t.now
			t.changeLease(e.Lease)
		}
	}
	return nil
}

func (t *change) setAsideUnacked(ctx context.Context, endings []ending) error {
	var seqs []int64
	for _, e := range endings {
		for i, seq := range e.Seqs {
			if seq != 0 && (e.part || !e.acks(i)) && t.rows[seq] == nil {
				seqs = append(seqs, seq)
			}
		}
	}
	if seqs == nil {
		return nil
	}
	found, err := t.tx.Find(ctx, &t.Cursor, Filter{Seqs: seqs})
	if err == nil {
		_, err = t.holdRecords(ctx, found, true)
	}
	return err
}

// record gives a row the outcome of the lease's message i.
func (t *change) record(r *row, e ending, i int) {
	o := outbox.Outcome{Status: outbox.StatusPending}
	if e.acked[i] {
		o.Status = outbox.StatusAcked
	} else if e.outcomes != nil {
		o = e.outcomes[i]
	} else if r.Expiries++; e.Alone {
		o.Spent, o.Error, o.Code = true, expiredAlone, outbox.ReasonLeaseExpired
		if r.Attempts+1 >= e.MaxAttempts {
			o.Status, o.Reason = outbox.StatusDead, outbox.ReasonLeaseExpired
		}
	}
	t.set(r, o.Status, micros.Of(max(0, o.Delay)))
	t.pause(r.key, micros.Of(o.Pause))
	r.taken, r.ClaimedBy = false, e.Owner
	if o.Status == outbox.StatusHeld || o.Status == outbox.StatusDead {
		r.Reason = o.Reason
	}
	if o.Spent {
		r.Attempts++
	}
	if o.Error != "" && o.Status != outbox.StatusAcked {
		r.Error, r.Code, t.Failed = o.Error, o.Code, t.now
	}
}

// UnclaimStuck implements [outbox.Admin].
func (s *Store) UnclaimStuck(ctx context.Context, topic string, olderThan time.Duration) (int, error) {
	return s.operate(ctx, topic, func(ctx context.Context, t *change) (int, error) {
		return t.expire(ctx, t.now-micros.Of(max(0, olderThan)))
	})
}
