package main

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

func TestRelaysOfSeveralSubscriptions(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		c := r.newCloud(acceptAll)
		r.must("enqueue", "forward", "1", "--type", "placed")
		r.must("enqueue", "forward", "2", "--type", "order paid")
		billing := r.start("forward", "--outbox-subscription", "billing")
		r.start("forward", "--outbox-subscription", "mail", "--outbox-event-types", " order paid, shipped,")
		r.await(3, "status = 'acked'")

		// SQLite stores times to the millisecond.
		since := time.Now().Add(5 * time.Millisecond)
		time.Sleep(10 * time.Millisecond)
		r.must("enqueue", "forward", "3", "--type", "placed")
		r.start("forward", "--outbox-subscription", "late", "--outbox-since", since.Format(time.RFC3339Nano))
		r.await(5, "status = 'acked'")
		_, applied := c.seen()
		require.Equal(t, []int{1, 2, 2, 3, 3}, slices.Sorted(slices.Values(applied)), "one subscription's event is no duplicate of another's")

		require.Regexp(t, `\nforward +old +3 +0 +0 +0 +- +idle`, r.must("subscribe", "forward", "old"))
		require.Regexp(t, `^TOPIC +SUBSCRIPTION .*\nforward +billing +0 .*\nforward +late +0 .*\nforward +mail +0 .*\nforward +old +3 .*\npublish +- +0 .*\n$`, r.must("status"))
		metrics := billing.call("GET", "/metrics", "")
		require.True(t, containsAll(metrics, "\noutbox_pending_total 0\n", `outbox_messages{status="pending",subscription="old",topic="forward"} 3`,
			`outbox_deliveries_total{outcome="succeeded",subscription="billing",topic="forward"} 3`), metrics)
		require.NotContains(t, metrics, `{status="pending",topic="forward"}`)

		require.Regexp(t, `(?s)"billing" of "forward" was left alone.*no default subscription`, r.fails("replay", "--topic", "forward", "--all"))
		require.Contains(t, r.fails("replay", "--subscription", "billing", "--since", "1h"), "name its topic")
		require.Regexp(t, `\nforward +billing +1\n`, r.must("replay", "--topic", "forward", "--subscription", "billing", "--since", since.Format(time.RFC3339Nano)))
		eventually(t, "the replay", func() bool { arrived, _ := c.seen(); return len(arrived) == 6 })

		require.Contains(t, r.fails("unsubscribe", "forward", "billing"), "--force")
		require.Contains(t, r.must("unsubscribe", "forward", "old"), "3 pending")
		require.Contains(t, r.fails("status", "--subscription", "old"), `no subscription "old"`)
	})
}

func TestSubscribeChangesOnlyWhatItIsTold(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.SQLiteURL(t), "OUTBOX_ORDERED=false", "OUTBOX_EVENT_TYPES=other")
	for _, step := range [][]string{
		{`true +2026-03-01T00:00:00Z +a,b\n`, "--ordered", "--types", "b, a", "--since", "2026-03-01"},
		{`true .* a,b\n`},
		{`true .* c\n`, "--types", "c", "--since", "2026-03-01"},
		{`false .* c\n`, "--no-ordered"},
		{`false .* -\n`, "--all-types"},
	} {
		require.Regexp(t, step[0], r.must(append([]string{"subscribe", "orders", "-"}, step[1:]...)...))
	}
	require.Contains(t, r.fails("subscribe", "orders", "-", "--types", ""), "names no type")
	require.Contains(t, r.fails("subscribe", "orders", "-", "--types", " , "), "names no type")
	require.Contains(t, r.fails("subscribe", "orders", "-", "--since", "1h"), "cannot be changed")
	require.Contains(t, r.fails("unsubscribe", "orders", ""), "needs a topic and a name")
	require.Contains(t, r.fails("forward", "--outbox-since", "last week"), `OUTBOX_SINCE is "last week", and must be a date`)
}

func TestARelayThatKeepsMessagesForEverOutlastsAnothersRetention(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.SQLiteURL(t))
	r.newCloud(acceptAll)
	r.must("subscribe", "forward", "audit")
	r.must("enqueue", "forward", "1")
	r.start("forward", "--outbox-subscription", "audit", "--outbox-retention", "0")
	r.start("forward")
	r.await(2, "status = 'acked'")
	store, err := sqlitestore.New(t.Context(), r.db)
	require.NoError(t, err)
	eventually(t, "the relay to store its retention", func() bool {
		var n int
		require.NoError(t, r.db.QueryRowContext(t.Context(), `SELECT count(*) FROM outbox_subscriptions WHERE name = 'audit' AND memo LIKE '%"keep"%'`).Scan(&n))
		return n == 1
	})
	time.Sleep(5 * time.Millisecond)
	deleted, err := store.Cleanup(t.Context(), "forward", outbox.Retention{Acked: time.Millisecond})
	require.NoError(t, err)
	require.Zero(t, deleted)
}
