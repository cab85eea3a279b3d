// Package redislock is an [outbox.Locker] on Redis. A lock is lost if Redis is
// emptied or fails over, and its holder learns of that at the next renewal.
package redislock

import (
	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/kv/rediskv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// New returns a locker whose keys are <prefix>:lock:<name>. An empty prefix is "patrolsync".
func New(client rueidis.Client, prefix string) outbox.Locker {
	return kv.NewLocker(rediskv.New(client, prefix))
}
