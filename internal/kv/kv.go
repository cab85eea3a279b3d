// Package kv is the key-value interface under every backend that only keeps
// values with an expiry: locks, budgets, snapshots and consumers' marks.
package kv

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// Store keeps values under keys. Keys are UTF-8 with no NUL. An empty value and
// no value are the same thing. A ttl of 0 means for ever.
type Store interface {
	// Get returns the value, or nil if there is none or it has expired.
	Get(ctx context.Context, key string) ([]byte, error)
	// CompareAndSwap stores next if the key holds old, and reports whether it
	// did. So a nil old creates, and a nil next deletes.
	CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error)
}

// GetJSON decodes the value of key. It returns the zero T if there is none.
func GetJSON[T any](ctx context.Context, s Store, key string) (T, error) {
	value, _, err := get[T](ctx, s, key)
	return value, err
}

// UpdateJSON stores what change makes of the value of key, and returns it.
// change runs again if another writer got in between, and is given the zero T
// if there is no value.
func UpdateJSON[T any](ctx context.Context, s Store, key string, change func(T) (T, time.Duration)) (T, error) {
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

func get[T any](ctx context.Context, s Store, key string) (value T, raw []byte, err error) {
	if raw, err = s.Get(ctx, key); err != nil || len(raw) == 0 {
		return value, nil, err
	}
	if err := json.Unmarshal(raw, &value); err != nil {
		return value, nil, fmt.Errorf("decode %s: %w", key, err)
	}
	return value, raw, nil
}
