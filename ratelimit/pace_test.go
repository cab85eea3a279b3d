package ratelimit_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
)

func TestReplicasThatKeepToThePaceShareOneBudget(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		replicas, began := []rig{r, r.replica()}, time.Now()
		require.Zero(t, r.guard.Pace(ctx, osmtest.Leader))
		var atOnce int
		for turn := 0; time.Since(began) < time.Hour; turn++ {
			replica := replicas[turn%2]
			if next := replica.guard.Pace(ctx, osmtest.Leader).Next; !next.IsZero() {
				require.Less(t, time.Until(next), 30*time.Second)
				time.Sleep(time.Until(next))
			}
			for range 5 {
				require.NoError(t, replica.write(ctx))
			}
			if time.Since(began) == 0 {
				atOnce += 5
			}
		}
		require.Equal(t, 95, atOnce, "the head start")
		require.InDelta(t, 965, r.Count(), 15)
		require.Zero(t, r.guard.Pace(ctx, osmtest.OtherLeader))
	})
}
