// Package memdedupe keeps a consumer's marks in memory, for tests and for a
// single process whose effects end when it does.
package memdedupe

import (
	"time"

	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
)

// New returns an empty store on the clock now, or on [time.Now] if that is nil.
func New(now func() time.Time) dedupe.Store { return memkv.New(now) }
