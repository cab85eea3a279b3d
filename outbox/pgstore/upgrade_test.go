package pgstore_test

import (
	"io"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// stalledDump starts a real pg_dump, which holds its locks until finish reads its output.
func stalledDump(t *testing.T, url string) (finish func()) {
	t.Helper()
	dump := exec.CommandContext(t.Context(), services.PostgresTool("pg_dump"), url)
	output, err := dump.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, dump.Start())
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)
	return func() {
		_, err := io.Copy(io.Discard, output)
		require.NoError(t, err)
		require.NoError(t, dump.Wait())
	}
}

func TestAnUpgradeWaitsForADumpAndKeepsEveryRow(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), openFirstVersion(t, withSetting(t, testenv.PostgresDatabase(t, ""), "synchronous_commit", "off"))
	dumpURL := withSetting(t, d.url, "synchronous_commit", "")
	_, err := d.pool.Exec(ctx, `INSERT INTO outbox_messages (id, topic, payload, partition_key, status, attempt_count, last_error)
		SELECT lpad(n::text, 36, '0'), 'history', to_json(repeat('x', 200)), n % 1000, (ARRAY['acked', 'pending', 'dlq'])[1 + n % 3], n % 5, n
		FROM generate_series(1, 5000) AS n`)
	require.NoError(t, err)
	history := func(tables string) []string {
		return d.lines(`SELECT sum(hashtext((id, payload, partition_key, event_type, tenant_id, headers, priority, occurred_at,
			available_at, status, attempt_count, last_error, last_error_code, dlq_reason, claimed_by)::text))::text
			FROM ` + tables + " WHERE topic = 'history'")
	}
	before := history("outbox_messages")

	finishDump, migrated := stalledDump(t, dumpURL), make(chan error, 1)
	go func() { migrated <- pgstore.Migrate(ctx, d.pool, pgstore.Config{}) }()
	require.Eventually(t, func() bool {
		return d.count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") > 0
	}, 2*patience, 10*time.Millisecond)
	_, err = d.pool.Exec(ctx, "INSERT INTO outbox_messages (id, topic, payload) VALUES ('meanwhile', 't', '1')")
	require.NoError(t, err)
	require.Empty(t, migrated)
	finishDump()
	require.NoError(t, <-migrated)

	require.Equal(t, before, history("outbox_messages NATURAL JOIN outbox_deliveries"))
	require.Equal(t, []string{"meanwhile"}, d.restart().drain(request()))
}

// A transaction that has only read the messages lets the step take one lock and wait for the next, with producers behind it.
func TestAWaitingUpgradeLetsProducersThrough(t *testing.T) {
	t.Parallel()
	d := openFirstVersion(t, testenv.PostgresURL(t))
	report, migrated := d.holdSnapshot(), make(chan error, 1)
	go func() { migrated <- pgstore.Migrate(t.Context(), d.pool, pgstore.Config{}) }()
	require.Eventually(t, func() bool {
		return d.count("SELECT count(*) FROM pg_locks WHERE relation = 'outbox_messages'::regclass AND NOT granted") > 0
	}, patience, 10*time.Millisecond)
	d.exec("INSERT INTO outbox_messages (id, topic, payload) VALUES ('a', 't', '1')")
	require.NoError(t, report.Rollback())
	require.NoError(t, receive(t, migrated))
	require.Equal(t, []string{"a"}, d.restart().drain(request()))
}

func TestALeaseFromBeforeTheUpgradeKeepsItsKeyUntilItExpires(t *testing.T) {
	t.Parallel()
	old := openFirstVersion(t, testenv.PostgresURL(t))
	old.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key) SELECT unnest('{a,b,c}'::text[]), 't', '1', 'k'")
	const claim = "SELECT count(id) FROM outbox_claim('t', gen_random_uuid()::text, 'old', 1, 3600000000, 3, false, false, true, 2, 1000, '')"
	require.Equal(t, 1, old.count(claim))
	require.Zero(t, old.count(claim), "it parks the rest")

	d := open(t, old.url)
	_, err := old.ExecContext(t.Context(), claim)
	require.ErrorContains(t, err, "does not exist", "a worker that was left running fails")
	d.enqueue(keyed("d", "k"))
	require.Empty(t, d.drain(request()))
	d.advance(2 * time.Hour)
	require.Equal(t, []string{"a", "b", "c", "d"}, d.drain(request()))
}
