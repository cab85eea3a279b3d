package sqlstore_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// work counts what the database has done so far: the rows and index entries
// that Postgres has read, or the pages that SQLite has fetched. The pool must
// have one connection.
func (d database) work() (total int) {
	ctx := d.t.Context()
	if d.postgres() {
		d.exec("SELECT pg_stat_force_next_flush()")
		require.NoError(d.t, d.QueryRowContext(ctx, `SELECT sum(pg_stat_get_tuples_returned(oid))::bigint
			FROM pg_class WHERE relnamespace = current_schema()::regnamespace`).Scan(&total))
		return total
	}
	conn, err := d.Conn(ctx)
	require.NoError(d.t, err)
	require.NoError(d.t, errors.Join(conn.Raw(func(driverConn any) error {
		status, _ := driverConn.(sqlite.DBStatus)
		hits, _, hitErr := status.Status(sqlite.DBStatusCacheHit, false)
		misses, _, missErr := status.Status(sqlite.DBStatusCacheMiss, false)
		total = hits + misses
		return errors.Join(hitErr, missErr)
	}), conn.Close()))
	return total
}

// outliveSnapshots waits for the transactions of other tests, which keep dead rows in sight.
func (d database) outliveSnapshots() {
	if !d.postgres() {
		return
	}
	var now string
	require.NoError(d.t, d.QueryRowContext(d.t.Context(), "SELECT pg_current_xact_id()::xid::text").Scan(&now))
	require.Eventually(d.t, func() bool {
		var older int
		err := d.QueryRowContext(d.t.Context(), `SELECT count(*) FROM pg_stat_activity WHERE backend_type = 'client backend'
			AND greatest(age(backend_xmin), age(backend_xid)) >= age($1::text::xid)`, now).Scan(&older)
		return err == nil && older == 0
	}, 2*time.Minute, 2*time.Millisecond)
}

// crowd adds n messages of each kind that a claim cannot take. They are older
// than any other, of higher priority and, but for the blocked, of the key "k".
func (d database) crowd(n int) {
	for _, values := range []string{
		"'k', 'acked', '2000-01-01'", "NULL, 'acked', '2000-01-01'", "NULL, 'held', '2000-01-01'", "NULL, 'pending', '2999-01-01'",
		"'stuck', 'dlq', '2000-01-01'", "'stuck', 'pending', '2000-01-01'", "'stuck', 'pending', '2999-01-01'",
	} {
		d.exec(fmt.Sprintf(`WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < %d)
			INSERT INTO outbox_messages (topic, payload, priority, event_type, partition_key, status, available_at)
			SELECT 't', '1', 9, 'noise', %s FROM numbers`, n, values))
	}
}

// costs measures each operation in a table crowded by n rows of each kind.
func costs(t *testing.T, url string, n int) map[string]int {
	t.Helper()
	ctx, d, req := t.Context(), open(t, url), request()
	d.SetMaxOpenConns(1)
	req.Ordered = true
	deliver := func(key string) {
		m := message("")
		m.Key, m.Type = key, "rare"
		require.NoError(t, d.store.Enqueue(ctx, slices.Repeat([]outbox.Message{m}, 3)...))
		lease := d.claim(req)
		require.Len(t, lease.Entries, 3)
		require.NoError(t, d.store.Finish(ctx, lease, slices.Repeat([]outbox.Outcome{{Status: outbox.StatusAcked}}, 3)))
	}
	list := func(q outbox.Query) func() {
		return func() {
			q.Limit = 3
			_, err := d.store.List(ctx, "t", q)
			require.NoError(t, err)
		}
	}

	// Plans are made and kept while the table is known to be tiny, as in a new deployment.
	deliver("rare")
	d.exec("ANALYZE outbox_messages")
	for range 6 {
		deliver("rare")
		deliver("")
	}
	d.crowd(n)
	deliver("k") // It parks what is blocked, which is paid for once.

	measured := map[string]int{}
	for _, op := range []struct {
		name string
		run  func()
	}{
		{"deliver with no key", func() { deliver("") }},
		{"deliver with a key", func() { deliver("k") }},
		{"fail", func() {
			require.NoError(t, d.store.Enqueue(ctx, message("")))
			require.NoError(t, d.store.Finish(ctx, d.claim(req), []outbox.Outcome{{Status: outbox.StatusPending, Delay: time.Hour}}))
		}},
		{"claim nothing", func() { require.Empty(t, d.claim(req).Entries) }},
		{"list", list(outbox.Query{})},
		{"list by status", list(outbox.Query{Status: outbox.StatusHeld})},
		{"list the pending", list(outbox.Query{Status: outbox.StatusPending})},
		{"list by type", list(outbox.Query{Type: "rare"})},
		{"list by common type", list(outbox.Query{Type: "noise"})},
		{"list by absent type", list(outbox.Query{Type: "absent"})},
		{"list by key", list(outbox.Query{Key: "k"})},
		{"list by absent key", list(outbox.Query{Key: "absent"})},
		{"look up", func() {
			_, err := d.store.Lookup(ctx, "t", "a", "b")
			require.NoError(t, err)
		}},
		{"redrive", func() {
			_, err := d.store.Redrive(ctx, "t", "a", "b")
			require.NoError(t, err)
		}},
		{"clean up nothing", func() {
			_, err := d.store.Cleanup(ctx, "t", outbox.Retention{Acked: time.Hour})
			require.NoError(t, err)
		}},
	} {
		// The first run clears away the index entries of rows that have moved on.
		for range 2 {
			d.outliveSnapshots()
			before := d.work()
			op.run()
			measured[op.name] = d.work() - before
		}
	}
	return measured
}

func TestCostDoesNotGrowWithTheTable(t *testing.T) {
	eachKind(t, func(t *testing.T, newURL func(testing.TB) string) {
		small, large := costs(t, newURL(t), 500), costs(t, newURL(t), 2000)
		require.Positive(t, small["deliver with a key"])
		for name, cost := range large {
			t.Logf("%s: %d, then %d", name, small[name], cost)
			if cost > small[name]*3/2+10 {
				t.Errorf("%s costs %d, and %d in a table a quarter of the size", name, cost, small[name])
			}
		}
	})
}

func TestAClaimsCostDoesNotGrowWithTheBatchesInHand(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d, req := open(t, url), request()
		d.SetMaxOpenConns(1)
		require.NoError(t, d.store.Enqueue(t.Context(), backlog(1000, 0)...))
		costAfter := func(claims int) int {
			for range claims {
				d.claim(req)
			}
			d.outliveSnapshots()
			d.claim(req) // It clears away the index entries of rows that have moved on.
			before := d.work()
			require.Len(t, d.claim(req).Entries, req.Limit)
			return d.work() - before
		}
		few, many := costAfter(10), costAfter(60)
		require.LessOrEqual(t, many, few*3/2)
	})
}

func TestListingTheClaimedDoesNotReadTheBacklog(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		d := open(t, url)
		d.SetMaxOpenConns(1)
		require.NoError(t, d.store.Enqueue(t.Context(), slices.Concat(backlog(1000, 0), backlog(1000, 5))...))
		lease := d.claim(request())
		before := d.work()
		page, err := d.store.List(t.Context(), "t", outbox.Query{Status: outbox.StatusClaimed})
		require.NoError(t, err)
		require.Equal(t, ids(lease.Entries), ids(page.Entries))
		require.Less(t, d.work()-before, 100)
	})
}

func TestAClaimOnPostgresWritesIndexEntriesOnlyForLeads(t *testing.T) {
	d, req := open(t, testenv.PostgresURL(t)), request()
	d.SetMaxOpenConns(1)
	require.NoError(t, d.store.Enqueue(t.Context(), slices.Concat(backlog(50, 0), backlog(50, 5))...))
	req.Limit = 100
	require.Len(t, d.claim(req).Entries, 100)

	var heapOnly int
	d.exec("SELECT pg_stat_force_next_flush()")
	require.NoError(t, d.QueryRowContext(t.Context(), "SELECT pg_stat_get_tuples_hot_updated('outbox_messages'::regclass)").Scan(&heapOnly))
	require.Equal(t, 95, heapOnly)
}
