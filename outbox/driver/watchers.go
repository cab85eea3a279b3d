package driver

import (
	"context"
	"slices"
	"sync"
)

// Watchers wakes the workers of this process. Its zero value works.
type Watchers struct {
	mu   sync.Mutex
	list []*watcher
}

type watcher struct {
	topic string
	wake  func()
}

// Add has each Signal of topic call wake, until remove is called.
func (ws *Watchers) Add(topic string, wake func()) (remove func()) {
	w := &watcher{topic: topic, wake: wake}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.list = append(ws.list, w)
	return func() {
		ws.mu.Lock()
		defer ws.mu.Unlock()
		ws.list = slices.DeleteFunc(ws.list, func(other *watcher) bool { return other == w })
	}
}

// Watch is the Watch method of a store that hears of no other process.
func (ws *Watchers) Watch(ctx context.Context, topic string, wake func()) error {
	defer ws.Add(topic, wake)()
	wake()
	<-ctx.Done()
	return ctx.Err()
}

// Signal wakes the watchers of topic.
func (ws *Watchers) Signal(topic string) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for _, w := range ws.list {
		if w.topic == topic {
			w.wake()
		}
	}
}
