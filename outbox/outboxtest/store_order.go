package outboxtest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func orderCases() []storeCase {
	return []storeCase{
		{"ordered: priority orders keys only", orderedPriority},
		{"ordered: a redriven key ranks by its best message", orderedPriorityAfterRedrive},
		{"ordered: a batch stops at a delayed message", orderedStopsAtDelay},
		{"ordered: a lingering head is swept along", orderedLinger},
		{"ordered: behind a retry", behind(retry, true, func(f *fixture) { f.advance(retry.Delay + time.Second) })},
		{"ordered: behind a hold", behind(hold, true, func(f *fixture) {
			f.count(f.store.Release(f.t.Context(), f.topic, hold.Reason))
		})},
		{"ordered: behind a redrive", behind(kill, true, func(f *fixture) { f.count(f.store.RedriveAll(f.t.Context(), f.topic)) })},
		{"ordered: behind a discard", behind(kill, false, func(f *fixture) { f.count(f.store.Discard(f.t.Context(), f.topic, "k/1")) })},
		{"ordered: behind a cleanup", behind(hold, false, func(f *fixture) {
			f.advance(2 * time.Hour)
			f.count(f.store.Cleanup(f.t.Context(), f.topic, outbox.Retention{Held: time.Hour}))
		})},
		{"ordered: turning it off strands nothing", behind(kill, false, func(f *fixture) {
			f.req.Ordered = false
			require.True(f.t, f.claim().Ordered, "a worker that lacks Ordered gets it")
			require.NoError(f.t, f.store.Subscribe(f.t.Context(), outbox.Subscription{Topic: f.topic}))
		})},
	}
}

func orderedPriority(f *fixture) {
	f.req.Ordered = true
	f.add("a/1", "b/1")
	f.addWith(priority(9), "b/2")
	f.req.Limit = 1
	for _, id := range []string{"b/1", "b/2", "a/1"} {
		f.finish(f.claim(id), ack)
	}
}

func orderedPriorityAfterRedrive(f *fixture) {
	f.req.Ordered = true
	f.add("b/1")
	f.finish(f.claim("b/1"), kill)
	f.addWith(priority(9), "b/2")
	f.claim()
	f.addWith(priority(5), "a/1")
	f.count(f.store.RedriveAll(f.t.Context(), f.topic))
	f.claim("b/1", "b/2", "a/1")
}

func orderedStopsAtDelay(f *fixture) {
	f.req.Ordered = true
	f.add("k/1")
	f.addWith(f.availableIn(time.Hour), "k/2")
	f.add("k/3")
	f.finish(f.claim("k/1"), ack)
	f.nothingFor(time.Hour)
	f.advance(time.Hour + time.Second)
	f.claim("k/2", "k/3")
}

func orderedLinger(f *fixture) {
	f.req.Ordered = true
	delay := f.availableIn(time.Hour)
	f.addWith(func(m *outbox.Message) { delay(m); m.Linger = time.Hour }, "k/1")
	f.add("k/2")
	f.claim()
	f.advance(time.Hour + time.Second)
	f.claim("k/1", "k/2")
}

// behind gives a key's first message an outcome that keeps back the others,
// until unblock. The first is then delivered again if headReturns.
func behind(outcome outbox.Outcome, headReturns bool, unblock func(*fixture)) func(*fixture) {
	return func(f *fixture) {
		f.req.Ordered = true
		f.add("k/1", "k/2")
		f.finish(f.claim("k/1", "k/2"), outcome, unspent)
		f.addWith(priority(9), "k/3")
		f.settle("other/1", ack)
		f.claim()

		unblock(f)
		want := []string{"k/1", "k/2", "k/3"}
		if !f.req.Ordered {
			want = []string{"k/3", "k/2"}
		} else if !headReturns {
			want = want[1:]
		}
		f.req.Limit = 1
		for _, id := range want {
			f.finish(f.claim(id), ack)
		}
		require.Zero(f.t, f.claim().NextDue)
	}
}
