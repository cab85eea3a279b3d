package outbox_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestBackoffGrowsToItsCapAndNeverOverflows(t *testing.T) {
	for _, limit := range []time.Duration{time.Millisecond, 8 * time.Hour, math.MaxInt64} {
		for _, random := range []float64{0, 0.5, math.Nextafter(1, 0)} {
			backoff := outbox.Exponential{Initial: 2 * time.Second, Factor: 4, Cap: limit, Rand: func() float64 { return random }}
			previous := time.Duration(1)
			for _, attempt := range []int{math.MinInt, 0, 1, 2, 10, 31, 32, 63, 64, 65, 2000, math.MaxInt} {
				delay := backoff.Delay(attempt)
				require.GreaterOrEqual(t, delay, previous)
				require.LessOrEqual(t, delay, limit)
				previous = delay
			}
			require.InEpsilon(t, float64(limit)*(1-random/5), float64(previous), 1e-5)
		}
	}
}

func TestBackoffHasJitterByDefault(t *testing.T) {
	seen := map[time.Duration]bool{}
	for range 20 {
		delay := outbox.Exponential{}.Delay(100)
		require.InDelta(t, 270, delay.Seconds(), 30)
		seen[delay] = true
	}
	require.Greater(t, len(seen), 1)
}
