// Package memcache keeps a patrolcache in the memory of one process.
package memcache

import (
	"time"

	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// New returns an empty store. Its clock is now, or time.Now if that is nil.
func New(now func() time.Time) patrolcache.Store { return memkv.New(now) }
