package memstore

import (
	"container/list"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

type record struct {
	outbox.Entry
	seq      int64
	expiries int
	lease    *lease

	// A pending record may be swept along from notBefore, and is due from DueAt.
	// Its timer is the next of those to come.
	notBefore, timer time.Time
	sweepable        bool

	key   *key // nil if it has none, or is acked
	place *list.Element
}

func (r *record) entry() outbox.Entry {
	e := r.Entry
	e.Message = e.Clone()
	if r.lease != nil {
		e.LeaseExpiresAt = r.lease.expires
	}
	return e
}

// key holds the records of one key that are not acked.
type key struct {
	open      list.List   // all of them, oldest first
	sweepable *recordHeap // those that a claim of the key may take
	parked    *recordHeap // those that are due, but were met while the key was busy or blocked
	busy      bool
}

type lease struct {
	token   string
	records []*record
	expires time.Time
	alone   bool
	request outbox.ClaimRequest
}

// queue is one topic. A pending record is in ready, in timers or parked with its
// key, so a claim never steps twice over one that it cannot take.
type queue struct {
	all           []*record
	ready, timers *recordHeap
	keys          map[string]*key
	leases        []*lease
	ordered       bool

	lastSuccess, lastError time.Time
}

func newQueue() *queue {
	return &queue{ready: newHeap(byPriority), timers: newHeap(byTimer), keys: map[string]*key{}}
}

func (q *queue) add(m outbox.Message, seq int64, now time.Time) *record {
	if m.OccurredAt.IsZero() {
		m.OccurredAt = now
	}
	if m.AvailableAt.IsZero() {
		m.AvailableAt = now
	}
	r := &record{Entry: outbox.Entry{Message: m, EnqueuedAt: now}, seq: seq}
	if m.Key != "" {
		if q.keys[m.Key] == nil {
			q.keys[m.Key] = &key{sweepable: newHeap(byPriority), parked: newHeap(byPriority)}
		}
		r.key = q.keys[m.Key]
		r.place = r.key.open.PushBack(r)
	}
	q.all = append(q.all, r)
	r.Status, r.ChangedAt, r.notBefore = outbox.StatusPending, now, later(now, m.AvailableAt)
	r.DueAt = r.notBefore.Add(m.Linger)
	q.schedule(r, now)
	return r
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// schedule files a pending record by its times.
func (q *queue) schedule(r *record, now time.Time) {
	q.unschedule(r)
	r.sweepable = !r.notBefore.After(now)
	if r.sweepable && r.key != nil {
		r.key.sweepable.add(r)
	}
	switch {
	case !r.sweepable:
		r.timer = r.notBefore
		q.timers.add(r)
	case r.DueAt.After(now):
		r.timer = r.DueAt
		q.timers.add(r)
	default:
		q.ready.add(r)
	}
}

func (q *queue) unschedule(r *record) {
	r.sweepable = false
	q.ready.remove(r)
	q.timers.remove(r)
	if r.key != nil {
		r.key.sweepable.remove(r)
		r.key.parked.remove(r)
	}
}

// unpark makes a key compete for a claim again. Its best record is enough,
// since claiming that sweeps the others along.
func (q *queue) unpark(k *key) {
	if k == nil || k.parked.Len() == 0 {
		return
	}
	r := k.parked.first()
	k.parked.remove(r)
	q.ready.add(r)
}

// leaveKey stops a record from keeping back those behind it.
func (q *queue) leaveKey(r *record) {
	if r.key == nil {
		return
	}
	if r.key.open.Remove(r.place); r.key.open.Len() == 0 {
		delete(q.keys, r.Key)
	}
	r.key, r.place = nil, nil
}

func (q *queue) promote(now time.Time) {
	for r := q.timers.first(); r != nil && !r.timer.After(now); r = q.timers.first() {
		q.schedule(r, now)
		q.unpark(r.key)
	}
}

// pick returns the next batch without claiming it.
func (q *queue) pick(req outbox.ClaimRequest) []*record {
	if q.ordered && !req.Ordered {
		for _, k := range q.keys {
			q.unpark(k)
		}
	}
	q.ordered = req.Ordered

	var batch, met []*record
	taken := map[*key]bool{}
	for len(batch) < req.Limit && (len(batch) == 0 || !req.PerKey) && q.ready.Len() > 0 {
		r := q.ready.first()
		q.ready.remove(r)
		if r.key == nil {
			batch = append(batch, r)
		} else if !taken[r.key] {
			due := r.key.due(req.Ordered, req.Limit-len(batch))
			if len(due) == 0 {
				r.key.parked.add(r)
				continue
			}
			batch, taken[r.key] = append(batch, due...), true
		}
		met = append(met, r)
	}
	q.ready.add(met...)
	return batch
}

func (k *key) due(ordered bool, limit int) []*record {
	if k.busy {
		return nil
	}
	if !ordered {
		return k.sweepable.top(limit)
	}
	var records []*record
	for e := k.open.Front(); e != nil && len(records) < limit; e = e.Next() {
		r, _ := e.Value.(*record)
		if !r.sweepable {
			break
		}
		records = append(records, r)
	}
	return records
}

func (q *queue) lease(l *lease, now time.Time) {
	q.leases = append(q.leases, l)
	for _, r := range l.records {
		q.unschedule(r)
		r.Status, r.ChangedAt, r.DueAt, r.ClaimedBy, r.lease = outbox.StatusClaimed, now, time.Time{}, l.request.Owner, l
		if r.key != nil {
			r.key.busy = true
		}
	}
}

func (q *queue) finish(l *lease, outcomes []outbox.Outcome, now time.Time) {
	q.leases = slices.DeleteFunc(q.leases, func(other *lease) bool { return other == l })
	for i, r := range l.records {
		if r.key != nil && r.key.busy {
			r.key.busy = false
			q.unpark(r.key)
		}
		q.apply(r, outcomes[i], now)
	}
}

func (q *queue) apply(r *record, o outbox.Outcome, now time.Time) {
	r.Status, r.ChangedAt, r.Reason, r.lease = o.Status, now, o.Reason, nil
	if o.Spent {
		r.Attempts++
	}
	if o.Error != "" {
		r.LastError, r.ErrorCode = o.Error, o.Code
	}
	switch o.Status {
	case outbox.StatusPending:
		r.notBefore, r.DueAt = now.Add(o.Delay), now.Add(o.Delay)
		q.schedule(r, now)
	case outbox.StatusAcked:
		q.leaveKey(r)
	default:
	}
}

// expire frees the leases that ended by cutoff, and counts their records.
func (q *queue) expire(cutoff, now time.Time) (freed int) {
	for _, l := range slices.Clone(q.leases) {
		if l.expires.After(cutoff) {
			continue
		}
		o := outbox.Outcome{Status: outbox.StatusPending}
		if l.alone {
			o.Spent, o.Error, o.Code = true, backend.ExpiredAlone, outbox.ReasonLeaseExpired
			if l.records[0].Attempts+1 >= l.request.MaxAttempts {
				o.Status, o.Reason = outbox.StatusDead, outbox.ReasonLeaseExpired
			}
		}
		for _, r := range l.records {
			r.expiries++
		}
		q.finish(l, slices.Repeat([]outbox.Outcome{o}, len(l.records)), now)
		freed += len(l.records)
	}
	return freed
}

func (q *queue) nextDue(now time.Time) time.Duration {
	var waits []time.Duration
	if r := q.timers.first(); r != nil {
		waits = append(waits, r.timer.Sub(now))
	}
	for _, l := range q.leases {
		waits = append(waits, l.expires.Sub(now))
	}
	if len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}
