// Package dedupetest is the conformance suite for a dedupe.Store.
package dedupetest

import (
	"testing"

	"github.com/patrolsync/patrolsync/internal/kv/kvsuite"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
)

// TestStore checks that a store keeps the promises of [dedupe.Store]. newStore
// returns an empty store for each case. The cases of expiry wait in real time,
// for a fraction of a second or as long as the store's clock needs, up to 15 s.
func TestStore(t *testing.T, newStore func(*testing.T) dedupe.Store) {
	t.Helper()
	kvsuite.Run(t, newStore, kvsuite.Basic(), kvsuite.Leases())
}
