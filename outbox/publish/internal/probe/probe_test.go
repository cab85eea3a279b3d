package probe_test

import (
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox/publish/internal/probe"
)

func TestNoCallWaitsForAProbeThatIsLate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var parts probe.Set[string]
		down := errors.New("down")
		parts.Leave("subject", down)
		require.NoError(t, parts.Enter("subject"), "the first call is the probe")
		time.Sleep(time.Second)

		began := time.Now()
		var calls sync.WaitGroup
		for range 8 {
			calls.Go(func() {
				for range 5000 {
					assert.ErrorIs(t, parts.Enter("subject"), down)
				}
			})
		}
		calls.Wait()
		require.Zero(t, time.Since(began))
	})
}
