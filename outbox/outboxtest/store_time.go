package outboxtest

import (
	"context"
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// drain acks all that can be claimed, and returns the ids in the order of delivery.
func (f *fixture) drain() (ids []string) {
	f.t.Helper()
	for {
		claim, err := f.store.Claim(f.t.Context(), f.req)
		require.NoError(f.t, err)
		if len(claim.Lease.Entries) == 0 {
			return ids
		}
		ids = append(ids, idsOf(claim.Lease.Entries)...)
		f.finish(claim, ack)
	}
}

// longActionCases are about actions of more than one chunk, with a worker that claims between the chunks.
func longActionCases() []storeCase {
	ids := numbered("a/", outbox.MaxPageSize*3/2)
	return []storeCase{
		{"a long replay keeps order", func(f *fixture) {
			f.req.Ordered, f.req.Limit = true, 500
			f.add(ids...)
			f.drain()
			backwards := slices.Clone(ids)
			slices.Reverse(backwards)
			var got []string
			f.count(f.store.Apply(f.t.Context(), f.topic, outbox.ActionReplay, outbox.Selection{IDs: backwards}, func(int) { got = append(got, f.drain()...) }))
			require.Equal(f.t, ids, got)
		}},
		{"an interrupted replay that is repeated delivers once", func(f *fixture) {
			f.req.Limit = 500
			f.add(ids...)
			f.drain()
			ctx, interrupt := context.WithCancel(f.t.Context())
			defer interrupt()
			_, err := f.store.Apply(ctx, f.topic, outbox.ActionReplay, outbox.Selection{All: true}, func(int) { interrupt() })
			require.ErrorIs(f.t, err, context.Canceled)
			got := f.drain()
			f.count(f.store.Apply(f.t.Context(), f.topic, outbox.ActionReplay, outbox.Selection{All: true}, nil))
			require.Equal(f.t, ids, append(got, f.drain()...))
		}},
		{"cancelling a key that is kept back lets none slip out", func(f *fixture) {
			f.req.Ordered = true
			f.settle("a/first", retry)
			f.add(ids...)
			require.Equal(f.t, 1+len(ids), f.count(f.store.Apply(f.t.Context(), f.topic, outbox.ActionCancel, outbox.Selection{Key: "a"}, func(int) { f.claim() })))
		}},
	}
}

func clockCases() []storeCase {
	return []storeCase{
		{"leases, backoffs and pauses keep their length when the clock steps back", func(f *fixture) {
			f.advance(48 * time.Hour)
			f.settle("retrying", retry)
			f.add("leased")
			f.claim("leased")
			require.NoError(f.t, f.store.PauseKey(f.t.Context(), f.topic, "a", leaseTTL/2))
			f.add("a/paused", "due")

			f.advance(-24 * time.Hour)
			f.finish(f.claim("due"), ack)
			for _, next := range []struct {
				id    string
				after time.Duration
			}{{"retrying", retry.Delay}, {"a/paused", leaseTTL/2 - retry.Delay}, {"leased", leaseTTL / 2}} {
				f.advance(next.after - 2*slack)
				f.claim()
				f.advance(2 * slack)
				f.finish(f.claim(next.id), ack)
			}
		}},
	}
}
