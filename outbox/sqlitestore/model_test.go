package sqlitestore_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// TestRandomStepsAgreeWithTheMemoryStore compares two stores that share no logic
// about gates, pauses or edits. Under PerKey they may differ on whose turn it is,
// so those runs end by checking only that no message was stranded.
func TestRandomStepsAgreeWithTheMemoryStore(t *testing.T) {
	t.Parallel()
	for seed := range uint64(40) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			d, now, perKey := open(t), time.Now(), seed%4 == 3
			memory := memstore.New(memstore.Config{Now: func() time.Time { return now }})
			want := play(t, seed, perKey, memory, func() time.Time { return now }, func(by time.Duration) { now = now.Add(by) })
			got := play(t, seed, perKey, d.store, time.Now, d.advance)
			if !perKey {
				require.Equal(t, want, got)
			}
		})
	}
}

type fullStore interface {
	outboxtest.Store
}

// player takes random steps, and notes what the store answers. Time passes in
// whole hours and no span is one, so the real time that a run takes decides nothing.
type player struct {
	*rand.Rand
	t      *testing.T
	ctx    context.Context
	store  fullStore
	req    outbox.ClaimRequest
	ids    int
	leases []outbox.Lease
	notes  []string
}

const shortSpan, longSpan = 20 * time.Minute, 80 * time.Minute

func oneOf[T any](p *player, values ...T) T { return values[p.IntN(len(values))] }

func (p *player) note(values ...any) { p.notes = append(p.notes, fmt.Sprintln(values...)) }

func play(t *testing.T, seed uint64, perKey bool, store fullStore, clock func() time.Time, advance func(time.Duration)) []string {
	t.Helper()
	p := &player{Rand: rand.New(rand.NewPCG(seed, 0)), t: t, ctx: t.Context(), store: store, req: request()}
	p.req.Ordered = seed%8 < 4
	for range 120 {
		switch p.IntN(12) {
		case 0, 1:
			p.enqueue(clock())
		case 2, 3, 4:
			p.claim(perKey && p.IntN(10) > 0)
		case 5, 6, 7:
			p.finish()
		case 8:
			advance(time.Hour)
		case 9:
			require.NoError(t, store.PauseKey(p.ctx, "t", oneOf(p, "a", "b"), oneOf(p, shortSpan, longSpan)))
		default:
			p.edit()
		}
	}
	for _, e := range outboxtest.Enqueued(t, store, "t") {
		p.note(e.ID, e.Status, e.Attempts, e.Reason)
	}
	advance(4 * time.Hour)
	p.deliverAll(perKey)
	return p.notes
}

func (p *player) enqueue(now time.Time) {
	for range 1 + p.IntN(4) {
		p.ids++
		m := message(strconv.Itoa(p.ids))
		m.Key, m.Priority, m.Linger = oneOf(p, "a", "b", "c", ""), oneOf(p, 0, 0, 1, -1), oneOf(p, 0, 0, 0, 0, shortSpan, longSpan)
		if delay := oneOf(p, 0, 0, 0, 0, shortSpan, longSpan); delay > 0 {
			m.AvailableAt = now.Add(delay)
		}
		require.NoError(p.t, p.store.Enqueue(p.ctx, m))
	}
}

func (p *player) claim(perKey bool) {
	req := p.req
	req.Limit, req.MaxBytes, req.TTL = oneOf(p, 1, 2, 10), oneOf(p, 0, 0, 5), oneOf(p, shortSpan, longSpan)
	req.PerKey, req.Idle, req.Suspects = perKey, oneOf(p, true, false), oneOf(p, 0, 3)
	claim, err := p.store.Claim(p.ctx, req)
	require.NoError(p.t, err)
	p.note("claim", ids(claim.Lease.Entries), claim.Alone)
	if len(claim.Lease.Entries) > 0 {
		p.leases = append(p.leases, claim.Lease)
	}
}

func (p *player) finish() {
	if len(p.leases) == 0 {
		return
	}
	lease := oneOf(p, p.leases[max(0, len(p.leases)-2):]...)
	outcomes := make([]outbox.Outcome, len(lease.Entries))
	for i := range outcomes {
		outcomes[i] = oneOf(p,
			outbox.Outcome{Status: outbox.StatusAcked},
			outbox.Outcome{Status: outbox.StatusAcked},
			outbox.Outcome{Status: outbox.StatusDead, Spent: true, Reason: outbox.ReasonPermanent},
			outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: longSpan},
			outbox.Outcome{Status: outbox.StatusPending},
			outbox.Outcome{Status: outbox.StatusHeld, Reason: "x"})
	}
	p.note("finish", p.store.Finish(p.ctx, lease, outcomes))
}

func (p *player) edit() {
	action := oneOf(p, outbox.ActionCancel, outbox.ActionRetry, outbox.ActionReplay, outbox.ActionRelease, outbox.ActionRedrive, outbox.ActionDiscard)
	chosen := make([]string, 4)
	for i := range chosen {
		chosen[i] = strconv.Itoa(p.IntN(p.ids + 1))
	}
	changed, err := p.store.Edit(p.ctx, "t", action, chosen...)
	require.NoError(p.t, err)
	p.note(action, chosen, changed)
}

// deliverAll requires that, with nothing left dead or held, claims reach every message.
func (p *player) deliverAll(perKey bool) {
	p.req.PerKey = perKey
	for delivered := true; delivered; {
		_, err := p.store.UnclaimStuck(p.ctx, "t", 0)
		require.NoError(p.t, err)
		for _, action := range []outbox.Action{outbox.ActionDiscard, outbox.ActionRelease} {
			_, err := outbox.Apply(p.ctx, p.store, "t", action, outbox.Selection{All: true}, nil)
			require.NoError(p.t, err)
		}
		claim, err := p.store.Claim(p.ctx, p.req)
		require.NoError(p.t, err)
		if n := len(claim.Lease.Entries); n > 0 {
			require.NoError(p.t, p.store.Finish(p.ctx, claim.Lease, slices.Repeat([]outbox.Outcome{{Status: outbox.StatusAcked}}, n)))
		} else {
			delivered = false
		}
	}
	stats, err := p.store.Stats(p.ctx, "t")
	require.NoError(p.t, err)
	require.Zero(p.t, stats.Pending+stats.Claimed)
}
