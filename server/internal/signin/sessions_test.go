package signin

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

const sessionLifetime = 7 * 24 * time.Hour

func TestSessionsSlideAndExpire(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		ctx, db := t.Context(), testenv.Open(t, url)
		require.NoError(t, Schema.Migrate(ctx, db))
		store := NewSessions(testenv.Wrap(t, db), sessionLifetime)
		now := time.Now()
		store.now = func() time.Time { return now }

		used, err := store.Start(ctx, 7)
		require.NoError(t, err)
		idle, err := store.Start(ctx, 7)
		require.NoError(t, err)
		for _, step := range []struct {
			wait     time.Duration
			extended bool
		}{{time.Minute, false}, {6 * 24 * time.Hour, true}, {6 * 24 * time.Hour, true}} {
			now = now.Add(step.wait)
			found, extended, err := store.use(ctx, used)
			require.NoError(t, err)
			require.EqualValues(t, 7, found.userID)
			require.Equal(t, step.extended, extended)
		}
		_, _, err = store.use(ctx, idle)
		require.ErrorIs(t, err, errNoSession)

		require.NoError(t, store.DeleteExpired(ctx))
		var left int
		require.NoError(t, db.QueryRow("SELECT count(*) FROM patrolsync_sessions").Scan(&left))
		require.Equal(t, 1, left)

		now = now.Add(sessionLifetime)
		_, _, err = store.use(ctx, used)
		require.ErrorIs(t, err, errNoSession)
	})
}
