package pgstore_test

import (
	"cmp"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

// model is what a store of one topic should do, written with no thought of
// cost: it has no gates and no indexes, and looks at every message every time.
type model struct {
	now    time.Duration
	rows   []*row // oldest first
	leases []*modelLease
	paused map[string]time.Duration
}

type row struct {
	id, key            string
	priority           int
	status             outbox.Status
	reason             string
	attempts, expiries int
	// uncommitted hides it, though it has its place in the order.
	uncommitted bool
	// A claim of its key may take it from available on, and it makes its key due from due on.
	available, due, changed time.Duration
}

type modelLease struct {
	rows        []*row
	expires     time.Duration
	alone       bool
	maxAttempts int
}

func (m *model) where(keep func(*row) bool) []*row {
	return slices.DeleteFunc(slices.Clone(m.rows), func(r *row) bool { return r.uncommitted || !keep(r) })
}

func (m *model) enqueue(message outbox.Message, delay time.Duration) (stored bool) {
	if slices.ContainsFunc(m.rows, func(r *row) bool { return r.id == message.ID }) {
		return false
	}
	m.rows = append(m.rows, &row{
		id: message.ID, key: message.Key, priority: message.Priority, status: outbox.StatusPending,
		available: m.now + delay, due: m.now + delay + message.Linger, changed: m.now,
	})
	return true
}

func byPriority(rows []*row) []*row {
	slices.SortStableFunc(rows, func(a, b *row) int { return cmp.Compare(b.priority, a.priority) })
	return rows
}

// ofKey returns what a claim of the key would take, with no limit.
func (m *model) ofKey(key string, ordered bool) []*row {
	waits := func(r *row) bool { return r.status != outbox.StatusPending || r.available > m.now }
	open := m.where(func(r *row) bool { return r.key == key && r.status != outbox.StatusAcked })
	if m.paused[key] > m.now || slices.ContainsFunc(open, func(r *row) bool { return r.status == outbox.StatusClaimed }) {
		return nil
	}
	if !ordered {
		return byPriority(slices.DeleteFunc(open, waits))
	}
	if i := slices.IndexFunc(open, waits); i >= 0 {
		return open[:i]
	}
	return open
}

// claim leaves the order of turns to the store's own suite. Under PerKey it takes the
// key of the message that the store chose, provided that no other has a higher priority.
func (m *model) claim(req outbox.ClaimRequest, chosen outbox.Message) (lease *modelLease, alone bool) {
	m.expire(0)
	due := byPriority(m.where(func(r *row) bool {
		return r.status == outbox.StatusPending && r.due <= m.now && (r.key == "" || len(m.ofKey(r.key, req.Ordered)) > 0)
	}))
	if i := slices.IndexFunc(due, func(r *row) bool {
		return r.priority == due[0].priority && (r.id == chosen.ID || r.key != "" && r.key == chosen.Key)
	}); req.PerKey && i > 0 {
		due = due[i:]
	}
	var batch []*row
	for _, r := range due {
		switch {
		case req.PerKey && len(batch) > 0:
		case r.key == "":
			batch = append(batch, r)
		case !slices.ContainsFunc(batch, func(taken *row) bool { return taken.key == r.key }):
			batch = append(batch, m.ofKey(r.key, req.Ordered)...)
		}
	}
	batch = batch[:min(len(batch), req.Limit)]
	switch i := slices.IndexFunc(batch, func(r *row) bool { return r.expiries >= 2 }); {
	case i == 0 && req.Idle:
		batch, alone = batch[:1], true
	case i >= 0:
		batch, alone = batch[:i], i == 0
	}
	lease = &modelLease{rows: batch, expires: m.now + req.TTL, alone: alone, maxAttempts: req.MaxAttempts}
	for _, r := range batch {
		r.status = outbox.StatusClaimed
	}
	if len(batch) > 0 {
		m.leases = append(m.leases, lease)
	}
	return lease, alone
}

func (m *model) holds(lease *modelLease) bool { return slices.Contains(m.leases, lease) }

func (m *model) finish(lease *modelLease, outcomes []outbox.Outcome) {
	m.leases = slices.DeleteFunc(m.leases, func(l *modelLease) bool { return l == lease })
	for i, r := range lease.rows {
		m.record(r, outcomes[i])
	}
}

func (m *model) record(r *row, o outbox.Outcome) {
	r.status, r.reason, r.changed = o.Status, o.Reason, m.now
	r.available, r.due = m.now+o.Delay, m.now+o.Delay
	if o.Spent {
		r.attempts++
	}
}

func (m *model) expire(age time.Duration) (freed int) {
	for _, l := range slices.Clone(m.leases) {
		if l.expires+age > m.now {
			continue
		}
		o := outbox.Outcome{Status: outbox.StatusPending, Spent: l.alone}
		if l.alone && l.rows[0].attempts+1 >= l.maxAttempts {
			o.Status, o.Reason = outbox.StatusDead, outbox.ReasonLeaseExpired
		}
		m.finish(l, slices.Repeat([]outbox.Outcome{o}, len(l.rows)))
		for _, r := range l.rows {
			r.expiries++
			freed++
		}
	}
	return freed
}

func (m *model) revive(chosen func(*row) bool) int {
	rows := m.where(chosen)
	for _, r := range rows {
		if r.status != outbox.StatusHeld {
			r.attempts = 0
		}
		if r.status == outbox.StatusAcked {
			r.expiries = 0
		}
		m.record(r, outbox.Outcome{Status: outbox.StatusPending})
	}
	return len(rows)
}

func (m *model) remove(chosen func(*row) bool) int {
	before := len(m.rows)
	m.rows = slices.DeleteFunc(m.rows, func(r *row) bool { return !r.uncommitted && chosen(r) })
	return before - len(m.rows)
}
