package pgstore_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// A claim ends 1,000 timers, so with one other due it wakes all but one of these.
func TestAReplayKeepsItsOrderWhenAClaimWakesOnlyPartOfIt(t *testing.T) {
	t.Parallel()
	d, req := open(t, testenv.PostgresURL(t)), ordered()
	req.Limit = 500
	d.insertMany(outbox.MaxPageSize, "id, partition_key", "(9999 - n)::text, 'k'") // The ids descend.
	want := d.drain(req)
	d.exec("INSERT INTO outbox_messages (id, topic, payload, linger_micros) VALUES ('timer', 't', '1', 1)")

	replayed, err := outbox.Apply(t.Context(), d.store, "t", outbox.ActionReplay, outbox.Selection{Key: "k"}, nil)
	require.NoError(t, err)
	require.Equal(t, outbox.MaxPageSize, replayed)
	require.Equal(t, append(want, "timer"), d.drain(req))
}
