package memstore

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestClaimStepsOverNothingTwice(t *testing.T) {
	ctx, store := t.Context(), New(Config{})
	message := outbox.Message{Topic: "t", Key: "stuck", Payload: []byte(`{}`)}
	delayed := message
	delayed.AvailableAt = time.Now().Add(time.Hour)
	for range 2000 {
		require.NoError(t, store.Enqueue(ctx, delayed, message))
	}
	req := outbox.ClaimRequest{Topic: "t", Limit: 10, TTL: time.Minute, MaxAttempts: 1, Ordered: true}
	_, err := store.Claim(ctx, req)
	require.NoError(t, err)

	comparisons, q := 0, store.topics["t"]
	for _, h := range []*heapOf[record]{q.ready, q.timers} {
		compare := h.compare
		h.compare = func(a, b *record) int { comparisons++; return compare(a, b) }
	}
	message.Key = "free"
	require.NoError(t, store.Enqueue(ctx, message))
	claim, err := store.Claim(ctx, req)
	require.NoError(t, err)
	require.Len(t, claim.Lease.Entries, 1)
	require.Less(t, comparisons, 20)
}
