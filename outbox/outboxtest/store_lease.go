package outboxtest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func leaseCases() []storeCase {
	return []storeCase{
		{"an expired lease is taken over and fenced", takenOver},
		{"a renewed lease is kept", renewed},
		{"a lease finishes once", finishesOnce},
		{"a lease can end for some of its messages", divided},
		{"what stays in a lease expires with it", dividedAndExpired},
		{"a message that kills its process dies alone", poison},
		{"a batch ends before a suspect", batchEndsBeforeSuspect},
	}
}

func (f *fixture) crash() { f.advance(leaseTTL + time.Second) }

func (f *fixture) lost(claim outbox.Claim) {
	f.t.Helper()
	outcomes := make([]outbox.Outcome, len(claim.Lease.Entries))
	for i := range outcomes {
		outcomes[i] = kill
	}
	require.ErrorIs(f.t, f.store.Renew(f.t.Context(), claim.Lease, leaseTTL), outbox.ErrLeaseLost)
	require.ErrorIs(f.t, f.store.Finish(f.t.Context(), claim.Lease, outcomes), outbox.ErrLeaseLost)
}

func takenOver(f *fixture) {
	f.add("a", "k/1")
	first := f.claim("a", "k/1")
	f.add("k/2")
	f.nothingFor(leaseTTL)
	f.crash()
	second := f.claim("a", "k/1", "k/2") // Under the same owner, as two replicas may be.
	f.lost(first)
	f.state("a", outbox.StatusClaimed, 0)
	f.finish(second, ack)
	f.state("k/1", outbox.StatusAcked, 0)
}

func renewed(f *fixture) {
	f.add("k/1")
	claim := f.claim("k/1")
	for range 3 {
		f.advance(leaseTTL / 2)
		require.NoError(f.t, f.store.Renew(f.t.Context(), claim.Lease, leaseTTL))
		f.claim()
	}
	f.finish(claim, ack)
}

func finishesOnce(f *fixture) {
	f.add("a")
	claim := f.claim("a")
	f.finish(claim, retry)
	f.lost(claim)
	f.state("a", outbox.StatusPending, 1)
}

// divide finishes a part of a lease twice, as a worker does that has missed the reply. It ends the test if the store cannot.
func (f *fixture) divide(claim outbox.Claim, outcomes ...outbox.Outcome) {
	f.t.Helper()
	if !claim.Divisible {
		f.t.Skip("the store's leases are not divisible")
	}
	f.finish(claim, outcomes...)
	f.finish(claim, outcomes...)
}

func divided(f *fixture) {
	f.req.Ordered = true
	f.add("done", "failed", "k/1", "k/2", "k/3", "x/1")
	claim := f.claim("done", "failed", "k/1", "k/2", "k/3", "x/1")
	f.advance(leaseTTL / 2)
	f.divide(claim, ack, kill, ack, stays, unspent, unspent)
	f.state("done", outbox.StatusAcked, 0)
	f.state("failed", outbox.StatusDead, 1)
	f.state("k/2", outbox.StatusClaimed, 0)
	s := f.stats()
	require.Equal(f.t, []int{2, 1, 1}, []int{s.Pending, s.Claimed, s.Dead})

	f.advance(leaseTTL/2 + time.Second)
	f.add("k/4", "x/2")
	other := f.claim("x/1", "x/2")
	require.NoError(f.t, f.store.Renew(f.t.Context(), claim.Lease, leaseTTL))
	f.finish(claim, kill, ack, kill, ack, kill, kill)
	f.state("done", outbox.StatusAcked, 0)
	f.state("k/2", outbox.StatusAcked, 0)
	f.state("x/1", outbox.StatusClaimed, 0)
	f.add("x/3")
	f.claim("k/3", "k/4")
	f.finish(other, ack)
	f.claim("x/3")
}

func dividedAndExpired(f *fixture) {
	f.req.Ordered = true
	f.add("k/1", "k/2", "k/3")
	claim := f.claim("k/1", "k/2", "k/3")
	f.divide(claim, ack, stays, unspent)
	f.claim()
	f.crash()
	f.claim("k/2", "k/3")
	f.lost(claim)
}

func poison(f *fixture) {
	f.add("k/mate", "poison", "mate")
	for range 2 {
		require.False(f.t, f.claim("k/mate", "poison", "mate").Alone)
		f.crash()
	}

	f.req.Idle = false
	require.True(f.t, f.claim().Alone)
	f.req.Idle = true
	f.finish(f.claim("k/mate"), ack)
	for attempts := range f.req.MaxAttempts {
		require.True(f.t, f.claim("poison").Alone)
		f.state("poison", outbox.StatusClaimed, attempts)
		f.crash()
	}
	f.finish(f.claim("mate"), ack)

	e := f.state("poison", outbox.StatusDead, f.req.MaxAttempts)
	require.Equal(f.t, outbox.ReasonLeaseExpired, e.Reason)
	require.Equal(f.t, outbox.ReasonLeaseExpired, e.ErrorCode)
	require.NotEmpty(f.t, e.LastError)
	f.state("k/mate", outbox.StatusAcked, 0)
	f.state("mate", outbox.StatusAcked, 0)
}

func batchEndsBeforeSuspect(f *fixture) {
	f.add("suspect")
	for range 2 {
		f.claim("suspect")
		f.crash()
	}
	f.addWith(priority(1), "before")
	f.add("k/after")
	require.False(f.t, f.claim("before").Alone)
	require.True(f.t, f.claim("suspect").Alone)
	require.False(f.t, f.claim("k/after").Alone)
}
