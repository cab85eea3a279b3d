package outboxtest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// as returns the same topic as another subscription sees it.
func (f *fixture) as(name string) *fixture {
	other := *f
	other.req.Subscription = name
	return &other
}

func (f *fixture) admin() outbox.Admin { return f.store.Subscription(f.req.Subscription) }

func ofType(name string) func(*outbox.Message) { return func(m *outbox.Message) { m.Type = name } }

func (f *fixture) subscriptions() (names []string) {
	f.t.Helper()
	all, err := f.store.Subscriptions(f.t.Context(), f.topic)
	require.NoError(f.t, err)
	for _, s := range all {
		names = append(names, s.Name)
	}
	return names
}

func (f *fixture) clean(age time.Duration) int {
	f.t.Helper()
	return f.count(f.admin().Cleanup(f.t.Context(), f.topic, outbox.Retention{Acked: age}))
}

func subscriptionCases() []storeCase {
	return []storeCase{
		{"each subscription has its own leases, attempts, order and dead letters", func(f *fixture) {
			audit := f.as("audit")
			f.req.Ordered, f.req.Limit = true, 1
			f.add("a/1", "a/2")
			first := f.claim("a/1")
			audit.finish(audit.claim("a/1", "a/2"), ack, retry)
			f.finish(first, kill)
			f.claim()
			f.state("a/1", outbox.StatusDead, 1)
			f.state("a/2", outbox.StatusPending, 0)
			audit.state("a/1", outbox.StatusAcked, 0)
			audit.state("a/2", outbox.StatusPending, 1)

			stats, err := audit.admin().Stats(f.t.Context(), f.topic)
			require.NoError(f.t, err)
			require.Equal(f.t, []int{1, 0}, []int{stats.Pending, stats.Dead})
			require.Zero(f.t, f.count(audit.admin().RedriveAll(f.t.Context(), f.topic)))
			require.Equal(f.t, []string{"", "audit"}, f.subscriptions())
		}},
		{"a new subscription gets each key's history before its new messages", func(f *fixture) {
			f.settle("a/1", ack)
			f.add("b/1")
			f.addWith(priority(9), "a/2")
			late := f.as("late")
			late.req.Ordered = true
			late.claim("a/1", "a/2", "b/1")
		}},
		{"a subscription starts at a time", func(f *fixture) {
			f.add("a/old")
			f.advance(time.Hour)
			f.addWith(func(m *outbox.Message) { m.OccurredAt = time.Unix(1, 0) }, "a/new")
			f.req.Since, f.req.Ordered = f.now().Add(-time.Hour/2), true
			f.finish(f.claim("a/new"), ack)
			f.req.Since = time.Time{}
			f.claim()
		}},
		{"messages of other types hold up no key", func(f *fixture) {
			f.req.Types, f.req.Ordered = []string{"paid", "sent"}, true
			f.addWith(func(m *outbox.Message) { m.Type, m.AvailableAt = "viewed", f.now().Add(time.Hour) }, "a/1")
			f.add("a/2")
			f.addWith(ofType("paid"), "a/3")
			f.finish(f.claim("a/3"), ack)
			f.advance(2 * time.Hour)
			f.claim()
			require.Equal(f.t, 3, f.clean(time.Hour))

			f.req.Types = []string{"viewed"}
			_, err := f.store.Claim(f.t.Context(), f.req)
			require.ErrorContains(f.t, err, "paid", "a worker with other types is refused")
			require.NoError(f.t, f.store.Subscribe(f.t.Context(), outbox.Subscription{Topic: f.topic, Types: f.req.Types}))
			f.addWith(ofType("paid"), "b/1")
			f.addWith(ofType("viewed"), "b/2")
			f.claim("b/2")
		}},
		{"retention waits for every subscription, and for the longest age", func(f *fixture) {
			audit := f.as("audit")
			require.NoError(f.t, f.store.Subscribe(f.t.Context(), outbox.Subscription{Topic: f.topic, Name: "audit"}))
			f.add("1", "2", "3")
			f.finish(f.claim("1", "2", "3"), ack)
			f.advance(2 * time.Hour)
			require.Zero(f.t, f.clean(time.Hour))

			audit.finish(audit.claim("1", "2", "3"), ack, kill, retry)
			require.Zero(f.t, audit.clean(3*time.Hour))
			f.advance(2 * time.Hour)
			require.Zero(f.t, f.clean(time.Hour))
			f.advance(2 * time.Hour)
			require.Equal(f.t, 1, f.clean(time.Hour))
			audit.state("2", outbox.StatusDead, 1)
			audit.claim("3")
		}},
		{"an abandoned subscription is seen and removed", func(f *fixture) {
			ctx, old := f.t.Context(), f.as("old")
			f.add("1")
			lease := old.claim("1").Lease
			f.finish(f.claim("1"), ack)
			f.advance(48 * time.Hour)
			f.claim()
			all, err := f.store.Subscriptions(ctx, f.topic)
			require.NoError(f.t, err)
			require.WithinDuration(f.t, f.now(), all[0].LastClaimAt, 2*slack)
			require.WithinDuration(f.t, f.now().Add(-48*time.Hour), all[1].LastClaimAt, 2*slack)
			require.Zero(f.t, f.clean(time.Hour))

			require.NoError(f.t, f.store.Unsubscribe(ctx, f.topic, "old"))
			require.Equal(f.t, 1, f.clean(time.Hour))
			require.ErrorIs(f.t, f.store.Finish(ctx, lease, []outbox.Outcome{ack}), outbox.ErrLeaseLost)
			old.req.Resuming = true
			_, err = f.store.Claim(ctx, old.req)
			require.ErrorIs(f.t, err, outbox.ErrNoSubscription)
			_, err = old.admin().Stats(ctx, f.topic)
			require.ErrorIs(f.t, err, outbox.ErrNoSubscription)
			require.ErrorIs(f.t, f.store.Unsubscribe(ctx, f.topic, "old"), outbox.ErrNoSubscription)
			require.Equal(f.t, []string{""}, f.subscriptions())

			f.add("2")
			old.req.Resuming = false
			old.claim("2")
		}},
		{"a cancel and a replay touch one subscription", func(f *fixture) {
			ctx, audit := f.t.Context(), f.as("audit")
			audit.claim()
			f.settle("old", ack)
			f.advance(time.Hour)
			f.settle("new", ack)
			f.add("cancelled")
			require.Equal(f.t, 1, f.count(f.store.Edit(ctx, f.topic, outbox.ActionCancel, "cancelled")))
			audit.finish(audit.claim("old", "new", "cancelled"), ack)

			require.Equal(f.t, 2, f.count(audit.admin().Apply(ctx, f.topic, outbox.ActionReplay, outbox.Selection{Since: f.now().Add(-time.Hour / 2)}, nil)))
			f.claim()
			audit.claim("new", "cancelled")
		}},
		{"a worker that lacks Ordered gets order too", func(f *fixture) {
			careless := f.as("")
			f.req.Ordered = true
			f.settle("a/1", retry)
			f.add("a/2", "b/1")
			require.True(f.t, careless.claim("b/1").Ordered)
			require.NoError(f.t, f.store.Subscribe(f.t.Context(), outbox.Subscription{Topic: f.topic}))
			require.False(f.t, careless.claim("a/2").Ordered)
		}},
	}
}
