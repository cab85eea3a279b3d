package outboxtest

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func adminCases() []storeCase {
	return []storeCase{
		{"stats", stats},
		{"list filters and pages", list},
		{"list refuses bad queries", badQueries},
		{"release", release},
		{"redrive and discard touch only dead messages", redriveAndDiscard},
		{"unclaim frees only expired leases", unclaimStuck},
		{"cleanup has an age for each status", cleanup},
		{"the operator's calls reach past one chunk", manyChunks},
		{"the operator's calls keep to their topic", keepToTheirTopic},
	}
}

// oneOfEach leaves a message in each status, with the status in its id.
func (f *fixture) oneOfEach() {
	f.t.Helper()
	f.settle("k/acked", ack)
	f.settle("k/held", hold)
	f.settle("k/dlq", kill)
	f.add("k/claimed")
	f.claim("k/claimed")
	f.add("k/pending")
}

func (f *fixture) stats() outbox.Stats {
	f.t.Helper()
	stats, err := f.store.Stats(f.t.Context(), f.topic)
	require.NoError(f.t, err)
	return stats
}

func stats(f *fixture) {
	require.Zero(f.t, f.stats())
	f.addWith(f.availableIn(24*time.Hour), "scheduled")
	f.advance(time.Hour)
	require.Equal(f.t, outbox.Stats{Pending: 1, Scheduled: 1}, f.stats())
	f.settle("first", ack)
	require.Zero(f.t, f.stats().LastErrorAt)

	f.advance(time.Hour)
	f.oneOfEach()
	s := f.stats()
	require.Equal(f.t, []int{2, 1, 1, 1, 1}, []int{s.Pending, s.Scheduled, s.Claimed, s.Held, s.Dead})
	require.WithinDuration(f.t, f.now(), s.LastSuccessAt, slack)
	require.WithinDuration(f.t, f.now(), s.LastErrorAt, slack)
	f.advance(30 * time.Minute)
	require.InDelta(f.t, 30, f.stats().OldestPendingAge.Minutes(), slack.Minutes())
	f.advance(24 * time.Hour)
	require.Equal(f.t, 2, f.stats().Backlog())
}

func list(f *fixture) {
	typed := func(m *outbox.Message) { m.Type = "created" }
	f.addWith(typed, "j/1", "none")
	f.finish(f.claim("j/1", "none"), ack, kill)
	f.oneOfEach()
	f.addWith(typed, "k/typed")

	for query, want := range map[outbox.Query][]string{
		{}:                             {"j/1", "none", "k/acked", "k/held", "k/dlq", "k/claimed", "k/pending", "k/typed"},
		{Status: outbox.StatusDead}:    {"none", "k/dlq"},
		{Status: outbox.StatusPending}: {"k/pending", "k/typed"},
		{Type: "created"}:              {"j/1", "none", "k/typed"},
		{Key: "k"}:                     {"k/acked", "k/held", "k/dlq", "k/claimed", "k/pending", "k/typed"},
		{Key: "%"}:                     nil,

		{Key: "k", Type: "created"}:                   {"k/typed"},
		{Key: "k", Status: outbox.StatusAcked}:        {"k/acked"},
		{Key: "k", Status: outbox.StatusHeld}:         {"k/held"},
		{Type: "created", Status: outbox.StatusAcked}: {"j/1"},
		{Type: "created", Status: outbox.StatusDead}:  {"none"},
	} {
		for _, query.Limit = range []int{0, 1, 3} {
			require.Equal(f.t, want, idsOf(listAll(f.t, f.store, f.topic, query)), "%+v", query)
		}
	}

	page, err := f.store.List(f.t.Context(), f.topic, outbox.Query{Status: outbox.StatusDead, Limit: 2})
	require.NoError(f.t, err)
	require.Len(f.t, page.Entries, 2)
	require.Empty(f.t, page.Next)
}

func badQueries(f *fixture) {
	for _, query := range []outbox.Query{
		{Status: "lost"}, {Limit: -1}, {Limit: outbox.MaxPageSize + 1}, {Cursor: "1 OR 1"}, {Key: "\x00"}, {Type: "\xff"},
	} {
		_, err := f.store.List(f.t.Context(), f.topic, query)
		require.ErrorIs(f.t, err, outbox.ErrInvalidQuery, "%+v", query)
	}
}

func release(f *fixture) {
	f.settle("a", retry)
	f.advance(retry.Delay + time.Second)
	f.finish(f.claim("a"), hold)
	f.settle("b", outbox.Outcome{Status: outbox.StatusHeld, Reason: hold.Reason + "0"})
	f.advance(24 * time.Hour)
	f.claim()

	require.Zero(f.t, f.count(f.store.Release(f.t.Context(), f.topic, hold.Reason+"\x00")))
	require.Equal(f.t, 1, f.count(f.store.Release(f.t.Context(), f.topic, hold.Reason)))
	require.Empty(f.t, f.state("a", outbox.StatusPending, 1).Reason)
	f.claim("a")
}

func redriveAndDiscard(f *fixture) {
	ctx := f.t.Context()
	f.settle("spared", kill)
	f.settle("discarded", kill)
	f.oneOfEach()
	ids := []string{"k/acked", "k/held", "k/dlq", "k/dlq", "k/claimed", "k/pending", "missing", "spared\x00"}

	require.Zero(f.t, f.count(f.store.Redrive(ctx, f.topic)))
	require.Zero(f.t, f.count(f.store.Discard(ctx, f.topic)))
	require.Equal(f.t, 1, f.count(f.store.Redrive(ctx, f.topic, ids...)))
	require.Empty(f.t, f.state("k/dlq", outbox.StatusPending, 0).Reason)
	require.Equal(f.t, 1, f.count(f.store.Discard(ctx, f.topic, append(ids, "discarded")...)))

	found, err := f.store.Lookup(ctx, f.topic, append(ids, "discarded")...)
	require.NoError(f.t, err)
	require.Len(f.t, found, 5)
	require.Equal(f.t, 1, f.count(f.store.RedriveAll(ctx, f.topic)))
	f.claim("spared")
}

func unclaimStuck(f *fixture) {
	ctx := f.t.Context()
	f.add("k/1", "k/2")
	stuck := f.claim("k/1", "k/2")
	f.advance(leaseTTL / 2)
	f.add("live")
	f.claim("live")
	require.Zero(f.t, f.count(f.store.UnclaimStuck(ctx, f.topic, -24*time.Hour)))

	f.advance(leaseTTL/2 + 10*time.Minute)
	require.Zero(f.t, f.count(f.store.UnclaimStuck(ctx, f.topic, 20*time.Minute)))
	require.Equal(f.t, 2, f.count(f.store.UnclaimStuck(ctx, f.topic, 5*time.Minute)))
	f.state("k/1", outbox.StatusPending, 0)
	f.state("live", outbox.StatusClaimed, 0)
	f.lost(stuck)
}

func cleanup(f *fixture) {
	// An age counts from the outcome, not from the enqueueing.
	f.settle("late", outbox.Outcome{Status: outbox.StatusPending, Delay: time.Hour})
	f.req.TTL = 100 * time.Hour
	f.oneOfEach()
	f.advance(90 * time.Minute)
	f.finish(f.claim("late"), ack)
	require.Zero(f.t, f.count(f.store.Cleanup(f.t.Context(), f.topic, outbox.Retention{})))

	left := idsOf(Enqueued(f.t, f.store, f.topic))
	keep := outbox.Retention{Acked: time.Hour, Dead: 2 * time.Hour, Held: 3 * time.Hour}
	for _, gone := range [][]string{{"k/acked"}, {"late", "k/dlq"}, {"k/held"}, {}} {
		require.Equal(f.t, len(gone), f.count(f.store.Cleanup(f.t.Context(), f.topic, keep)))
		left = slices.DeleteFunc(left, func(id string) bool { return slices.Contains(gone, id) })
		require.Equal(f.t, left, idsOf(Enqueued(f.t, f.store, f.topic)))
		f.advance(61 * time.Minute)
	}
}

func manyChunks(f *fixture) {
	ctx, ids := f.t.Context(), numbered("m", 1100)
	f.req.Limit = len(ids)
	f.add(ids...)
	f.finish(f.claim(ids...), hold)
	require.Equal(f.t, len(ids), f.count(f.store.Release(ctx, f.topic, hold.Reason)))
	f.finish(f.claim(ids...), kill)
	require.Equal(f.t, len(ids), f.count(f.store.Redrive(ctx, f.topic, ids...)))
	f.finish(f.claim(ids...), ack)
	require.Equal(f.t, ids, idsOf(Enqueued(f.t, f.store, f.topic)))
	f.advance(2 * time.Hour)
	require.Equal(f.t, len(ids), f.count(f.store.Cleanup(ctx, f.topic, outbox.Retention{Acked: time.Hour})))
}

func keepToTheirTopic(f *fixture) {
	f.oneOfEach()
	f.crash()
	before := Enqueued(f.t, f.store, f.topic)

	ctx, other := f.t.Context(), f.on("other")
	other.claim()
	require.Zero(f.t, other.stats())
	require.Empty(f.t, Enqueued(f.t, f.store, "other"))
	found, err := f.store.Lookup(ctx, "other", "k/dlq")
	require.NoError(f.t, err)
	require.Empty(f.t, found)
	require.Zero(f.t, f.count(f.store.Release(ctx, "other", hold.Reason)))
	require.Zero(f.t, f.count(f.store.Redrive(ctx, "other", "k/dlq")))
	require.Zero(f.t, f.count(f.store.RedriveAll(ctx, "other")))
	require.Zero(f.t, f.count(f.store.Discard(ctx, "other", "k/dlq")))
	require.Zero(f.t, f.count(f.store.UnclaimStuck(ctx, "other", 0)))
	require.Zero(f.t, f.count(f.store.Cleanup(ctx, "other", outbox.Retention{Acked: 1, Dead: 1, Held: 1})))
	require.Equal(f.t, before, Enqueued(f.t, f.store, f.topic))
}
