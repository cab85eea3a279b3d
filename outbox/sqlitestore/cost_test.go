package sqlitestore_test

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"modernc.org/sqlite"

	"github.com/patrolsync/patrolsync/outbox"
)

// pages counts the pages that SQLite fetches while f runs.
func (d database) pages(f func()) int {
	d.t.Helper()
	total := func() (total int) {
		conn, err := d.Conn(d.t.Context())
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
	before := total()
	f()
	return total() - before
}

// repeat inserts n rows. The values may use the row's number, i.
func (d database) repeat(n int, columns, values string) {
	d.t.Helper()
	d.exec(fmt.Sprintf(`WITH RECURSIVE numbers (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM numbers WHERE i < %d)
		INSERT INTO outbox_messages (topic, payload, %s) SELECT 't', '1', %s FROM numbers`, n, columns, values))
}

// crowd adds n messages of each kind that a claim cannot take, and as many
// paused keys. The messages are older than any other, and of higher priority.
func (d database) crowd(n int) {
	for _, values := range []string{
		"'k', 'acked', '2000-01-01'", "NULL, 'acked', '2000-01-01'", "NULL, 'held', '2000-01-01'", "NULL, 'pending', '2999-01-01'",
		"'stuck', 'dlq', '2000-01-01'", "'stuck', 'pending', '2000-01-01'", "'stuck', 'pending', '2999-01-01'",
	} {
		d.repeat(n, "priority, event_type, partition_key, status, available_at", "9, 'noise', "+values)
	}
	d.exec("INSERT INTO outbox_pauses SELECT 't', seq, 1 << 60 FROM outbox_messages WHERE status = 'held'")
}

// costs measures each operation in a table crowded by n rows of each kind.
func costs(t *testing.T, n int) map[string]int {
	t.Helper()
	ctx, d := t.Context(), open(t)
	claim := func(perKey bool) outbox.Lease {
		req := request()
		req.Ordered, req.PerKey = true, perKey
		return d.claim(req)
	}
	deliver := func(key string, perKey bool) {
		m := message("")
		m.Key, m.Type = key, "rare"
		require.NoError(t, d.store.Enqueue(ctx, slices.Repeat([]outbox.Message{m}, 13)...))
		for _, size := range []int{10, 3} {
			require.NoError(t, d.store.Finish(ctx, claim(perKey), slices.Repeat([]outbox.Outcome{{Status: outbox.StatusAcked}}, size)))
		}
	}
	succeeds := func(_ any, err error) { require.NoError(t, err) }
	list := func(q outbox.Query) func() {
		q.Limit = 3
		return func() { succeeds(d.store.List(ctx, "t", q)) }
	}
	edit := func(action outbox.Action) func() {
		return func() { succeeds(d.store.Edit(ctx, "t", action, "a", "b")) }
	}

	// The statistics say that the table is tiny, as they may in a new deployment.
	deliver("rare", false)
	d.exec("ANALYZE")
	d.crowd(n)
	require.Empty(t, claim(false).Entries) // It sets aside what is blocked, which is paid for once.

	measured := map[string]int{}
	for name, op := range map[string]func(){
		"deliver with no key": func() { deliver("", false) },
		"deliver with a key":  func() { deliver("k", false) },
		"deliver in turns":    func() { deliver("k", true) },
		"fail": func() {
			require.NoError(t, d.store.Enqueue(ctx, message("")))
			require.NoError(t, d.store.Finish(ctx, claim(false), []outbox.Outcome{{Status: outbox.StatusPending, Delay: time.Hour}}))
		},
		"end a delay and a pause": func() {
			d.exec(`INSERT INTO outbox_messages (topic, payload, partition_key, gate, due_at) VALUES ('t', '1', 'p', 'timed', 1);
				INSERT INTO outbox_pauses VALUES ('t', 'p', 1)`)
			require.Len(t, claim(false).Entries, 1)
		},
		"claim nothing":       func() { require.Empty(t, claim(false).Entries) },
		"pause":               func() { require.NoError(t, d.store.PauseKey(ctx, "t", "other", time.Hour)) },
		"list":                list(outbox.Query{}),
		"list by status":      list(outbox.Query{Status: outbox.StatusHeld}),
		"list the pending":    list(outbox.Query{Status: outbox.StatusPending}),
		"list the claimed":    list(outbox.Query{Status: outbox.StatusClaimed}),
		"list by type":        list(outbox.Query{Type: "rare"}),
		"list by common type": list(outbox.Query{Type: "noise"}),
		"list by absent type": list(outbox.Query{Type: "absent"}),
		"list by key":         list(outbox.Query{Key: "k"}),
		"list by absent key":  list(outbox.Query{Key: "absent"}),
		"topics":              func() { succeeds(d.store.Topics(ctx)) },
		"look up":             func() { succeeds(d.store.Lookup(ctx, "t", "a", "b")) },
		"redrive":             edit(outbox.ActionRedrive),
		"retry":               edit(outbox.ActionRetry),
		"cancel":              edit(outbox.ActionCancel),
		"clean up nothing":    func() { succeeds(d.store.Cleanup(ctx, "t", outbox.Retention{Acked: time.Hour})) },
	} {
		measured[name] = d.pages(op)
	}
	return measured
}

func TestCostDoesNotGrowWithTheTable(t *testing.T) {
	t.Parallel()
	small, large := costs(t, 500), costs(t, 2000)
	require.Positive(t, small["deliver with a key"])
	for name, cost := range large {
		assert.LessOrEqual(t, cost, small[name]*3/2+10, "%s, in a table four times the size", name)
	}
}

func TestAClaimsCostDoesNotGrowWithTheLeasesAndTurns(t *testing.T) {
	t.Parallel()
	costAmong := func(keys int) int {
		d, req := open(t), request()
		req.PerKey, req.Limit = true, 1
		d.repeat(2*keys, "partition_key", fmt.Sprint("i % ", keys))
		for range keys {
			require.NoError(t, d.store.Finish(t.Context(), d.claim(req), []outbox.Outcome{{Status: outbox.StatusAcked}}))
		}
		for range keys / 10 {
			d.claim(req)
		}
		return d.pages(func() { require.Len(t, d.claim(req).Entries, 1) })
	}
	require.LessOrEqual(t, costAmong(600), costAmong(150)*3/2)
}

func TestDeletingAKeysMessagesByHandIsLinear(t *testing.T) {
	t.Parallel()
	for _, linger := range []string{"0", "3600000000"} {
		cost := func(n int) int {
			d := open(t)
			d.repeat(n, "partition_key, linger_micros", "'k', "+linger)
			return d.pages(func() { d.exec("DELETE FROM outbox_messages WHERE partition_key = 'k'") })
		}
		require.LessOrEqual(t, cost(2000), 6*cost(500), "with a linger of %s", linger)
	}
}
