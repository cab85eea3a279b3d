package pgstore_test

import (
	"context"
	"fmt"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// openCounted returns a store with one connection, whose work [database.pages] can count.
func openCounted(t *testing.T, url string) database {
	t.Helper()
	d := open(t, withSetting(t, url, "synchronous_commit", "off"))
	d.pool = newPool(t, withSetting(t, d.url, "pool_max_conns", "1"))
	for _, table := range d.lines("SELECT tablename FROM pg_tables WHERE schemaname = current_schema()") {
		d.exec("ALTER TABLE " + table + " SET (autovacuum_enabled = off)")
	}
	return d.restart()
}

// pages runs each step, and returns how many pages of the outbox's tables and indexes the store's connection read in it.
func (d database) pages(steps ...func()) (counts []int) {
	read := func() (total int) {
		ctx := d.t.Context()
		if _, err := d.pool.Exec(ctx, "SELECT pg_stat_force_next_flush()"); err != nil {
			// Before version 15, a session reports twice a second to a process that writes a file as often.
			for range 2 {
				time.Sleep(550 * time.Millisecond)
				_, err = d.pool.Exec(ctx, "SELECT FROM pg_am")
				require.NoError(d.t, err)
			}
		}
		return d.count("SELECT sum(pg_stat_get_blocks_fetched(oid))::bigint FROM pg_class WHERE relnamespace = current_schema()::regnamespace")
	}
	before := read()
	for _, step := range steps {
		step()
		after := read()
		counts, before = append(counts, after-before), after
	}
	return counts
}

// fill is insertMany on the store's connection, so that no other has counts left to report.
func (d database) fill(n int, columns, values string) {
	d.t.Helper()
	_, err := d.pool.Exec(d.t.Context(), manyRows(n, columns, values))
	require.NoError(d.t, err)
}

func TestAnUrgentMessageIsFoundWithoutReadingTheBacklog(t *testing.T) {
	t.Parallel()
	const backlog = 20_000
	d := openCounted(t, testenv.PostgresURL(t))
	d.fill(backlog, "id, partition_key", "CASE n WHEN 15000 THEN 'elder' ELSE n::text END, CASE n WHEN 15000 THEN 'k' END")
	d.fill(1, "id, partition_key, priority", "'urgent with a key', 'k', 2")
	d.fill(1, "id, priority", "'urgent', 1")
	req := ordered()
	req.Limit = 3
	var lease outbox.Lease
	require.Less(t, d.pages(func() { lease = d.claim(req) })[0], 200, "the backlog alone has over 300 pages")
	require.Equal(t, []string{"elder", "urgent with a key", "urgent"}, ids(lease.Entries))
	d.finish(lease, ack)
	rest := d.drain(inBulk())
	require.Len(t, rest, backlog-1)
	require.NotContains(t, rest, "elder")
}

// costs measures each operation before and after the tables get n more rows of each kind that a claim cannot take.
func costs(t *testing.T, d database, n int, statistics string) (names []string, small, large []int) {
	t.Helper()
	ctx, req := t.Context(), ordered()
	check := func(_ any, err error) { require.NoError(t, err) }
	deliver := func(key string, priority int) func() {
		return func() {
			m := keyed("", key)
			m.Type, m.Priority = "rare", priority
			d.enqueue(m, m, m)
			require.Len(t, d.drain(req), 3)
		}
	}
	list := func(q outbox.Query) func() {
		q.Limit = 3
		return func() { check(d.store.List(ctx, "t", q)) }
	}
	var steps []func()
	for _, op := range []struct {
		name string
		run  func()
	}{
		{"deliver with no key", deliver("", 0)},
		{"deliver with a key", deliver("k", 0)},
		{"deliver urgently", deliver("k", 1)},
		{"fail", func() {
			d.enqueue(keyed("", "k"))
			lease := d.claim(req)
			require.NoError(t, d.store.Renew(ctx, lease, time.Hour))
			d.finish(lease, outbox.Outcome{Status: outbox.StatusPending})
			require.Len(t, d.drain(req), 1)
		}},
		{"cancel", func() {
			d.fill(1, "id, available_at", "'cancelled', '2999-01-01'")
			require.Empty(t, d.drain(req))
			check(d.store.Edit(ctx, "t", outbox.ActionCancel, "cancelled"))
			require.Empty(t, d.drain(req))
		}},
		{"list", list(outbox.Query{})},
		{"list the held", list(outbox.Query{Status: outbox.StatusHeld})},
		{"list the pending", list(outbox.Query{Status: outbox.StatusPending})},
		{"list the claimed", list(outbox.Query{Status: outbox.StatusClaimed})},
		{"list by type", list(outbox.Query{Type: "rare"})},
		{"list by common type", list(outbox.Query{Type: "noise"})},
		{"list by absent type", list(outbox.Query{Type: "absent"})},
		{"list by key", list(outbox.Query{Key: "k"})},
		{"list by absent key", list(outbox.Query{Key: "absent"})},
		{"list the topics", func() { check(d.store.Topics(ctx)) }},
		{"look up", func() { check(d.store.Lookup(ctx, "t", "a", "b")) }},
		{"redrive", func() { check(d.store.Redrive(ctx, "t", "a", "b")) }},
	} {
		names, steps = append(names, op.name), append(steps, op.run)
	}
	all := func() {
		for _, step := range steps {
			step()
		}
	}
	grow := func(n int) {
		for _, outcome := range []outbox.Outcome{ack, {Status: outbox.StatusHeld}, {Status: outbox.StatusPending, Delay: time.Hour}, dead} {
			// One transaction for so many rows makes them all seem to have one xid.
			d.fill(n, "event_type, partition_key", fmt.Sprintf("'noise', CASE WHEN n %% 2 = 0 THEN '%s%d ' || n / 4 END", outcome.Status, n))
			for lease := d.claim(inBulk()); len(lease.Entries) > 0; lease = d.claim(inBulk()) {
				d.finish(lease, outcome)
			}
		}
		all() // This steps over the rows that are dead.
	}
	measured := steps
	if testing.Short() { // Each count takes a second on Postgres 13.
		names, measured = []string{"all"}, []func(){all}
	}

	// Plans are made and kept while the tables are known to be empty, as in a new deployment.
	// ANALYZE runs on the store's connection, since another might report the pages that it read during a later step.
	const analyze = "ANALYZE outbox_messages, outbox_cursors, outbox_leases, outbox_waiting, outbox_keys, outbox_deletions"
	if statistics == "empty" {
		check(d.pool.Exec(ctx, analyze))
	}
	all()
	grow(n / 10)
	small = d.pages(measured...)
	if grow(n); statistics == "skewed" {
		check(d.pool.Exec(ctx, analyze))
		all()
	}
	return names, small, d.pages(measured...)
}

func TestCostDoesNotGrowWithTheTables(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		statistics string
		pooled     bool
	}{{"missing", false}, {"empty", false}, {"skewed", false}, {"skewed", true}} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			d := openCounted(t, testenv.PostgresDatabase(t, ""))
			if c.pooled {
				d.pool = newPool(t, withSetting(t, testenv.PgBouncer(t, withSetting(t, d.url, "synchronous_commit", ""), "transaction"), "pool_max_conns", "1"))
				d = d.restart()
			}
			names, small, large := costs(t, d, 3000, c.statistics)
			t.Log(small, large)
			require.Positive(t, small[0])
			for i, name := range names {
				// The slack is for indexes that gain a level.
				if large[i] > small[i]*3/2+30 {
					t.Errorf("%s reads %d pages, and %d in tables a tenth of the size", name, large[i], small[i])
				}
			}
		})
	}
}

func TestABulkLoadCostsClaimsNothingUntilItCommits(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresURL(t))
	d.moveOn(ordered())
	before := d.pages(func() { d.moveOn(ordered()) })[0]
	d.begin(manyRows(20_000, "priority", "0"))
	d.moveOn(ordered())
	require.Less(t, d.pages(func() { d.moveOn(ordered()) })[0], 2*before+30)
}

func TestDeletingManyRowsByHandIsLinear(t *testing.T) {
	t.Parallel()
	const n = 22_000 // One claim reads the notes of 20,000.
	d := openCounted(t, testenv.PostgresURL(t))
	d.fill(n, "partition_key", "'k'")
	d.enqueue(keyed("last", "k"))
	d.finish(d.claim(single()), dead)
	require.Empty(t, d.drain(ordered()))
	require.Less(t, d.pages(func() {
		_, err := d.pool.Exec(t.Context(), "DELETE FROM outbox_messages WHERE id <> 'last'")
		require.NoError(t, err)
		require.Equal(t, []string{"last"}, d.drain(ordered()))
	})[0], 20*n)

	_, err := d.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Microsecond})
	require.NoError(t, err)
	require.Empty(t, d.drain(ordered()))
	for _, table := range []string{"messages", "waiting", "leases", "keys", "deletions"} {
		require.Zero(t, d.count("SELECT count(*) FROM outbox_"+table), table)
	}
}

func TestCleanupStopsAtTheFirstChunkThatIsTooNew(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresURL(t))
	d.fill(20_000, "priority", "0")
	d.drain(inBulk())
	require.Less(t, d.pages(func() {
		_, err := d.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Hour})
		require.NoError(t, err)
	})[0], 150)
}

func TestAnIdleWorkerWritesNothing(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.enqueue(keyed("leased", "a"), keyed("dead", "b"), keyed("behind", "b"), keyed("paused", "c"))
	d.claim(single())
	d.finish(d.claim(single()), dead)
	require.NoError(t, d.store.PauseKey(t.Context(), "t", "c", time.Hour))
	d.insertMany(1, "available_at", "now() + '1 hour'")
	require.Empty(t, d.drain(ordered()))
	require.Empty(t, d.drain(ordered()))
	// A row that is written or locked gets another xmin or xmax.
	versions := func() (all []string) {
		for _, table := range d.lines("SELECT tablename FROM pg_tables WHERE schemaname = current_schema() ORDER BY 1") {
			all = append(all, d.lines("SELECT (tableoid::regclass, ctid, xmin, xmax)::text FROM "+table+" ORDER BY ctid")...)
		}
		return all
	}
	before := versions()
	for i := range 3 {
		d.exec("SELECT pg_current_xact_id(), " + strconv.Itoa(i))
		require.Empty(t, d.drain(ordered()))
	}
	require.Equal(t, before, versions())
}

// nearlyOver has a deadline that is always about to come, and never ends.
type nearlyOver struct{ context.Context } //nolint:containedctx // It is a context.

func (nearlyOver) Deadline() (time.Time, bool) { return time.Now(), true }

func TestAClaimInALongBacklogStopsShortOfItsDeadline(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.insertMany(6000, "partition_key", "'stuck'")
	d.finish(d.claim(single()), dead)
	d.enqueue(keyed("free", "k"))
	for calls := 1; ; calls++ {
		claim, err := d.store.Claim(nearlyOver{t.Context()}, inBulk())
		require.NoError(t, err)
		if !claim.More {
			require.Equal(t, []string{"free"}, ids(claim.Lease.Entries))
			require.Greater(t, calls, 1)
			return
		}
		require.Less(t, calls, 20, "each call goes on from the last")
	}
}
