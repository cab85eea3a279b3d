package memstore

import (
	"cmp"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// record is a stored message.
type record struct {
	outbox.Entry
	seq      int64
	expiries int
	lease    *lease
	deleted  bool
	key      *key // nil if it has none, or is acked

	// From notBefore a pending record is available: a claim of its key takes it
	// along. From DueAt it also causes a claim. Its timer is the next of those to come.
	notBefore, timer time.Time
	available        bool
	// place orders it among the ready records of its priority.
	place int64
}

func (r *record) entry() outbox.Entry {
	e := r.Entry
	e.Message = e.Clone()
	if r.lease != nil {
		e.LeaseExpiresAt = r.lease.expires
	}
	return e
}

func bySeq(a, b *record) int      { return cmp.Compare(a.seq, b.seq) }
func byPriority(a, b *record) int { return cmp.Or(cmp.Compare(b.Priority, a.Priority), bySeq(a, b)) }
func byTimer(a, b *record) int    { return cmp.Or(a.timer.Compare(b.timer), bySeq(a, b)) }

func byPlace(a, b *record) int {
	return cmp.Or(cmp.Compare(b.Priority, a.Priority), cmp.Compare(a.place, b.place))
}

// key holds the records of one key that are not acked.
type key struct {
	name                 string
	open, available, due *heapOf[record]
	leased               bool
	// front is the one due record that stands for the key in queue.ready, if any.
	front *record
	// turn is the place to which its last batch under PerKey sent it back.
	turn int64
}

type pause struct {
	key  string
	ends time.Time
}

// queue is one topic. A claim looks only at ready, which holds the due records
// that have no key and one record for each key that may be claimable. So its
// cost does not depend on how many records are delayed or stuck behind a key.
type queue struct {
	all     []*record // oldest first, with some that are deleted
	deleted int

	ready, timers *heapOf[record]
	keys          map[string]*key
	pauses        map[string]*pause
	pauseEnds     *heapOf[pause]
	leases        []*lease
	// These say that ready has been shaped by claims that were Ordered, or PerKey.
	ordered, turns bool

	lastSuccess, lastError time.Time
}

func newQueue() *queue {
	return &queue{
		ready: newHeap(byPlace), timers: newHeap(byTimer), keys: map[string]*key{},
		pauses: map[string]*pause{}, pauseEnds: newHeap(func(a, b *pause) int { return a.ends.Compare(b.ends) }),
	}
}

func (q *queue) add(m outbox.Message, seq int64, now time.Time) *record {
	if m.OccurredAt.IsZero() {
		m.OccurredAt = now
	}
	if m.AvailableAt.IsZero() {
		m.AvailableAt = now
	}
	r := &record{Entry: outbox.Entry{Message: m, EnqueuedAt: now}, seq: seq, place: seq}
	q.joinKey(r)
	q.all = append(q.all, r)
	r.Status, r.ChangedAt, r.notBefore = outbox.StatusPending, now, later(now, m.AvailableAt)
	r.DueAt = r.notBefore.Add(m.Linger)
	q.schedule(r, now)
	return r
}

// remove deletes a record that is not claimed. The slice of all is compacted
// only once it is half empty, so that a deletion costs little on average.
func (q *queue) remove(r *record) {
	q.unschedule(r)
	q.leaveKey(r)
	r.deleted, r.Entry = true, outbox.Entry{}
	if q.deleted++; 2*q.deleted > len(q.all) {
		q.all, q.deleted = slices.DeleteFunc(q.all, func(r *record) bool { return r.deleted }), 0
	}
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
	r.available = !r.notBefore.After(now)
	if r.available && r.key != nil {
		r.key.available.add(r)
	}
	switch {
	case !r.available:
		r.timer = r.notBefore
		q.timers.add(r)
	case r.DueAt.After(now):
		r.timer = r.DueAt
		q.timers.add(r)
	case r.key != nil:
		r.key.due.add(r)
	default:
		q.ready.add(r)
	}
	q.offer(r.key)
}

func (q *queue) unschedule(r *record) {
	r.available = false
	q.ready.remove(r)
	q.timers.remove(r)
	if r.key != nil {
		r.key.available.remove(r)
		r.key.due.remove(r)
	}
}

// offer puts a key's best due record among the ready, unless the key is leased
// or paused. It follows every change to a key or its records.
func (q *queue) offer(k *key) {
	if k == nil {
		return
	}
	q.ready.remove(k.front)
	if k.front = k.due.first(); k.front != nil && !k.leased && q.pauses[k.name] == nil {
		k.front.place = max(k.front.seq, k.turn)
		q.ready.add(k.front)
	}
}

func (q *queue) joinKey(r *record) {
	if r.Key == "" {
		return
	}
	if q.keys[r.Key] == nil {
		q.keys[r.Key] = &key{name: r.Key, open: newHeap(bySeq), available: newHeap(byPriority), due: newHeap(byPriority)}
	}
	r.key = q.keys[r.Key]
	r.key.open.add(r)
}

// leaveKey stops a record from keeping back those behind it.
func (q *queue) leaveKey(r *record) {
	if r.key == nil {
		return
	}
	if r.key.open.remove(r); r.key.open.Len() == 0 {
		delete(q.keys, r.Key)
	}
	q.offer(r.key)
	r.key = nil
}

func (q *queue) pause(name string, ends time.Time) {
	if p := q.pauses[name]; p != nil {
		ends = later(ends, p.ends)
		q.pauseEnds.remove(p)
	}
	q.pauses[name] = &pause{key: name, ends: ends}
	q.pauseEnds.add(q.pauses[name])
	q.offer(q.keys[name])
}

func (q *queue) resume(name string) {
	q.pauseEnds.remove(q.pauses[name])
	delete(q.pauses, name)
	q.offer(q.keys[name])
}

// promote acts on the delays and pauses that have ended.
func (q *queue) promote(now time.Time) {
	for r := q.timers.first(); r != nil && !r.timer.After(now); r = q.timers.first() {
		q.schedule(r, now)
	}
	for p := q.pauseEnds.first(); p != nil && !p.ends.After(now); p = q.pauseEnds.first() {
		q.resume(p.key)
	}
}

func (q *queue) nextDue(now time.Time) time.Duration {
	var waits []time.Duration
	if r := q.timers.first(); r != nil {
		waits = append(waits, r.timer.Sub(now))
	}
	if p := q.pauseEnds.first(); p != nil {
		waits = append(waits, p.ends.Sub(now))
	}
	for _, l := range q.leases {
		waits = append(waits, l.expires.Sub(now))
	}
	if len(waits) == 0 {
		return 0
	}
	return slices.Min(waits)
}
