package memstore

import (
	"context"
	"maps"
	"slices"
	"strconv"

	"github.com/patrolsync/patrolsync/outbox/driver"
)

// subscription is all that one subscription has stored.
type subscription struct {
	cursor driver.Cursor
	rows   map[int64]*driver.Row
	// lists has each row in the places that placesOf gives.
	lists  index[*driver.Row]
	keys   map[string]*driver.Key
	queue  index[*driver.Key]
	leases map[int64]*driver.Lease
	// reaches has the leases by their Reach.
	reaches index[*driver.Lease]
}

// The lists of a subscription's rows, besides the lines of each key.
const (
	timers   = "timers"
	ofStatus = "status "
)

func lineOf(key string, line driver.Line) string { return strconv.Itoa(int(line)) + key }

func placesOf(r *driver.Row, visit func(list string, place driver.Place)) {
	visit(timers, r.Timer())
	visit(ofStatus+string(r.Status), bySeq(r.Seq))
	for _, line := range []driver.Line{driver.Open, driver.Due, driver.Lingering} {
		visit(lineOf(r.Key, line), r.In(line))
	}
}

func (s *subscription) removeRow(seq int64) {
	if r := s.rows[seq]; r != nil {
		placesOf(r, func(list string, place driver.Place) { s.lists.remove(list, place, "") })
		delete(s.rows, seq)
	}
}

func byReach(l *driver.Lease) driver.Place { return driver.Place{Major: l.Reach, Minor: l.ID} }

func (s *subscription) removeLease(l *driver.Lease) {
	s.reaches.remove("", byReach(l), "")
	delete(s.leases, l.ID)
}

func (t *topic) subscription(name string) *subscription {
	if t.subscriptions[name] == nil {
		t.subscriptions[name] = &subscription{
			cursor: driver.Cursor{Name: name}, rows: map[int64]*driver.Row{}, keys: map[string]*driver.Key{}, leases: map[int64]*driver.Lease{},
			lists: newIndex[*driver.Row](), queue: newIndex[*driver.Key](), reaches: newIndex[*driver.Lease](),
		}
	}
	return t.subscriptions[name]
}

// among returns the values that these keys have.
func among[K comparable, V any](all map[K]*V, keys []K) (some []V) {
	for _, key := range keys {
		if v := all[key]; v != nil {
			some = append(some, *v)
		}
	}
	return some
}

func (t *topic) State(_ context.Context, name string) (driver.State, error) {
	s := t.subscription(name)
	return driver.State{Cursor: s.cursor, Leases: among(s.leases, s.cursor.Leases), Now: t.log.now().UnixMicro(), Head: t.head()}, nil
}

func (t *topic) Subscriptions(context.Context) ([]string, error) {
	names := slices.Sorted(maps.Keys(t.subscriptions))
	return slices.DeleteFunc(names, func(name string) bool { return t.subscriptions[name].cursor.Memo == "" }), nil
}

func (t *topic) Rows(_ context.Context, c *driver.Cursor, seqs []int64) ([]driver.Row, error) {
	return among(t.subscription(c.Name).rows, seqs), nil
}

func (t *topic) Timers(_ context.Context, c *driver.Cursor, from driver.Place, until int64, limit int) ([]driver.Row, error) {
	return first(t.subscription(c.Name).lists.from(timers, from, false), limit, func(r *driver.Row) bool { return r.Wake <= until }), nil
}

func (t *topic) Lines(_ context.Context, c *driver.Cursor, stretches []driver.Stretch) (lines [][]driver.Row, err error) {
	for _, s := range stretches {
		lines = append(lines, first(t.subscription(c.Name).lists.from(lineOf(s.Key, s.Line), s.From, false), s.Limit, nil))
	}
	return lines, nil
}

func (t *topic) Keys(_ context.Context, c *driver.Cursor, names []string) ([]driver.Key, error) {
	return among(t.subscription(c.Name).keys, names), nil
}

func (t *topic) Queue(_ context.Context, c *driver.Cursor, from driver.Place, last int64, limit int) ([]driver.Key, error) {
	return first(t.subscription(c.Name).queue.from("", from, false), limit, func(k *driver.Key) bool { return k.Queued.Major <= last }), nil
}

func (t *topic) Leases(_ context.Context, c *driver.Cursor, seqs []int64) (found []driver.Lease, err error) {
	var reach int64
	for _, seq := range slices.Sorted(slices.Values(seqs)) {
		if seq <= reach {
			continue
		}
		for l := range t.subscription(c.Name).reaches.from("", driver.Place{Major: seq}, false) {
			if reach >= seq && l.Reach > reach {
				break
			}
			found, reach = append(found, *l), l.Reach
		}
	}
	return found, nil
}

func (t *topic) Acked(context.Context, *driver.Cursor, *driver.Lease, []int64) ([]int64, error) {
	return nil, nil
}

func (t *topic) Reserve(_ context.Context, seqs []int64) ([]int64, error) { return seqs, nil }

func (t *topic) Seize(_ context.Context, _ *driver.Cursor, ids []int64, _ int64) ([]int64, error) {
	return ids, nil
}

func (t *topic) Save(_ context.Context, c *driver.Cursor, changes driver.Changes) error {
	if c.ID == 0 {
		t.log.counter++
		c.ID = t.log.counter
	}
	s := t.subscription(c.Name)
	s.cursor = *c
	for _, seq := range changes.Gone {
		s.removeRow(seq)
	}
	for _, r := range changes.Rows {
		s.rows[r.Seq] = &r
		placesOf(&r, func(list string, place driver.Place) { s.lists.put(list, place, "", &r) })
	}
	for _, k := range changes.Keys {
		if old := s.keys[k.Name]; old != nil {
			s.queue.remove("", old.Queued, k.Name)
		}
		s.queue.put("", k.Queued, k.Name, &k)
		if s.keys[k.Name] = &k; k.Memo == "" {
			delete(s.keys, k.Name)
		}
	}
	for _, l := range slices.Concat(changes.Begun, changes.Changed) {
		s.reaches.put("", byReach(&l), "", &l)
		if s.leases[l.ID] = &l; l.EndedAt != 0 && l.Reach == 0 {
			s.removeLease(&l)
		}
	}
	return nil
}

func (t *topic) Prune(_ context.Context, c *driver.Cursor, after, through int64) error {
	s := t.subscription(c.Name)
	for _, l := range first(s.reaches.from("", driver.Place{Major: after + 1}, false), -1, func(l *driver.Lease) bool { return l.Reach <= through }) {
		if l.EndedAt != 0 && !slices.ContainsFunc(l.Seqs, func(seq int64) bool { return t.messages.get(all, bySeq(seq)) != nil }) {
			s.removeLease(&l)
		}
	}
	return nil
}

func (t *topic) Drop(_ context.Context, c *driver.Cursor) error {
	delete(t.subscriptions, c.Name)
	t.subscription(c.Name).cursor.ID = c.ID
	return nil
}
