package pgstore_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

// nearlyOver has a deadline that is always about to come, and never ends.
type nearlyOver struct{ context.Context } //nolint:containedctx // It is a context.

func (nearlyOver) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAClaimInALongBacklogStopsShortOfItsDeadline(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.insertMany(1, "partition_key, status", "'stuck', 'dlq'")
	d.insertMany(2500, "partition_key", "'stuck'")
	d.enqueue(keyed("free", "k"))
	d.insertMany(200, "partition_key", "'stuck'")

	for calls := 1; ; calls++ {
		claim, err := d.store.Claim(nearlyOver{t.Context()}, ordered())
		require.NoError(t, err)
		if !claim.More {
			require.Equal(t, []string{"free"}, ids(claim.Lease.Entries))
			require.Greater(t, calls, 1)
			return
		}
		require.Less(t, calls, 20, "each call goes on from the last")
	}
}
