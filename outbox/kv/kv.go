// Package kv is the one interface under every part of the SDK that only keeps
// values with an expiry. Implement [Store] once, on etcd or DynamoDB say, and
// you have:
//
//	a locker                 [NewLocker]
//	the rate-limit cache     kvlimit.New, and kvlimit.NewBlocks if the store is durable
//	the patrol cache         the store itself is a patrolcache.Store
//	consumers' marks         the store itself is a dedupe.Store
//
// Their keys do not collide, so they can share one store. Package kvtest checks
// a store, and package memkv is one to read.
package kv

import (
	"context"
	"time"
)

// Store keeps values under keys, and is safe for concurrent use. Its methods
// return once their context has ended.
//
// A key is up to 2,400 bytes of UTF-8 with no NUL, compared byte for byte. A
// value is any bytes. An empty value, an expired one and none are the same thing.
//
// Get must see the latest swap, so never read from a replica that lags. An expiry may be
// rounded up, but an expired value must not be returned, even if the database deletes it
// lazily. An error means that the store could not answer, and a swap may then have happened.
type Store interface {
	// Get returns the value, or nil if there is none.
	Get(ctx context.Context, key string) ([]byte, error)
	// CompareAndSwap atomically stores next if the key holds old, and reports
	// whether it did. So a nil old creates, and a nil next deletes. The value
	// expires ttl from now, even if it is the same as old, or never if ttl is 0.
	// ttl is never negative. A swap that fails changes nothing, not even the expiry.
	CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error)
}
