package pgstore_test

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// tool runs a program that comes with Postgres, and returns its output.
func tool(t *testing.T, input, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), services.PostgresTool(name), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()
	output, err := cmd.Output()
	require.NoError(t, err)
	return string(output)
}

func restore(t *testing.T, dump, url string) {
	t.Helper()
	tool(t, dump, "psql", "--quiet", "--set=ON_ERROR_STOP=1", url)
}

// spendXIDs moves the cluster's transaction ids on until they are past an id.
func (d database) spendXIDs(past string) {
	d.t.Helper()
	d.exec(`DO $$ BEGIN WHILE pg_current_xact_id() <= '` + past + `' LOOP ROLLBACK; END LOOP; END $$`)
}

func named(subscription string) outbox.ClaimRequest {
	req := inBulk()
	req.Subscription = subscription
	return req
}

func TestTwoRestoresIntoYoungerClusters(t *testing.T) {
	t.Parallel()
	const bulk = 5100
	d := open(t, testenv.OwnPostgres(t, "fsync=off").URL)
	d.spendXIDs("3000")
	late := d.begin(insertion("k 1", "k") + manyRows(bulk, "id, partition_key", "'bulk ' || n, 'bulk'"))
	d.enqueue(keyed("acked 1", "acked"))
	require.Equal(t, []string{"acked 1"}, d.drain(ordered()))
	require.Equal(t, []string{"acked 1"}, d.drain(named("asleep")))
	require.NoError(t, late.Commit())
	d.enqueue(keyed("k 2", "k"))

	moved := func(age string) database {
		to := connect(t, testenv.OwnPostgres(t, "fsync=off").URL)
		to.spendXIDs(age)
		restore(t, tool(t, "", "pg_dump", d.url), to.url)
		return to.restart()
	}
	d = moved("2000")
	d.enqueue(keyed("k 3", "k"))
	d.requirePending(bulk + 3)
	got := d.drain(inBulk())
	require.Len(t, got, bulk+3)
	requireInOrder(t, got)
	late = d.begin(insertion("k 4", "k"))
	d.enqueue(keyed("second 1", "second"))
	require.Equal(t, []string{"second 1"}, d.drain(ordered()))
	require.NoError(t, late.Commit())

	d = moved("3")
	d.enqueue(keyed("k 5", "k"))
	require.Equal(t, []string{"k 4", "k 5"}, d.drain(ordered()))
	got = d.drain(named("new"))
	require.Len(t, got, bulk+6)
	requireInOrder(t, got)
	got = d.drain(named("asleep"))
	require.Len(t, got, bulk+6)
	requireInOrder(t, got)

	// The cluster now reaches the ids that the old rows have, which must not make them late.
	d.spendXIDs("3100")
	late = d.begin(insertion("k 6", "k"))
	for _, name := range []string{"", "new", "asleep"} {
		require.Empty(t, d.drain(named(name)), name)
	}
	d.moveOn(ordered())
	require.NoError(t, late.Commit())
	require.Equal(t, []string{"k 6"}, d.drain(ordered()))
}

func TestARestoreUnderARunningStoreHidesNothing(t *testing.T) {
	t.Parallel()
	d, req := open(t, testenv.PostgresDatabase(t, "")), ordered()
	d.enqueue(keyed("a1", "a"), message("retried"))
	req.Limit, req.TTL = 1, time.Minute
	claimed := d.claim(req)
	d.finish(d.claim(req), outbox.Outcome{Status: outbox.StatusPending})
	d.enqueue(keyed("a2", "a"), keyed("b1", "b"))
	dump := tool(t, "", "pg_dump", "--clean", d.url)
	d.finish(claimed, ack)
	require.Len(t, d.drain(ordered()), 3)
	d.moveOn(ordered())

	restore(t, dump, d.url)
	d.enqueue(keyed("b2", "b"))
	require.Equal(t, []string{"retried", "b1", "b2"}, d.drain(ordered()), "the key a is in a restored lease")
	d.advance(2 * time.Minute)
	require.Equal(t, []string{"a1", "a2"}, d.drain(ordered()))
}

func TestADumpOfTheSchemaAloneWorks(t *testing.T) {
	t.Parallel()
	d, url := open(t, testenv.PostgresDatabase(t, "")), testenv.PostgresDatabase(t, "")
	d.moveOn(ordered())
	restore(t, tool(t, "", "pg_dump", "--schema-only", d.url), url)
	open(t, url).exercise()
}

// The triggers exist while such data loads, as they do not in a whole restore.
func TestTheDataMayBeRestoredAfterTheSchema(t *testing.T) {
	t.Parallel()
	d, url := open(t, testenv.PostgresDatabase(t, "")), testenv.PostgresDatabase(t, "")
	late := d.begin(insertion("late", "k"))
	d.moveOn(ordered())
	require.NoError(t, late.Commit())
	restore(t, tool(t, "", "pg_dump", "--schema-only", d.url), url)
	restore(t, tool(t, "", "pg_dump", "--data-only", d.url), url)
	require.Equal(t, []string{"late"}, open(t, url).drain(ordered()))
}

func TestAPreparedTransactionIsNotHidden(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgres(t, "max_prepared_transactions=1", "fsync=off")
	d := open(t, server.URL)
	d.exec("BEGIN;" + insertion("late", "k") + "PREPARE TRANSACTION 'p'")
	d.moveOn(request())
	require.NoError(t, server.Restart(t.Context()))
	d = connect(t, server.URL).restart()
	d.moveOn(request())
	d.exec("COMMIT PREPARED 'p'")
	require.Equal(t, []string{"late"}, d.drain(request()))
}

func TestAFailoverThatLosesCommitsHidesNothing(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgres(t, "fsync=off")
	d := open(t, server.URL)
	d.moveOn(ordered())
	d.enqueue(keyed("a", "k"))
	// This copy is the standby, which hears of nothing more. It will use the same numbers, xids and lease ids again.
	server.Stop()
	require.NoError(t, server.Shell(t.Context(), `cp -a "$(dirname "$(find . -name postgresql.conf)")" standby`))
	require.NoError(t, server.Start(t.Context()))
	d.pool.Reset()
	lost := d.claim(ordered())
	for range 3 {
		d.moveOn(ordered())
	}
	server.Crash()
	require.NoError(t, server.Shell(t.Context(), `data=$(dirname "$(find . -name postgresql.conf -not -path './standby/*')") && rm -r "$data" && mv standby "$data"`))
	require.NoError(t, server.Start(t.Context()))
	d.pool.Reset()

	again := d.claim(ordered())
	require.Equal(t, []string{"a"}, ids(again.Entries))
	require.ErrorIs(t, d.store.Renew(t.Context(), lost, time.Hour), outbox.ErrLeaseLost)
	require.ErrorIs(t, d.store.Finish(t.Context(), lost, []outbox.Outcome{ack}), outbox.ErrLeaseLost)
	d.finish(again, ack)
	d.enqueue(keyed("b", "k"))
	require.Equal(t, []string{"b"}, d.drain(ordered()))
}

// copyRows copies the rows and not the sequences, as logical replication does.
func (d database) copyRows(t *testing.T) database {
	t.Helper()
	to := connect(t, testenv.PostgresDatabase(t, ""))
	restore(t, strings.ReplaceAll(tool(t, "", "pg_dump", d.url), "SELECT pg_catalog.setval", "-- "), to.url)
	return to.restart()
}

func TestASequenceThatCatchesUpBeforeTheFirstClaimIsNoticed(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresDatabase(t, ""))
	d.moveOn(ordered())
	d.requirePending(0)
	d = d.copyRows(t)
	// In a younger cluster, the stored snapshot would see every new transaction.
	d.exec("UPDATE outbox_cursors SET snapshot = '4000000000:4000000000:'")
	d.insertMany(5, "id, partition_key", "'k ' || n, 'k'")
	require.Equal(t, []string{"k 1", "k 2", "k 3", "k 4", "k 5"}, d.drain(ordered()))
}

// The first insert fails on the number of the message that is kept, and the others take the free numbers after it.
func TestASequenceThatCatchesUpPastAnOldMessageIsNoticed(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresDatabase(t, ""))
	d.enqueue(message("dead"))
	d.finish(d.claim(ordered()), dead)
	d.moveOn(ordered())
	d.exec("DELETE FROM outbox_messages WHERE id <> 'dead'")
	d = d.copyRows(t)
	d.exec("UPDATE outbox_cursors SET snapshot = '4000000000:4000000000:'")
	require.Error(t, d.store.Enqueue(t.Context(), message("refused")))
	d.insertMany(5, "id, partition_key", "'k ' || n, 'k'")
	require.Equal(t, []string{"k 1", "k 2", "k 3", "k 4", "k 5"}, d.drain(ordered()))
}

func TestASequenceBehindItsTableLosesAndReordersNothing(t *testing.T) {
	t.Parallel()
	const behind = "SELECT setval('outbox_messages_seq_seq', 1, false)"
	for name, c := range map[string]struct {
		change func(t *testing.T, d database) database
		// kept says that the messages from before are still there.
		kept bool
	}{
		"setval":      {func(_ *testing.T, d database) database { d.exec(behind); return d }, true},
		"copied rows": {func(t *testing.T, d database) database { return d.copyRows(t) }, true},
		"a delete and a restart": {func(_ *testing.T, d database) database {
			d.exec("DELETE FROM outbox_messages; ALTER TABLE outbox_messages ALTER seq RESTART")
			return d
		}, false},
		"a truncate": {func(_ *testing.T, d database) database { d.exec("TRUNCATE outbox_messages RESTART IDENTITY"); return d }, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := open(t, testenv.PostgresDatabase(t, ""))
			d.exec("SELECT setval('outbox_messages_seq_seq', 100)")
			d.moveOn(ordered())
			d.enqueue(keyed("created", "k"))
			d = c.change(t, d)
			d.enqueue(keyed("paid", "k"))
			d.enqueue(keyed("sent", "k"))
			want := []string{"created", "paid", "sent"}
			if !c.kept {
				want = want[1:]
			}
			require.Equal(t, want, d.drain(ordered()))
			d.moveOn(ordered())
			d.requirePending(0)
			d.enqueue(message("last"))
			require.Equal(t, []string{"last"}, d.drain(named("new")))
		})
	}
}

// The workers are stopped, so by their next claim the sequence is no longer behind.
func TestNumbersThatAreUsedAgainLoseNoMessage(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(t *testing.T) database{
		"new": func(t *testing.T) database { return open(t, testenv.PostgresURL(t)) },
		"upgraded": func(t *testing.T) database {
			old := openFirstVersion(t, testenv.PostgresURL(t))
			old.insertMany(2, "status", "'acked'")
			return open(t, old.url)
		},
		"restored": func(t *testing.T) database {
			d, url := open(t, testenv.PostgresDatabase(t, "")), testenv.PostgresDatabase(t, "")
			d.moveOn(ordered())
			restore(t, tool(t, "", "pg_dump", d.url), url)
			return open(t, url)
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := start(t)
			d.moveOn(ordered())
			d.enqueue(keyed("dead", "k"))
			d.finish(d.claim(ordered()), dead)
			d.exec("DELETE FROM outbox_messages; ALTER TABLE outbox_messages ALTER seq RESTART")
			d.insertMany(8, "id, partition_key", "'k ' || n, 'k'")
			got := d.drain(ordered())
			require.Len(t, got, 8)
			requireInOrder(t, got)

			// These numbers have no rows, and the leases that once had them have ended.
			d.exec("DELETE FROM outbox_messages")
			require.Empty(t, d.drain(ordered()))
			d.exec("SELECT setval('outbox_messages_seq_seq', 1, false)")
			d.insertMany(9, "id, partition_key", "'k ' || n, 'k'")
			_, err := d.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Microsecond})
			require.NoError(t, err)
			require.Equal(t, 9, d.count("SELECT count(*) FROM outbox_deliveries WHERE status = 'pending'"))
			require.Len(t, d.drain(ordered()), 9)
		})
	}
}

// More messages come before the next claim than there ever were, so by then the sequence is no longer behind.
func TestATruncateGivesNoNumberOutAgain(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.enqueue(keyed("dead", "k"), keyed("behind", "k"))
	d.finish(d.claim(ordered()), dead)
	d.moveOn(ordered())
	d.exec("TRUNCATE outbox_messages RESTART IDENTITY")
	d.insertMany(10, "id, partition_key", "'k ' || n, 'k'")
	d.requirePending(10)
	got := d.drain(ordered())
	require.Len(t, got, 10)
	requireInOrder(t, got)
}

// No message of this topic is ahead of the sequence, but the floor is, and below that none counts as late.
func TestASequenceBehindTheFloorIsMended(t *testing.T) {
	t.Parallel()
	old := openFirstVersion(t, testenv.PostgresURL(t))
	old.exec("SELECT setval('outbox_messages_seq_seq', 100)")
	d := open(t, old.url)
	d.exec("SELECT setval('outbox_messages_seq_seq', 1)")
	require.Empty(t, d.drain(ordered()))
	late := d.begin(insertion("late", "k"))
	d.moveOn(ordered())
	require.NoError(t, late.Commit())
	require.Equal(t, []string{"late"}, d.drain(ordered()))
}

func TestTheCheckLocksNothingOnItsCallersWord(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.moveOn(ordered())
	d.begin(insertion("open", "k"))
	require.Equal(t, 1, d.count("SELECT era FROM outbox_check(1000000)"))
}

// youngerCopy restores a dump into a new cluster, whose transactions have yet to reach the ids of d's.
func (d database) youngerCopy(t *testing.T) string {
	t.Helper()
	url := testenv.OwnPostgres(t, "fsync=off", "autovacuum=off").URL
	restore(t, tool(t, "", "pg_dump", d.url), url)
	return url
}

func TestARestoreOnAClockThatIsBehindRepeatsNothing(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.OwnPostgres(t, "fsync=off").URL)
	d.spendXIDs("2000")
	d.moveOn(ordered())
	d.insertMany(1, "id, created_at", "'ahead', now() + '1 hour'")
	d = open(t, d.youngerCopy(t))
	require.Equal(t, []string{"ahead"}, d.drain(ordered()))
	d.spendXIDs("2100")
	require.Empty(t, d.drain(ordered()))
}

func TestAnUrgentMessageIsFoundWithoutReadingTheCopiedRows(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.OwnPostgres(t, "fsync=off").URL)
	d.spendXIDs("2000")
	d.insertMany(30_000, "priority", "0")
	d.drain(inBulk())
	d = openCounted(t, d.youngerCopy(t))
	require.Empty(t, d.drain(ordered()))
	d.fill(50, "id, partition_key, priority", "'new ' || n, CASE WHEN n > 48 THEN 'k' END, n / 50")
	var lease outbox.Lease
	require.Less(t, d.pages(func() { lease = d.claim(ordered()) })[0], 180, "the copies' ids alone have 150 pages")
	require.Equal(t, []string{"new 49", "new 50"}, ids(lease.Entries[:2]))
}
