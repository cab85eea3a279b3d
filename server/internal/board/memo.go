package board

import (
	"context"
	"errors"
	"maps"
	"sync"
	"time"
)

// readTimeout bounds a read, which no one caller may cancel.
const readTimeout = 2 * time.Minute

var errAbandoned = errors.New("the shared read panicked")

// memo lets callers share a read, for life after it began. Errors are not kept.
type memo[K comparable, V any] struct {
	life time.Duration
	// onlyIfBusy keeps a result only if a second caller came during its read.
	// A board that asks alone then always gets a read of its own.
	onlyIfBusy bool

	mu    sync.Mutex
	reads map[K]*read[V]
}

type read[V any] struct {
	began  time.Time
	joined bool
	done   chan struct{}
	value  V
	err    error
}

func (m *memo[K, V]) get(ctx context.Context, key K, load func(context.Context, K) (V, error)) (V, error) {
	m.mu.Lock()
	r := m.reads[key]
	if r != nil && time.Since(r.began) < m.life {
		r.joined = true
		m.mu.Unlock()
		<-r.done
		return r.value, r.err
	}
	r = &read[V]{began: time.Now(), done: make(chan struct{}), err: errAbandoned}
	if m.reads == nil {
		m.reads = map[K]*read[V]{}
	}
	m.reads[key] = r
	m.mu.Unlock()

	defer m.finish(key, r)
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
	defer cancel()
	r.value, r.err = load(ctx, key)
	return r.value, r.err
}

func (m *memo[K, V]) finish(key K, r *read[V]) {
	drop := func() {
		if m.reads[key] == r {
			delete(m.reads, key)
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	close(r.done)
	if r.err != nil || m.onlyIfBusy && !r.joined {
		drop()
		return
	}
	time.AfterFunc(m.life, func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		drop()
	})
}

// forget makes later callers read again, also where a read is under way.
func (m *memo[K, V]) forget(matches func(K) bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.reads, func(key K, _ *read[V]) bool { return matches(key) })
}

func (m *memo[K, V]) forgetAll() { m.forget(func(K) bool { return true }) }
