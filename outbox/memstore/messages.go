package memstore

import (
	"cmp"
	"context"
	"iter"
	"math"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

func (t *topic) head() int64 {
	for m := range t.messages.from(all, bySeq(math.MaxInt64), true) {
		return m.Seq
	}
	return 0
}

func (t *topic) unread(c *driver.Cursor, m *driver.Record) bool {
	return m.Seq > c.Seq && c.Wants(m) && t.subscription(c.Name).rows[m.Seq] == nil
}

// copyOf returns a message that shares no memory with the stored one.
func copyOf(c *driver.Cursor, m *driver.Record, content bool) driver.Record {
	r := *m
	if r.Passed = m.Seq <= c.Seq; content {
		r.Message = m.Clone()
	} else {
		r.Payload, r.Headers = nil, nil
	}
	return r
}

func (t *topic) Read(_ context.Context, c *driver.Cursor, req driver.ReadRequest) (page driver.Page, err error) {
	collect := func(list string, after int64, limit, inline int) (found []driver.Record) {
		for m := range t.messages.from(list, bySeq(after+1), false) {
			if t.unread(c, m) {
				if found = append(found, copyOf(c, m, m.Size <= inline)); len(found) == limit {
					break
				}
			}
		}
		return found
	}
	return driver.Page{Next: collect(all, c.Seq, req.Limit, req.Inline), Through: t.head(), Urgent: collect(urgent, req.Scout, req.Chunk, -1)}, nil
}

func (t *topic) Find(_ context.Context, c *driver.Cursor, f driver.Filter) (found []driver.Record, err error) {
	if f.Seqs == nil && f.IDs == nil {
		for m := range t.matching(c, f) {
			if found = append(found, copyOf(c, m, f.Content)); len(found) == f.Limit {
				break
			}
		}
		return found, nil
	}
	seqs := slices.Clone(f.Seqs)
	for _, id := range f.IDs {
		if m := t.log.byID[id]; m != nil {
			seqs = append(seqs, m.Seq)
		}
	}
	for _, seq := range seqs {
		if m := t.messages.get(all, bySeq(seq)); m != nil {
			found = append(found, copyOf(c, m, f.Content))
		}
	}
	slices.SortFunc(found, func(a, b driver.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	return found, nil
}

// matching goes through the shortest list that has all the filter's messages.
func (t *topic) matching(c *driver.Cursor, f driver.Filter) iter.Seq[*driver.Record] {
	if f.Unread {
		f.After = max(f.After, c.Seq)
	}
	start := bySeq(f.After + 1)
	if f.Newest {
		start = bySeq(f.Before - 1)
	}
	source := t.messages.from(all, start, f.Newest)
	if f.Status != "" {
		source = func(yield func(*driver.Record) bool) {
			for row := range t.subscription(c.Name).lists.from(ofStatus+string(f.Status), start, f.Newest) {
				if m := t.messages.get(all, bySeq(row.Seq)); m != nil && !yield(m) {
					return
				}
			}
		}
	} else if f.Key != "" {
		source = t.messages.from(ofKey+f.Key, start, f.Newest)
	}
	return func(yield func(*driver.Record) bool) {
		for m := range source {
			matches := (f.Key == "" || m.Key == f.Key) && (f.Type == "" || m.Type == f.Type) && (!f.Unread || t.unread(c, m))
			if m.Seq <= f.After || m.Seq >= f.Before || matches && !yield(m) {
				return
			}
		}
	}
}

func (t *topic) Count(_ context.Context, c *driver.Cursor, except []int64, now int64) (driver.Counts, error) {
	counts := driver.Counts{Of: map[outbox.Status]int{}, Oldest: math.MaxInt64}
	except = slices.Sorted(slices.Values(except))
	for _, f := range []driver.Filter{{Unread: true}, {Status: outbox.StatusPending}, {Status: outbox.StatusHeld}, {Status: outbox.StatusDead}} {
		f.Before = math.MaxInt64
		status := cmp.Or(f.Status, outbox.StatusPending)
		for m := range t.matching(c, f) {
			if _, left := slices.BinarySearch(except, m.Seq); left {
				continue
			}
			if counts.Of[status]++; status != outbox.StatusPending {
				continue
			}
			counts.Oldest = min(counts.Oldest, max(m.EnqueuedAt.UnixMicro(), m.AvailableAt.UnixMicro()))
			if m.AvailableAt.UnixMicro() > max(now, m.EnqueuedAt.UnixMicro()) {
				counts.Scheduled++
			}
		}
	}
	return counts, nil
}

func (t *topic) Delete(_ context.Context, seqs []int64) error {
	for _, seq := range seqs {
		m := t.messages.get(all, bySeq(seq))
		for _, list := range listsOf(m) {
			t.messages.remove(list, bySeq(seq), "")
		}
		delete(t.log.byID, m.ID)
		for _, s := range t.subscriptions {
			s.removeRow(seq) // A store deletes only what is open in no subscription, so no key needs waking.
		}
	}
	return nil
}

func (t *topic) Deletions(context.Context, *driver.Cursor) ([]int64, error) { return nil, nil }
