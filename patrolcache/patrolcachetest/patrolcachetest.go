// Package patrolcachetest is the conformance suite for a patrolcache.Store.
package patrolcachetest

import (
	"testing"

	"github.com/patrolsync/patrolsync/internal/kv/kvsuite"
	"github.com/patrolsync/patrolsync/patrolcache"
)

// TestStore checks that a store keeps the promises of [patrolcache.Store]. newStore
// returns an empty store for each case. The cases of expiry wait in real time,
// for a fraction of a second or as long as the store's clock needs, up to 15 s.
//
// A store may forget values in service, but must have room for the suite's few.
func TestStore(t *testing.T, newStore func(*testing.T) patrolcache.Store) {
	t.Helper()
	kvsuite.Run(t, newStore, kvsuite.Basic())
}
