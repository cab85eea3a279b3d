package memstore

import (
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

type lease struct {
	token   string
	records []*record
	expires time.Time
	// alone says that it holds a single suspect, which its expiry then blames.
	alone   bool
	request outbox.ClaimRequest
}

// pick returns the next batch without claiming it.
func (q *queue) pick(req outbox.ClaimRequest) []*record {
	q.adopt(req)
	var batch, met []*record
	for len(batch) < req.Limit && (len(batch) == 0 || !req.PerKey) && q.ready.Len() > 0 {
		r := q.ready.first()
		q.ready.remove(r)
		taken := []*record{r}
		if r.key != nil {
			taken = r.key.claimable(req.Ordered, req.Limit-len(batch))
		}
		// A key whose oldest record keeps back the rest stays out until it changes.
		if len(taken) > 0 {
			batch, met = append(batch, taken...), append(met, r)
		}
	}
	q.ready.add(met...)

	budget := driver.Budget{Max: req.MaxBytes}
	if i := slices.IndexFunc(batch, func(r *record) bool { return !budget.Take(driver.Size(r.Message)) }); i >= 0 {
		return batch[:i]
	}
	return batch
}

// adopt offers every key afresh if earlier claims followed a rule that req does not.
func (q *queue) adopt(req outbox.ClaimRequest) {
	if q.ordered && !req.Ordered || q.turns && !req.PerKey {
		for _, k := range q.keys {
			if !req.PerKey {
				k.turn = 0
			}
			q.offer(k)
		}
	}
	q.ordered, q.turns = req.Ordered, q.turns && req.PerKey
}

func (k *key) claimable(ordered bool, limit int) []*record {
	from := k.available
	if ordered {
		from = k.open
	}
	return from.top(limit, func(r *record) bool { return r.available })
}

func (q *queue) lease(l *lease, now time.Time) {
	q.leases = append(q.leases, l)
	for _, r := range l.records {
		q.unschedule(r)
		r.Status, r.ChangedAt, r.DueAt, r.ClaimedBy, r.lease = outbox.StatusClaimed, now, time.Time{}, l.request.Owner, l
		if r.key != nil {
			r.key.leased = true
			q.offer(r.key)
		}
	}
}

// sendBack puts the key of a PerKey lease at the given place, behind all that is due.
func (q *queue) sendBack(l *lease, place int64) {
	if k := l.records[0].key; k != nil && l.request.PerKey {
		k.turn, q.turns = place, true
	}
}

func (q *queue) finish(l *lease, outcomes []outbox.Outcome, now time.Time) {
	q.leases = slices.DeleteFunc(q.leases, func(other *lease) bool { return other == l })
	for i, r := range l.records {
		if r.key != nil {
			r.key.leased = false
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
		q.offer(r.key)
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
			o.Spent, o.Error, o.Code = true, driver.ExpiredAlone, outbox.ReasonLeaseExpired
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
