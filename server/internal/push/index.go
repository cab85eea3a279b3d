package push

import (
	"maps"
	"slices"
	"sync"
)

// Index finds what belongs to open sockets by a key, such as a board's id. Its
// zero value is ready, and it is safe for concurrent use.
type Index[K, V comparable] struct {
	mu    sync.Mutex
	byKey map[K]map[V]struct{}
}

// Add files value under key.
func (x *Index[K, V]) Add(key K, value V) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if x.byKey == nil {
		x.byKey = map[K]map[V]struct{}{}
	}
	if x.byKey[key] == nil {
		x.byKey[key] = map[V]struct{}{}
	}
	x.byKey[key][value] = struct{}{}
}

// Remove undoes Add.
func (x *Index[K, V]) Remove(key K, value V) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if delete(x.byKey[key], value); len(x.byKey[key]) == 0 {
		delete(x.byKey, key)
	}
}

// Get returns the values under key.
func (x *Index[K, V]) Get(key K) []V {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(x.byKey[key]))
}

// Keys returns the keys that have values.
func (x *Index[K, V]) Keys() []K {
	x.mu.Lock()
	defer x.mu.Unlock()
	return slices.Collect(maps.Keys(x.byKey))
}

// All returns the values under every key.
func (x *Index[K, V]) All() (values []V) {
	for _, key := range x.Keys() {
		values = append(values, x.Get(key)...)
	}
	return values
}
