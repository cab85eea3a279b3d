package pgstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// openCounted returns a store with one connection, whose work [database.work] can count.
func openCounted(t *testing.T, url string) database {
	t.Helper()
	d := open(t, withSetting(t, url, "synchronous_commit", "off"))
	d.pool = newPool(t, withSetting(t, d.url, "pool_max_conns", "1"))
	d.exec("ALTER TABLE outbox_messages SET (autovacuum_enabled = off); ALTER TABLE outbox_leases SET (autovacuum_enabled = off);" +
		"ALTER TABLE outbox_keys SET (autovacuum_enabled = off); ALTER TABLE outbox_turns SET (autovacuum_enabled = off)")
	return d.restart()
}

// The counters of [database.work].
const (
	pages = "pg_stat_get_blocks_fetched"
	rows  = "pg_stat_get_tuples_returned"
)

// work runs f, and returns by how much it raised a counter in the outbox's tables and indexes.
func (d database) work(counter string, f func()) int {
	read := func() (total int) {
		ctx := d.t.Context()
		if _, err := d.pool.Exec(ctx, "SELECT pg_stat_force_next_flush()"); err != nil {
			// Before version 15, a session reports twice a second to a process that writes a file as often.
			for range 2 {
				time.Sleep(700 * time.Millisecond)
				require.NoError(d.t, d.pool.Ping(ctx))
			}
		}
		require.NoError(d.t, d.pool.QueryRow(ctx,
			"SELECT sum("+counter+"(oid))::bigint FROM pg_class WHERE relnamespace = current_schema()::regnamespace").Scan(&total))
		return total
	}
	before := read()
	f()
	return read() - before
}

// holdSnapshot keeps vacuum back until the test ends, as pg_dump does.
func (d database) holdSnapshot() *sql.Tx {
	d.t.Helper()
	tx, err := d.BeginTx(context.Background(), &sql.TxOptions{Isolation: sql.LevelRepeatableRead})
	require.NoError(d.t, err)
	d.t.Cleanup(func() { _ = tx.Rollback() })
	_, err = tx.ExecContext(d.t.Context(), "SELECT count(*) FROM outbox_messages")
	require.NoError(d.t, err)
	return tx
}

func backlog(n, keys int) []outbox.Message {
	messages, payload := make([]outbox.Message, n), []byte(`{"data": "`+strings.Repeat("x", 188)+`"}`)
	for i := range messages {
		messages[i] = outbox.Message{Topic: "t", Payload: payload}
		if keys > 0 {
			messages[i].Key = strconv.Itoa(i % keys)
		}
	}
	return messages
}

// A load is one way to use an outbox.
type load struct {
	keys            int
	ordered, perKey bool
	// troubled delays every tenth message, fails every tenth once, and gives every tenth a priority.
	troubled bool
	// longWriter also keeps a transaction open that has enqueued.
	longWriter bool
}

// round enqueues n messages, and claims until it has acked them all.
func (l load) round(d database, n int) {
	messages := backlog(n, l.keys)
	for i := 0; l.troubled && i+2 < n; i += 10 {
		messages[i].AvailableAt = time.Now().Add(20 * time.Millisecond)
		messages[i+1].Type = "fails once"
		messages[i+2].Priority = 5
	}
	d.enqueue(messages...)
	req := outbox.ClaimRequest{Topic: "t", Limit: 100, TTL: time.Hour, MaxAttempts: 3, Ordered: l.ordered, PerKey: l.perKey}
	for acked := 0; ; {
		claim, err := d.store.Claim(d.t.Context(), req)
		require.NoError(d.t, err)
		d.store.NextLook(time.Now().Add(time.Hour)) // Those are bounded in time, and have a test of their own.
		if len(claim.Lease.Entries) == 0 {
			if acked == n {
				return
			}
			require.Positive(d.t, claim.NextDue, "%d of %d were delivered", acked, n)
			time.Sleep(min(claim.NextDue, time.Second))
			continue
		}
		outcomes := make([]outbox.Outcome, len(claim.Lease.Entries))
		for i, e := range claim.Lease.Entries {
			if outcomes[i] = ack; e.Type != "" && e.Attempts == 0 {
				outcomes[i] = outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: 10 * time.Millisecond, Error: "failed"}
			} else {
				acked++
			}
		}
		require.NoError(d.t, d.store.Finish(d.t.Context(), claim.Lease, outcomes))
	}
}

func TestPagesForEachMessageStayFlatBehindASnapshot(t *testing.T) {
	t.Parallel()
	const size, rounds, trickled = 5000, 10, 40
	for name, l := range map[string]load{
		"no keys":            {},
		"ordered":            {keys: 500, ordered: true},
		"retries and delays": {troubled: true},
		"ordered retries":    {keys: 500, ordered: true, troubled: true},
		"hot keys in turn":   {keys: 5, perKey: true},
		"a long writer":      {longWriter: true},
	} {
		if testing.Short() && name != "ordered retries" { // That one uses every index.
			continue
		}
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := openCounted(t, testenv.PostgresDatabase(t, ""))
			if tx := d.holdSnapshot(); l.longWriter {
				require.NoError(t, d.store.EnqueueSQLTx(t.Context(), tx, message("late")))
			}
			measure := func() (batched, single float64) {
				batched = float64(d.work(pages, func() { l.round(d, size) })) / size
				trickle := func(n int) {
					for range n {
						l.round(d, 1)
					}
				}
				trickle(10) // These step over the rows of the round.
				return batched, float64(d.work(pages, func() { trickle(trickled) })) / trickled
			}
			first, firstSingle := measure()
			for range rounds - 2 {
				l.round(d, size)
			}
			last, lastSingle := measure()
			report := fmt.Sprintf("%s: in batches %.1f and then %.1f, singly %.1f and then %.1f", name, first, last, firstSingle, lastSingle)
			t.Log(report)
			require.Positive(t, first)
			require.LessOrEqual(t, last, 1.5*first, report)
			require.LessOrEqual(t, lastSingle, 1.5*firstSingle, report)
		})
	}
}

// Each claim of a trickle also leaves a dead lease, a dead row of its key and a dead turn behind.
func TestALongTrickleStaysFlatBehindASnapshot(t *testing.T) {
	t.Parallel()
	d, l := openCounted(t, testenv.PostgresDatabase(t, "")), load{keys: 1, ordered: true}
	d.holdSnapshot()
	trickle := func(n int) {
		for range n {
			l.round(d, 1)
		}
	}
	trickle(400) // By now each index has more than one page.
	first := d.work(pages, func() { trickle(100) })
	trickle(1000)
	last := d.work(pages, func() { trickle(100) })
	t.Log(first, last)
	require.LessOrEqual(t, last, first*5/4)
}

func TestALookFromTheStartReadsEachPageAboutOnce(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresDatabase(t, ""))
	d.holdSnapshot()
	load{}.round(d, 5000)
	size := d.count("SELECT pg_total_relation_size('outbox_messages') / 8192")
	d = d.restart()
	cold := d.work(pages, func() { require.Empty(t, d.claim(request()).Entries) })
	warm := d.work(pages, func() { require.Empty(t, d.claim(request()).Entries) })
	require.Less(t, cold, size)
	require.Less(t, warm, cold/5)
}
