// Package kv forwards to outbox/kv.
package kv

import "github.com/patrolsync/patrolsync/outbox/kv"

// Store is kv.Store.
type Store = kv.Store
