package outboxtest

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func topics(f *fixture) {
	list := func() []string {
		topics, err := f.store.Topics(f.t.Context())
		require.NoError(f.t, err)
		return topics
	}
	f.claim()
	require.Empty(f.t, list())

	f.on("ready").add("1", "2")
	f.on("keyed").add("k/3")
	f.on("delayed").addWith(linger(time.Hour), "4")
	f.on("Acked").settle("5", ack)
	f.on("held").settle("6", hold)
	f.on("dead").settle("7", kill)
	f.on("claimed").add("8")
	f.on("claimed").claim("8")
	f.on("emptied").settle("9", kill)
	f.count(f.store.Discard(f.t.Context(), "emptied", "9"))
	require.Equal(f.t, []string{"Acked", "claimed", "dead", "delayed", "held", "keyed", "ready"}, list())
}

func editCases() []storeCase {
	cases := []storeCase{
		{"every topic with a message is listed", topics},
		{"cancelling frees the messages behind", cancelFreesKey},
		{"retry ends every kind of wait", retryNow},
		{"retry ends a key's pause", retryEndsPause},
		{"a retry of all leaves what is scheduled", retryAllKeepsSchedule},
		{"a replayed message takes its old place", replayInOrder},
		{"replays are counted, and retries are not", countReplays},
		{"an unknown action is refused", unknownAction},
		{"an edit wakes the workers", editWakes},
	}
	for _, action := range []outbox.Action{
		outbox.ActionCancel, outbox.ActionRetry, outbox.ActionReplay, outbox.ActionRelease, outbox.ActionRedrive, outbox.ActionDiscard,
	} {
		cases = append(cases, storeCase{string(action) + " keeps to its status and topic", keepsToItsStatus(action)})
	}
	return cases
}

func (f *fixture) edit(action outbox.Action, ids ...string) int {
	f.t.Helper()
	return f.count(f.store.Edit(f.t.Context(), f.topic, action, ids...))
}

func keepsToItsStatus(action outbox.Action) func(*fixture) {
	return func(f *fixture) {
		f.settle("k/pending", retry)
		f.settle("k/acked", ack)
		f.settle("k/held", hold)
		f.settle("k/dlq", kill)
		f.add("k/claimed")
		f.claim("k/claimed")
		before := listAll(f.t, f.store, f.topic, outbox.Query{})
		ids := slices.Concat(idsOf(before), idsOf(before), []string{"absent", "\x00"})
		require.Zero(f.t, f.on("other").edit(action, ids...))
		require.Zero(f.t, f.edit(action))
		require.Equal(f.t, 1, f.edit(action, ids...))
		require.Zero(f.t, f.edit(action, ids...))

		after, err := f.store.Lookup(f.t.Context(), f.topic, ids...)
		require.NoError(f.t, err)
		for _, e := range before {
			switch {
			case e.Status != action.From():
				require.Equal(f.t, e, after[e.ID])
			case action == outbox.ActionCancel || action == outbox.ActionDiscard:
				require.NotContains(f.t, after, e.ID)
			default:
				require.Equal(f.t, outbox.StatusPending, after[e.ID].Status)
				require.Equal(f.t, e.Message, after[e.ID].Message)
				require.Empty(f.t, after[e.ID].Reason)
			}
		}
	}
}

func cancelFreesKey(f *fixture) {
	f.req.Ordered = true
	f.addWith(f.availableIn(time.Hour), "k/1")
	f.add("k/2", "k/3")
	f.claim()
	require.Equal(f.t, 2, f.edit(outbox.ActionCancel, "k/1", "k/2"))
	f.finish(f.claim("k/3"), ack)
	require.Zero(f.t, f.claim().NextDue)
}

func retryNow(f *fixture) {
	f.req.Ordered = true
	f.settle("a/1", retry)
	f.add("a/2")
	delay := f.availableIn(time.Hour)
	f.addWith(delay, "delayed")
	f.addWith(linger(time.Hour), "b/lingering")
	f.addWith(func(m *outbox.Message) { delay(m); m.Linger = time.Hour }, "both")
	f.claim()
	ids := []string{"a/1", "a/2", "delayed", "b/lingering", "both"}
	require.Equal(f.t, 4, f.edit(outbox.ActionRetry, ids...))
	f.claim(ids...)
	f.state("a/1", outbox.StatusClaimed, 1)
}

func retryAllKeepsSchedule(f *fixture) {
	f.settle("failed", retry)
	f.addWith(f.availableIn(time.Hour), "k/reminder")
	apply := func(selection outbox.Selection) {
		changed, err := f.store.Apply(f.t.Context(), f.topic, outbox.ActionRetry, selection, nil)
		require.NoError(f.t, err)
		require.Equal(f.t, 1, changed)
	}
	apply(outbox.Selection{All: true})
	f.claim("failed")
	apply(outbox.Selection{Key: "k"})
	f.claim("k/reminder")
}

func retryEndsPause(f *fixture) {
	f.add("k/1", "k/2", "other/1")
	f.pause("k", time.Hour)
	f.pause("other", time.Hour)
	f.claim()
	require.Equal(f.t, 1, f.edit(outbox.ActionRetry, "k/2"))
	f.claim("k/1", "k/2")
}

func replayInOrder(f *fixture) {
	f.req.Ordered = true
	f.makeSuspects("k/1")
	f.finish(f.claim("k/1"), retry)
	f.advance(retry.Delay + time.Second)
	f.deliver("k/1")
	f.settle("k/2", ack)
	f.add("k/3")
	claim := f.claim("k/3")
	require.Equal(f.t, 2, f.edit(outbox.ActionReplay, "k/2", "k/1"))
	f.claim()
	f.finish(claim, unspent)
	require.False(f.t, f.claim("k/1", "k/2", "k/3").Alone)
	f.state("k/1", outbox.StatusClaimed, 0)
}

func countReplays(f *fixture) {
	f.add("a")
	for replays := range 3 {
		for _, outcome := range []outbox.Outcome{unspent, ack} {
			claim := f.claim("a")
			require.Equal(f.t, replays, claim.Lease.Entries[0].Replays)
			f.finish(claim, outcome)
		}
		require.Equal(f.t, replays, f.entry("a").Replays)
		f.edit(outbox.ActionReplay, "a")
	}
}

func unknownAction(f *fixture) {
	f.add("a")
	_, err := f.store.Edit(f.t.Context(), f.topic, "shred", "a")
	require.ErrorIs(f.t, err, outbox.ErrInvalidQuery)
	f.claim("a")
}

func editWakes(f *fixture) {
	f.settle("a", ack)
	ctx, stop := context.WithCancel(f.t.Context())
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	woken := make(chan struct{}, 100)
	wg.Go(func() {
		_ = f.store.Watch(ctx, f.topic, func() {
			select {
			case woken <- struct{}{}:
			default:
			}
		})
	})
	await(f.t, woken, "the watch to begin")
	f.edit(outbox.ActionReplay, "a")
	await(f.t, woken, "a wake")
}
