// Package kvjson keeps values as JSON in a kv.Store.
package kvjson

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/outbox/kv"
)

// Get decodes the value of key. It returns the zero T if there is none.
func Get[T any](ctx context.Context, s kv.Store, key string) (T, error) {
	value, _, err := get[T](ctx, s, key)
	return value, err
}

// Update stores what change makes of the value of key, and returns it.
// change runs again if another writer got in between, and is given the zero T
// if there is no value.
func Update[T any](ctx context.Context, s kv.Store, key string, change func(T) (T, time.Duration)) (T, error) {
	for {
		value, old, err := get[T](ctx, s, key)
		if err != nil {
			return value, err
		}
		value, ttl := change(value)
		next, err := json.Marshal(value)
		if err != nil {
			return value, fmt.Errorf("encode %s: %w", key, err)
		}
		if swapped, err := s.CompareAndSwap(ctx, key, old, next, ttl); swapped || err != nil {
			return value, err
		}
	}
}

func get[T any](ctx context.Context, s kv.Store, key string) (value T, raw []byte, err error) {
	if raw, err = s.Get(ctx, key); err != nil || len(raw) == 0 {
		return value, nil, err
	}
	if err := json.Unmarshal(raw, &value); err != nil {
		return value, nil, fmt.Errorf("decode %s: %w", key, err)
	}
	return value, raw, nil
}
