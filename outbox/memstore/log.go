package memstore

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// log is a [driver.Log]. One transaction runs at a time.
type log struct {
	now      func() time.Time
	watchers driver.Watchers

	mu     sync.Mutex
	topics map[string]*topic
	byID   map[string]*driver.Record
	// counter numbers the messages and the subscriptions.
	counter int64
}

// topic is the messages of one topic and its subscriptions, and is the [driver.Tx] on them.
type topic struct {
	log *log
	// messages has each under the lists that listsOf gives.
	messages      index[*driver.Record]
	subscriptions map[string]*subscription
}

// The lists of a topic's messages. Each is in the order of seq.
const (
	all    = "all"
	urgent = "urgent"
	ofKey  = "key "
)

func listsOf(m *driver.Record) []string {
	lists := []string{all}
	if m.Priority > 0 {
		lists = append(lists, urgent)
	}
	if m.Key != "" {
		lists = append(lists, ofKey+m.Key)
	}
	return lists
}

func bySeq(seq int64) driver.Place { return driver.Place{Major: 1, Minor: seq} }

func (l *log) topic(name string) *topic {
	if l.topics[name] == nil {
		l.topics[name] = &topic{log: l, messages: newIndex[*driver.Record](), subscriptions: map[string]*subscription{}}
	}
	return l.topics[name]
}

// add stores a message, unless its id is taken.
func (l *log) add(m outbox.Message) bool {
	if l.byID[m.ID] != nil {
		return false
	}
	l.counter++
	r := &driver.Record{Message: m, Seq: l.counter, EnqueuedAt: l.now(), Size: driver.Size(m)}
	for _, at := range []*time.Time{&r.OccurredAt, &r.AvailableAt} {
		if at.IsZero() {
			*at = r.EnqueuedAt
		}
	}
	l.byID[m.ID] = r
	for _, list := range listsOf(r) {
		l.topic(m.Topic).messages.put(list, bySeq(r.Seq), "", r)
	}
	l.watchers.Signal(m.Topic)
	return true
}

func (l *log) Transact(ctx context.Context, topic, _ string, _ driver.Access, f func(context.Context, driver.Tx) error) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return f(ctx, l.topic(topic))
}

func (l *log) Renew(ctx context.Context, topic, name string, id int64, token string, ttl time.Duration) (bool, error) {
	if err := ctx.Err(); err != nil {
		return false, err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	lease := l.topic(topic).subscription(name).leases[id]
	if lease == nil || lease.Token != token || lease.EndedAt != 0 {
		return false, nil
	}
	lease.ExpiresAt = l.now().Add(ttl).UnixMicro()
	return true, nil
}

func (l *log) Topics(ctx context.Context) ([]string, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(l.topics)), func(name string) bool { return l.topics[name].head() == 0 }), ctx.Err()
}

func (l *log) Watch(ctx context.Context, topic string, wake func()) error {
	return l.watchers.Watch(ctx, topic, wake)
}

func (l *log) Wake(_ context.Context, topic string) { l.watchers.Signal(topic) }
