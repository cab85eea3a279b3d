package sqlitestore

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// nearDeadline is a context that is always about to end, and never does.
type nearDeadline struct{ context.Context }

func (nearDeadline) Deadline() (time.Time, bool) { return time.Now(), true }

func TestANewMessageDoesNotWaitWhileABacklogIsSetAside(t *testing.T) {
	ctx, db := t.Context(), testenv.Open(t, testenv.SQLiteURL(t))
	require.NoError(t, Migrate(ctx, db))
	s, err := New(ctx, db)
	require.NoError(t, err)
	s.patience = 0
	_, err = db.ExecContext(ctx, `WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < 8000)
		INSERT INTO outbox_messages (topic, payload, partition_key, status) SELECT 't', '1', i % 10, iif(i <= 10, 'dlq', 'pending') FROM numbers;
		INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('new 1', 't', '1', 'free'), ('new 2', 't', '1', 'free')`)
	require.NoError(t, err)
	inTheWay := func() (n int) {
		require.NoError(t, db.QueryRowContext(ctx, "SELECT count(*) FROM "+ready).Scan(&n))
		return n
	}

	req := outbox.ClaimRequest{Topic: "t", Limit: 10, TTL: time.Hour, MaxAttempts: 1, Ordered: true}
	claim, err := s.Claim(ctx, req)
	require.NoError(t, err)
	require.Len(t, claim.Lease.Entries, 2)
	require.Equal(t, "new 1", claim.Lease.Entries[0].ID)
	require.Greater(t, inTheWay(), 3000)

	claim, err = s.Claim(nearDeadline{ctx}, req)
	require.NoError(t, err)
	require.True(t, claim.More)
	require.Positive(t, inTheWay())

	claim, err = s.Claim(ctx, req)
	require.NoError(t, err)
	require.False(t, claim.More)
	require.Empty(t, claim.Lease.Entries)
	require.Zero(t, inTheWay())
}
