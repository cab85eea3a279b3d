package outbox_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestOnlyACopyHasTheSharedEventID(t *testing.T) {
	billing := outbox.FanOut(outbox.Message{ID: "e1"}, "billing")[0]
	again := outbox.FanOut(billing, "audit")[0]
	require.Equal(t, []string{"e1@billing", "e1", "e1@audit", "e1"}, []string{billing.ID, billing.EventID(), again.ID, again.EventID()})

	// A handler passes its headers on to a new message, to keep the trace. If that
	// took the old event's id, a consumer would drop it as a duplicate.
	for _, id := range []string{"e2", billing.ID + "/receipt"} {
		next := outbox.Message{ID: id, Topic: "mail", Headers: billing.Headers}
		require.Equal(t, id, next.EventID())
		require.Equal(t, id, outbox.FanOut(next, "audit")[0].EventID())
	}
	require.NotEqual(t, "e1", outbox.FanOut(outbox.Message{Headers: billing.Headers}, "audit")[0].EventID())
}
