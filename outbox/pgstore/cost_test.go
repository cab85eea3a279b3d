package pgstore_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

func (d database) insertMany(n int, columns, values string) {
	d.exec(fmt.Sprintf("INSERT INTO outbox_messages (topic, payload, %s) SELECT 't', '1', %s FROM generate_series(1, %d) AS n", columns, values, n))
}

// costs measures each operation in a table with n rows of each kind that a claim cannot take.
func costs(t *testing.T, n int) map[string]int {
	t.Helper()
	ctx, d, req := t.Context(), openCounted(t, testenv.PostgresURL(t)), ordered()
	deliver := func(key string) {
		m := keyed("", key)
		m.Type = "rare"
		d.enqueue(m, m, m)
		require.Len(t, d.drain(req), 3)
		d.store.NextLook(time.Now().Add(time.Hour))
	}
	list := func(q outbox.Query) func() {
		return func() {
			q.Limit = 3
			_, err := d.store.List(ctx, "t", q)
			require.NoError(t, err)
		}
	}
	check := func(_ any, err error) { require.NoError(t, err) }

	// Plans are made and kept while the table is known to be tiny, as in a new deployment.
	deliver("rare")
	d.exec("ANALYZE outbox_messages, outbox_leases, outbox_keys, outbox_turns, outbox_topics")
	for range 6 {
		deliver("rare")
		deliver("")
	}
	for _, values := range []string{
		"'k', 'acked', '2000-01-01'", "NULL, 'acked', '2000-01-01'", "NULL, 'held', '2000-01-01'", "NULL, 'pending', '2999-01-01'",
		"'stuck', 'dlq', '2000-01-01'", "'stuck', 'pending', '2000-01-01'", "'stuck', 'pending', '2999-01-01'",
	} {
		d.insertMany(n, "priority, event_type, partition_key, status, available_at", "9, 'noise', "+values)
	}
	d.moveOn(req)

	measured := map[string]int{}
	for _, op := range []struct {
		name string
		run  func()
	}{
		{"deliver with no key", func() { deliver("") }},
		{"deliver with a key", func() { deliver("k") }},
		{"fail", func() {
			d.enqueue(message(""))
			d.finish(d.claim(req), outbox.Outcome{Status: outbox.StatusPending, Delay: time.Hour})
		}},
		{"claim nothing", func() { require.Empty(t, d.claim(req).Entries) }},
		{"list", list(outbox.Query{})},
		{"list by status", list(outbox.Query{Status: outbox.StatusHeld})},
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
		{"retry", func() { check(d.store.Edit(ctx, "t", outbox.ActionRetry, "a", "b")) }},
	} {
		measured[op.name] = d.work(rows, op.run)
	}
	return measured
}

func TestCostDoesNotGrowWithTheTable(t *testing.T) {
	t.Parallel()
	small, large := costs(t, 300), costs(t, 3000)
	require.Positive(t, small["deliver with a key"])
	for name, cost := range large {
		// The slack is for dead index entries, which other tests' transactions keep in sight or not.
		if cost > small[name]*3/2+200 {
			t.Errorf("%s costs %d, and %d in a table a tenth of the size", name, cost, small[name])
		}
	}
}

func TestCleanupStopsAtTheFirstChunkThatIsTooNew(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresURL(t))
	d.insertMany(5000, "status", "'acked'")
	require.Less(t, d.work(rows, func() {
		_, err := d.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Hour})
		require.NoError(t, err)
	}), 1100)
}

func TestAClaimsCostDoesNotGrowWithTheOpenLeases(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresURL(t))
	d.enqueue(backlog(1000, 0)...)
	costAfter := func(claims int) int {
		for range claims {
			d.claim(request())
			d.store.NextLook(time.Now().Add(time.Hour))
		}
		return d.work(rows, func() { require.Len(t, d.claim(request()).Entries, 10) })
	}
	few, many := costAfter(10), costAfter(60)
	require.LessOrEqual(t, many, few*3/2)
}

func TestAClaimWritesNoIndexEntryForAMessage(t *testing.T) {
	t.Parallel()
	d, req := openCounted(t, testenv.PostgresURL(t)), request()
	d.enqueue(slices.Concat(backlog(50, 0), backlog(50, 5))...)
	req.Limit = 100
	require.Equal(t, 100, d.work("pg_stat_get_tuples_hot_updated", func() { require.Len(t, d.claim(req).Entries, 100) }))
}

func TestANewMessageDoesNotWaitForRowsBehindDeadHeads(t *testing.T) {
	t.Parallel()
	d := openCounted(t, testenv.PostgresURL(t))
	d.insertMany(10_000, "partition_key, status", "n % 100, CASE WHEN n <= 100 THEN 'dlq' ELSE 'pending' END")
	d.enqueue(keyed("middle", "m"))
	d.insertMany(500, "partition_key", "n % 100")
	d.enqueue(keyed("new", "k"))
	var lease outbox.Lease
	require.Less(t, d.work(rows, func() { lease = d.claim(ordered()) }), 3000)
	require.Equal(t, []string{"new"}, ids(lease.Entries))
	require.True(t, d.store.CatchingUp(), "the rest of the run counts towards the time of this look")
	require.Equal(t, []string{"middle"}, d.drain(ordered()))
	require.False(t, d.store.CatchingUp())
}

func TestEditingAKeysMessagesByHandIsLinearAndLocksNoTopic(t *testing.T) {
	t.Parallel()
	const n = 4000
	for _, edit := range []string{"DELETE FROM outbox_messages", "UPDATE outbox_messages SET status = 'acked'"} {
		d := openCounted(t, testenv.PostgresURL(t))
		d.insertMany(n, "partition_key, status", "'k', CASE WHEN n = 1 THEN 'dlq' ELSE 'pending' END")
		d.enqueue(keyed("last", "k"))
		require.Less(t, d.work(rows, func() {
			tx, err := d.pool.Begin(t.Context())
			require.NoError(t, err)
			_, err = tx.Exec(t.Context(), edit+" WHERE id <> 'last'")
			require.NoError(t, err)
			require.Zero(t, d.count("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND classid = 'outbox_messages'::regclass"))
			require.NoError(t, tx.Commit(t.Context()))
			require.Equal(t, []string{"last"}, d.drain(ordered()))
		}), 30*n, edit)
	}
}

func TestAKeysRowGoesWithItsMessages(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.enqueue(backlog(30, 10)...)
	require.Len(t, d.drain(ordered()), 30)
	d.enqueue(keyed("claimed", "0"))
	d.claim(ordered())
	_, err := d.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Microsecond})
	require.NoError(t, err)
	require.Equal(t, 1, d.count("SELECT count(*) FROM outbox_keys"))
}
