package backoff_test

import (
	"context"
	"math"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/backoff"
)

func TestWaitDoublesUpToItsMax(t *testing.T) {
	w := backoff.Wait{First: 2, Max: 11}
	require.Equal(t, []time.Duration{2, 4, 8, 11, 11}, []time.Duration{w.Next(), w.Next(), w.Next(), w.Next(), w.Next()})
	w.Reset()
	require.EqualValues(t, 2, w.Next())

	w = backoff.Wait{First: 3, Max: math.MaxInt64}
	for range 100 {
		w.Next()
	}
	require.Equal(t, w.Max, w.Next())
}

func TestSleepEndsWithItsContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 2*time.Second)
		defer cancel()
		w, start := backoff.Wait{First: time.Second, Max: time.Hour}, time.Now()
		require.NoError(t, w.Sleep(ctx))
		require.ErrorIs(t, w.Sleep(ctx), context.DeadlineExceeded)
		require.Equal(t, 2*time.Second, time.Since(start))
	})
}
