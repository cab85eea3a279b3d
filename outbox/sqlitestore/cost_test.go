package sqlitestore_test

import (
	"errors"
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

// drain gives every message that can be claimed a status.
func (d database) drain(req outbox.ClaimRequest, status outbox.Status) {
	for lease := d.claim(req); len(lease.Entries) > 0; lease = d.claim(req) {
		d.finish(lease, status)
	}
}

// crowdedCosts measures each operation beside n messages of each kind that a claim cannot take.
func crowdedCosts(t *testing.T, n int) map[string]int {
	ctx, d, req := t.Context(), open(t), request()
	req.Ordered, req.Limit = true, 100
	for _, status := range []outbox.Status{outbox.StatusAcked, outbox.StatusHeld, outbox.StatusDead} {
		d.repeat(n, "priority, event_type, partition_key", "i % 2, 'noise', '"+string(status)+"' || i")
		d.drain(req, status)
	}
	d.repeat(n, "priority, event_type, partition_key", "9, 'noise', 'dlq1'")
	d.repeat(n, "priority, event_type, available_at", "9, 'noise', '2999-01-01'")
	require.Empty(t, d.claim(req).Entries)
	d.exec("ANALYZE")

	deliver := func(key string, perKey bool) {
		m := message("")
		m.Key, m.Type, req.PerKey, req.Limit = key, "rare", perKey, 10
		require.NoError(t, d.store.Enqueue(ctx, slices.Repeat([]outbox.Message{m}, 13)...))
		d.finish(d.claim(req), outbox.StatusPending)
		d.drain(req, outbox.StatusAcked)
	}
	list := func(query outbox.Query) int {
		query.Limit = 5
		return d.pages(func() {
			page, err := d.store.List(ctx, "t", query)
			require.NoError(t, err)
			require.Len(t, page.Entries, 5)
		})
	}
	return map[string]int{
		"an empty claim": d.pages(func() { d.claim(req) }),
		"with no key":    d.pages(func() { deliver("", false) }),
		"with a key":     d.pages(func() { deliver("k", false) }),
		"per key":        d.pages(func() { deliver("k", true) }),
		"a list by key":  list(outbox.Query{Key: "k"}),
		"a list by type": list(outbox.Query{Type: "rare"}),
		"a list of dead": list(outbox.Query{Status: outbox.StatusDead}),
		"a row of a view": d.pages(func() {
			d.text("SELECT count(*) FROM outbox_deliveries WHERE id = (SELECT max(id) FROM outbox_messages)")
		}),
	}
}

func TestCostsStayFlatInACrowdedTable(t *testing.T) {
	t.Parallel()
	small, large := crowdedCosts(t, 100), crowdedCosts(t, 1000)
	for name, cost := range large {
		assert.Less(t, cost, 2*small[name]+10, name)
	}
}

func TestCostsGrowNoFasterThanTheBacklog(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// values are those of partition_key, priority and event_type.
		values string
		change func(*outbox.ClaimRequest)
	}{
		"no keys":                       {"NULL, 0, 'x'", func(*outbox.ClaimRequest) {}},
		"one key, ordered":              {"'k', 0, 'x'", func(r *outbox.ClaimRequest) { r.Ordered = true }},
		"priorities, ordered":           {"i % 7, i % 3 - 1, 'x'", func(r *outbox.ClaimRequest) { r.Ordered = true }},
		"keys that take turns":          {"i % 7, 0, 'x'", func(r *outbox.ClaimRequest) { r.PerKey = true }},
		"urgent ones of any other type": {"NULL, i % 2, iif(i % 2, 'y', 'x')", func(r *outbox.ClaimRequest) { r.Types = []string{"x"} }},
	} {
		costs := func(n int) (drain, clean int) {
			d, req := open(t), request()
			c.change(&req)
			d.repeat(n, "partition_key, priority, event_type", c.values)
			drain = d.pages(func() { d.drain(req, outbox.StatusAcked) })
			d.advance(time.Hour)
			return drain, d.pages(func() {
				deleted, err := d.store.Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Minute})
				require.NoError(t, err)
				require.Equal(t, n, deleted)
			})
		}
		drain, clean := costs(150)
		largeDrain, largeClean := costs(1500)
		assert.Less(t, largeDrain, 20*drain, "draining: %s", name)
		assert.Less(t, largeClean, 20*clean, "deleting: %s", name)
	}
}
