package outboxtest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func claimCases() []storeCase {
	return []storeCase{
		{"higher priority first, then oldest", priorityThenAge},
		{"a key's messages come together", keysComeTogether},
		{"per key", perKey},
		{"a leased key is claimed again when its batch is finished", leasedKey},
		{"a busy key starves no other", busyKeyStarvesNoOther},
		{"a failing key keeps back nothing unless ordered", failureKeepsBackNothing},
		{"outcomes are recorded", outcomesAreRecorded},
		{"bad outcomes are refused", badOutcomes},
		{"a delayed message waits", delayedWaits},
		{"a lingering message waits or is swept along", lingering},
		{"a linger starts when the message is available", lingerAfterDelay},
		{"backoff and deferral are never swept", delaysAreNotSwept},
	}
}

func priorityThenAge(f *fixture) {
	f.addWith(priority(-1), "last")
	f.add("old", "k/old")
	f.addWith(priority(5), "urgent", "k/urgent")
	f.add("new")
	f.req.Limit = 1
	for _, id := range []string{"urgent", "k/urgent", "old", "k/old", "new", "last"} {
		f.finish(f.claim(id), ack)
	}
	require.Zero(f.t, f.claim().NextDue)
}

func keysComeTogether(f *fixture) {
	f.add("a/1", "b/1", "none", "a/2", "c/1", "b/2", "c/2", "a/3", "d/1")
	f.req.Limit = 7
	f.claim("a/1", "a/2", "a/3", "b/1", "b/2", "none", "c/1")
	f.claim("d/1")
	f.claim()
}

func perKey(f *fixture) {
	f.add("a/1", "x", "y", "b/1", "a/2", "b/2")
	f.req.PerKey = true
	f.claim("a/1", "a/2")
	f.claim("x")
	f.claim("y")
	f.claim("b/1", "b/2")
	f.add("v", "w")
	f.claim("v")
}

func leasedKey(f *fixture) {
	for _, f.req.Ordered = range []bool{false, true} {
		ids := numbered(map[bool]string{false: "a/", true: "b/"}[f.req.Ordered], 3)
		f.add(ids[0])
		first := f.claim(ids[0])
		f.add(ids[1:]...)
		f.claim()
		f.finish(first, ack)
		f.finish(f.claim(ids[1:]...), ack)
	}

	f.add("c/1")
	f.claim("c/1")
	other := f.on("other")
	other.add("c/2")
	other.claim("c/2")
}

func busyKeyStarvesNoOther(f *fixture) {
	backlog := numbered("hot/", 1300)
	f.add(backlog...)
	f.add("cold/1")
	f.req.Limit = 100
	first := f.claim(backlog[:100]...)
	f.req.Limit = 1
	f.claim("cold/1")

	f.req.Limit = 100
	f.finish(first, ack)
	f.finish(f.claim(backlog[100:200]...), ack)
	f.claim(backlog[200:300]...)
}

func failureKeepsBackNothing(f *fixture) {
	f.add("k/1", "k/2", "k/3")
	f.finish(f.claim("k/1", "k/2", "k/3"), retry, hold, kill)
	f.add("k/4")
	f.claim("k/4")
}

func outcomesAreRecorded(f *fixture) {
	ids := []string{"acked", "retried", "held", "dead", "returned"}
	f.add(ids...)
	claim := f.claim(ids...)
	e := f.state("acked", outbox.StatusClaimed, 0)
	require.Equal(f.t, "worker", e.ClaimedBy)
	require.WithinDuration(f.t, f.now().Add(leaseTTL), e.LeaseExpiresAt, slack)
	f.finish(claim, ack, retry, hold, kill, unspent)

	e = f.state("acked", outbox.StatusAcked, 0)
	require.Zero(f.t, e.DueAt)
	require.Zero(f.t, e.LeaseExpiresAt)
	e = f.state("retried", outbox.StatusPending, 1)
	require.Equal(f.t, []string{retry.Error, retry.Code}, []string{e.LastError, e.ErrorCode})
	require.GreaterOrEqual(f.t, e.DueAt.Sub(e.ChangedAt), retry.Delay)
	require.WithinDuration(f.t, f.now().Add(retry.Delay), e.DueAt, slack)
	require.Equal(f.t, hold.Reason, f.state("held", outbox.StatusHeld, 0).Reason)
	require.Equal(f.t, kill.Reason, f.state("dead", outbox.StatusDead, 1).Reason)

	f.finish(f.claim("returned"), ack)
	f.advance(retry.Delay + time.Second)
	claim = f.claim("retried")
	require.Equal(f.t, 1, claim.Lease.Entries[0].Attempts)
	f.finish(claim, unspent)
	require.Equal(f.t, retry.Error, f.state("retried", outbox.StatusPending, 1).LastError)
}

func badOutcomes(f *fixture) {
	f.add("a")
	lease := f.claim("a").Lease
	for _, outcomes := range [][]outbox.Outcome{nil, {ack, ack}, {{}}, {{Status: outbox.StatusClaimed}}} {
		require.Error(f.t, f.store.Finish(f.t.Context(), lease, outcomes))
	}
	f.state("a", outbox.StatusClaimed, 0)
}

func (f *fixture) availableIn(d time.Duration) func(*outbox.Message) {
	at := f.now().Add(d)
	return func(m *outbox.Message) { m.AvailableAt = at }
}

// nothingFor requires that nothing is due, and that the store names this wait.
func (f *fixture) nothingFor(wait time.Duration) {
	f.t.Helper()
	require.InDelta(f.t, wait.Seconds(), f.claim().NextDue.Seconds(), slack.Seconds())
}

func delayedWaits(f *fixture) {
	f.addWith(f.availableIn(time.Hour), "a", "k/1")
	f.nothingFor(time.Hour)
	f.advance(55 * time.Minute)
	f.nothingFor(5 * time.Minute)
	f.advance(6 * time.Minute)
	f.finish(f.claim("a", "k/1"), outbox.Outcome{Status: outbox.StatusPending, Delay: 1<<63 - 1})
	require.Greater(f.t, f.claim().NextDue, 100*365*24*time.Hour)
}

func lingering(f *fixture) {
	f.addWith(linger(10*time.Minute), "a/1", "b/1", "none")
	f.nothingFor(10 * time.Minute)
	f.advance(5 * time.Minute)
	f.addWith(linger(10*time.Minute), "b/2")
	f.add("a/2")
	f.finish(f.claim("a/1", "a/2"), ack)
	f.nothingFor(5 * time.Minute)
	f.advance(6 * time.Minute)
	f.claim("b/1", "b/2", "none")
}

func lingerAfterDelay(f *fixture) {
	delay := f.availableIn(time.Hour)
	f.addWith(func(m *outbox.Message) { delay(m); m.Linger = time.Hour }, "a/1", "b/1")
	require.WithinDuration(f.t, f.now().Add(2*time.Hour), f.entry("a/1").DueAt, slack)
	f.settle("a/2", ack)
	f.advance(90 * time.Minute)
	f.nothingFor(30 * time.Minute)
	f.add("a/3")
	f.finish(f.claim("a/1", "a/3"), ack)
	f.advance(31 * time.Minute)

	// It lingers once, and not again after each failure.
	f.finish(f.claim("b/1"), retry)
	f.advance(retry.Delay + time.Second)
	f.claim("b/1")
}

func delaysAreNotSwept(f *fixture) {
	f.addWith(linger(time.Hour), "k/1")
	f.add("k/2")
	f.finish(f.claim("k/1", "k/2"), retry, outbox.Outcome{Status: outbox.StatusPending, Delay: time.Hour})
	f.settle("k/3", ack)
	f.advance(retry.Delay + time.Second)
	f.claim("k/1")
}
