package board

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
)

// readTimeout bounds a shared read, which no one caller may cancel.
const readTimeout = 2 * time.Minute

// Recent lets callers share a read that began less than Life ago. It is a
// singleflight group that also keeps its results, and is replaced as a whole
// once it is that old. Errors are not kept.
type Recent[K comparable, V any] struct {
	Life time.Duration
	// OnlyIfShared keeps a result only if a second caller came during its read.
	// A board that asks alone then always gets a read of its own.
	OnlyIfShared bool

	current atomic.Pointer[period]
}

type period struct {
	began   time.Time
	reads   singleflight.Group
	results sync.Map
}

// Get returns a recent result for key, or else calls read.
func (r *Recent[K, V]) Get(ctx context.Context, key K, read func(context.Context, K) (V, error)) (V, error) {
	p := r.current.Load()
	for ; p == nil || time.Since(p.began) >= r.Life; p = r.current.Load() {
		r.current.CompareAndSwap(p, &period{began: time.Now()})
	}
	if value, ok := p.results.Load(key); ok {
		return value.(V), nil
	}
	value, err, shared := p.reads.Do(fmt.Sprint(key), func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), readTimeout)
		defer cancel()
		return read(ctx, key)
	})
	if err == nil && (shared || !r.OnlyIfShared) {
		p.results.Store(key, value)
	}
	return value.(V), err
}

// Forget makes later callers read again, also where a read is under way.
func (r *Recent[K, V]) Forget() { r.current.Store(nil) }
