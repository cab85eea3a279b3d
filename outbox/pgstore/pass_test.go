package pgstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// Under PerKey a finish holds its lease while it waits for the topic's lock, so a
// claim that holds that lock and wants the lease could deadlock with it.
func TestAClaimLeavesAPerKeyLeaseUnlocked(t *testing.T) {
	t.Parallel()
	d, req := open(t, testenv.PostgresURL(t)), ordered()
	req.PerKey = true
	d.enqueue(keyed("first", "k"))
	d.claim(req)
	d.enqueue(keyed("second", "k"))
	claim := d.begin(`SELECT outbox_claim('t', 'token', '{"limit": 10, "ttl": 1000000, "max_attempts": 3, "per_key": true, "ordered": true, "idle": true, "alone_after": 2, "chunk": 1000}', '{}')`)
	require.Equal(t, 1, d.count("SELECT count(*) FROM (SELECT FROM outbox_leases FOR UPDATE SKIP LOCKED) unlocked"))
	require.NoError(t, claim.Commit())
	require.Zero(t, d.count("SELECT count(*) FROM outbox_turns"), "the finish will wake the key")
}
