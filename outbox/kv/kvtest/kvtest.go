// Package kvtest is the conformance suite for a kv.Store.
package kvtest

import (
	"testing"

	"github.com/patrolsync/patrolsync/internal/kv/kvsuite"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// TestStore checks that a store keeps the promises of [kv.Store]. newStore
// returns an empty store for each case. The cases of expiry wait in real time,
// for a fraction of a second or as long as the store's clock needs, up to 15 s.
//
// A store that passes also passes dedupetest and patrolcachetest.
func TestStore(t *testing.T, newStore func(*testing.T) kv.Store) {
	t.Helper()
	kvsuite.Run(t, newStore, kvsuite.Basic(), kvsuite.Leases(), kvsuite.Complete())
}
