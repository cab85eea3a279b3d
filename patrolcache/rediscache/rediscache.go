// Package rediscache keeps a patrolcache in Redis, which may be emptied at any time.
package rediscache

import (
	"github.com/redis/rueidis"

	"github.com/patrolsync/patrolsync/internal/kv/rediskv"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// New returns a store whose keys are <prefix>:patrols:<section id>. An empty prefix is "patrolsync".
func New(client rueidis.Client, prefix string) patrolcache.Store { return rediskv.New(client, prefix) }
