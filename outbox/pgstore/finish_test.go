package pgstore_test

import (
	"database/sql"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// begin runs a statement in a transaction that stays open.
func (d database) begin(statement string, args ...any) *sql.Tx {
	d.t.Helper()
	tx, err := d.BeginTx(d.t.Context(), nil)
	require.NoError(d.t, err)
	_, err = tx.ExecContext(d.t.Context(), statement, args...)
	require.NoError(d.t, err)
	return tx
}

func TestAMessageThatArrivesDuringItsKeysFinishIsNotHidden(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.moveOn(ordered())
	d.enqueue(keyed("first", "k"))
	lease := d.claim(ordered())
	// The message is numbered before the finish begins, so the positions need not wait for the finish.
	late := d.begin("INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('second', 't', '1', 'k')")
	d.moveOn(ordered())
	finish := d.begin("SELECT outbox_finish('t', $1, NULL, NULL, true, false)", lease.Token)
	require.NoError(t, late.Commit())
	d.moveOn(ordered()) // The open finish holds up no other key.
	require.NoError(t, finish.Commit())
	require.Equal(t, []string{"second"}, d.drain(ordered()))
}

func TestAFinishWaitsForAClaimThatHasPassedOverItsKey(t *testing.T) {
	t.Parallel()
	d, delayed := open(t, testenv.PostgresURL(t)), keyed("delayed", "k")
	delayed.AvailableAt = time.Now().Add(time.Hour)
	d.enqueue(keyed("first", "k"), delayed)
	lease := d.claim(ordered())
	d.exec("UPDATE outbox_messages SET due_at = clock_timestamp() WHERE id = 'delayed'")
	// This claim ends the delay, finds the key busy, and has yet to commit.
	claim := d.begin(`SELECT outbox_claim('t', 'token', '{"limit": 10, "ttl": 1000000, "max_attempts": 3, "per_key": false, "ordered": true, "idle": true, "alone_after": 2, "chunk": 1000}', '{}')`)
	finished := make(chan error, 1)
	go func() { finished <- d.store.Finish(t.Context(), lease, []outbox.Outcome{ack}) }()
	var pid int
	require.NoError(t, claim.QueryRowContext(t.Context(), "SELECT pg_backend_pid()").Scan(&pid))
	require.Eventually(t, func() bool {
		return len(finished) > 0 || d.count("SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", pid) > 0
	}, patience, 10*time.Millisecond)
	require.NoError(t, claim.Commit())
	require.NoError(t, receive(t, finished))
	require.Equal(t, 1, d.count("SELECT count(*) FROM outbox_turns WHERE id = 'delayed'"), "the finish has woken the key")
}
