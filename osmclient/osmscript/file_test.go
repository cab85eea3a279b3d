package osmscript

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/kvtest"
)

func TestAKilledRunsLockDoesNotOutlastAClockThatIsPutBack(t *testing.T) {
	t.Parallel()
	now := time.Now()
	f := &file{path: filepath.Join(t.TempDir(), "login.json"), now: func() time.Time { return now }}
	take := func() bool {
		taken, err := f.CompareAndSwap(t.Context(), "lock:login", nil, []byte("mine"), signInLockTTL)
		require.NoError(t, err)
		return taken
	}
	require.True(t, take())
	now = now.Add(-time.Second)
	require.False(t, take(), "a small correction frees no lock")
	now = now.Add(-time.Hour)
	require.True(t, take())
}

func TestTheFileIsAStore(t *testing.T) {
	t.Parallel()
	kvtest.TestStore(t, func(t *testing.T) kv.Store {
		return &file{path: filepath.Join(t.TempDir(), "login.json"), prefix: "app:", now: time.Now}
	})
}
