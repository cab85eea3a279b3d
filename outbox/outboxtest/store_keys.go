package outboxtest

import (
	"math"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func pauseCases() []storeCase {
	var cases []storeCase
	for name, set := range map[string]func(*outbox.ClaimRequest){
		"":          func(*outbox.ClaimRequest) {},
		", ordered": func(req *outbox.ClaimRequest) { req.Ordered = true },
		", per key": func(req *outbox.ClaimRequest) { req.PerKey = true },
	} {
		cases = append(cases, storeCase{"a paused key waits, and no other" + name, func(f *fixture) { set(&f.req); pausedKeyWaits(f) }})
	}
	return append(cases,
		storeCase{"the later end holds", laterPauseHolds},
		storeCase{"a pause outlasts its key's messages, and keeps to its topic", pauseOfEmptyKey})
}

func (f *fixture) pause(key string, delay time.Duration) {
	f.t.Helper()
	require.NoError(f.t, f.store.PauseKey(f.t.Context(), f.topic, key, delay))
}

func pausedKeyWaits(f *fixture) {
	f.add("k/1", "k/2")
	claim := f.claim("k/1", "k/2")
	f.pause("k", 30*time.Minute)
	f.finish(claim, ack, unspent)
	f.add("k/3")
	f.settle("other/1", ack)
	f.settle("none", ack)
	f.nothingFor(30 * time.Minute)
	f.state("k/3", outbox.StatusPending, 0)
	f.advance(31 * time.Minute)
	f.finish(f.claim("k/2", "k/3"), ack)
	require.Zero(f.t, f.claim().NextDue)
}

func laterPauseHolds(f *fixture) {
	f.add("k/1")
	for _, delay := range []time.Duration{time.Hour, 2 * time.Hour, 10 * time.Minute} {
		f.pause("k", delay)
	}
	f.advance(90 * time.Minute)
	f.nothingFor(30 * time.Minute)
	f.advance(31 * time.Minute)
	f.finish(f.claim("k/1"), unspent)
	f.pause("k", math.MaxInt64)
	f.claim()
}

func pauseOfEmptyKey(f *fixture) {
	f.pause("k", time.Hour)
	f.claim()
	f.add("k/1")
	f.nothingFor(time.Hour)
	f.on("other").settle("k/2", ack)
	f.advance(61 * time.Minute)
	f.claim("k/1")
}

func turnCases() []storeCase {
	return []storeCase{
		{"keys take turns", turns(false)},
		{"keys take turns, ordered", turns(true)},
		{"messages that go back untried lose their turn", untriedLosesTurn},
		{"priority comes before turns", priorityBeforeTurns},
		{"turning PerKey off strands nothing", turnsOff},
	}
}

// deliver requires that the next claims give these messages, one each, and acks them.
func (f *fixture) deliver(ids ...string) {
	f.t.Helper()
	for _, id := range ids {
		f.finish(f.claim(id), ack)
	}
}

func turns(ordered bool) func(*fixture) {
	return func(f *fixture) {
		f.req.PerKey, f.req.Ordered, f.req.Limit = true, ordered, 1
		f.add("a/1", "a/2", "a/3", "b/1", "b/2", "b/3", "none", "c/1", "c/2")
		f.deliver("a/1", "b/1", "none", "c/1")
		f.add("late/1")
		f.deliver("a/2", "b/2", "c/2", "late/1", "a/3", "b/3")
		f.claim()
	}
}

func untriedLosesTurn(f *fixture) {
	f.req.PerKey, f.req.Ordered = true, true
	f.add("slow/1", "slow/2", "slow/3", "quick/1")
	f.finish(f.claim("slow/1", "slow/2", "slow/3"), ack, unspent)
	f.deliver("quick/1")
	f.claim("slow/2", "slow/3")
}

func priorityBeforeTurns(f *fixture) {
	f.req.PerKey, f.req.Limit = true, 1
	f.add("low/1", "low/2", "other/1", "other/2")
	f.addWith(priority(1), "high/1", "high/2")
	f.deliver("high/1", "high/2", "low/1")
	f.addWith(priority(1), "low/3")
	f.deliver("low/3", "other/1", "low/2", "other/2")
}

func turnsOff(f *fixture) {
	f.req.PerKey, f.req.Limit = true, 1
	f.add("a/1", "a/2", "b/1", "b/2")
	f.deliver("a/1", "b/1")
	f.req.PerKey, f.req.Limit = false, 10
	f.claim("a/2", "b/2")
}

func suspectCases() []storeCase {
	return []storeCase{
		{"the innocent are cleared in groups", suspectsInGroups},
		{"groups shrink until the guilty stands alone", suspectsNarrowDown},
	}
}

func (f *fixture) makeSuspects(ids ...string) {
	f.t.Helper()
	f.add(ids...)
	for range 2 {
		f.claim(ids...)
		f.crash()
	}
}

func suspectsInGroups(f *fixture) {
	ids := append(numbered("k/", 15), numbered("m", 15)...)
	f.makeSuspects(ids...)
	f.add("new")
	f.req.Suspects, f.req.Idle = 20, false
	require.True(f.t, f.claim().Alone)
	f.req.Idle = true
	for _, group := range [][]string{ids[:20], ids[20:]} {
		claim := f.claim(group...)
		require.True(f.t, claim.Alone)
		f.finish(claim, ack)
	}
	require.False(f.t, f.claim("new").Alone)
}

func suspectsNarrowDown(f *fixture) {
	ids := numbered("m", 20)
	f.makeSuspects(ids...)
	f.req.Suspects = 16
	for _, size := range []int{16, 2, 1} {
		require.Zero(f.t, f.claim(ids[:size]...).Lease.Entries[0].Attempts, "a group's expiry blames nobody")
		f.crash()
	}
	claim := f.claim(ids[0])
	f.state(ids[0], outbox.StatusClaimed, 1)
	f.finish(claim, kill)
	f.deliver(ids[1])
	f.finish(f.claim(ids[2:4]...), ack)
	f.state(ids[2], outbox.StatusAcked, 0)
}
