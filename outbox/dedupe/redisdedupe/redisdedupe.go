// Package redisdedupe keeps consumers' marks in Redis. A Redis that evicts or
// loses them lets duplicates through, so give it persistence and noeviction.
// A mark's key is <prefix>:evt:processed:<consumer>:<event id>, and expires by itself.
package redisdedupe

import (
	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/kv/rediskv"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
)

// New returns a store whose keys are <prefix>:evt:processed:<consumer>:<event id>.
// An empty prefix is "patrolsync".
func New(client rueidis.Client, prefix string) dedupe.Store { return rediskv.New(client, prefix) }
