package simulation

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/ratelimit"
)

type callerKey struct{}

// on returns the context of a request, which tells its calls from another's.
func (n *node) on(who string) context.Context { return context.WithValue(n.ctx, callerKey{}, who) }

// call passes a store call through the gate. One whose context has ended may act
// all the same, as a statement already on the wire does.
func call[T any](ctx context.Context, n *node, label string, do func(context.Context) (T, error)) (result T, err error) {
	if who, ok := ctx.Value(callerKey{}).(string); ok {
		label += " for " + who
	}
	switch n.sim.gate(n, label, true) {
	case proceed:
		if err := ctx.Err(); err != nil && oneOf(n.sim, true, false) {
			return result, err
		}
		return do(context.WithoutCancel(ctx))
	case failAfter:
		_, _ = do(context.WithoutCancel(ctx))
		return result, errStore
	case failBefore:
		return result, errStore
	default:
		return result, errCrashed
	}
}

func exec(ctx context.Context, n *node, label string, do func(context.Context) error) error {
	_, err := call(ctx, n, label, func(ctx context.Context) (struct{}, error) { return struct{}{}, do(ctx) })
	return err
}

type gatedLedger struct {
	scoresync.Ledger
	n *node
}

func (l gatedLedger) Accept(ctx context.Context, b scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	return call(ctx, l.n, "accept "+b.ID, func(ctx context.Context) (scoresync.Batch, error) {
		l.n.sim.changed = true
		return l.Ledger.Accept(ctx, b, awards, messages)
	})
}

func (l gatedLedger) Section(ctx context.Context, id int64) (scoresync.SectionState, error) {
	return call(ctx, l.n, fmt.Sprint("section ", id), func(ctx context.Context) (scoresync.SectionState, error) { return l.Ledger.Section(ctx, id) })
}

func (l gatedLedger) Awards(ctx context.Context, f scoresync.Filter) ([]scoresync.Award, error) {
	return call(ctx, l.n, fmt.Sprint("awards ", f), func(ctx context.Context) ([]scoresync.Award, error) { return l.Ledger.Awards(ctx, f) })
}

func (l gatedLedger) Count(ctx context.Context, f scoresync.Filter) (int, error) {
	return call(ctx, l.n, fmt.Sprint("count ", f), func(ctx context.Context) (int, error) { return l.Ledger.Count(ctx, f) })
}

func (l gatedLedger) Commit(ctx context.Context, change scoresync.Change) error {
	label := "commit"
	if p := change.Patrol; p != nil {
		label += fmt.Sprintf(" patrol %d v%d total %d open %t", p.PatrolID, p.Version, p.LastTotal, p.Open != nil)
	}
	if start := change.Start; start != nil {
		label += fmt.Sprint(" start ", start.Version)
	}
	if t := change.Term; t != nil {
		label += fmt.Sprintf(" term of %d v%d", t.SectionID, t.Version)
	}
	for _, a := range slices.Concat(change.Awards, change.Added) {
		label += fmt.Sprintf(" [%s %s]", a.Note, a.Status)
	}
	for id, undo := range change.Undos {
		label += fmt.Sprintf(" undo %s of %s waiting %t", undo.ID, id, undo.Waiting)
	}
	err := exec(ctx, l.n, label, func(ctx context.Context) error {
		l.n.sim.changed = true
		return l.Ledger.Commit(ctx, change)
	})
	// A pause can also fall between a commit and what the replica does next.
	if l.n.sim.gate(l.n, "after "+label, false) == crashed {
		return errCrashed
	}
	return err
}

type gatedOutbox struct {
	scoresync.Outbox
	n *node
}

func (o gatedOutbox) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	return call(ctx, o.n, "claim", func(ctx context.Context) (outbox.Claim, error) { return o.Outbox.Claim(ctx, req) })
}

func (o gatedOutbox) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	return exec(ctx, o.n, "renew "+lease.Entries[0].ID, func(ctx context.Context) error { return o.Outbox.Renew(ctx, lease, ttl) })
}

func (o gatedOutbox) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	label := fmt.Sprint("finish ", lease.Entries[0].ID, outcomes)
	return exec(ctx, o.n, label, func(ctx context.Context) error { return o.Outbox.Finish(ctx, lease, outcomes) })
}

func (o gatedOutbox) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	return call(ctx, o.n, "lookup "+ids[0], func(ctx context.Context) (map[string]outbox.Entry, error) { return o.Outbox.Lookup(ctx, topic, ids...) })
}

func (o gatedOutbox) Release(ctx context.Context, topic, reason string) (int, error) {
	return call(ctx, o.n, "release "+reason, func(ctx context.Context) (int, error) { return o.Outbox.Release(ctx, topic, reason) })
}

func (o gatedOutbox) Discard(ctx context.Context, topic string, ids ...string) (int, error) {
	return call(ctx, o.n, "discard "+ids[0], func(ctx context.Context) (int, error) { return o.Outbox.Discard(ctx, topic, ids...) })
}

// Watch delivers each wake in a step of its own, or loses it.
func (o gatedOutbox) Watch(ctx context.Context, topic string, wake func()) error {
	var pending atomic.Bool
	return o.Outbox.Watch(ctx, topic, func() {
		if pending.Swap(true) {
			return
		}
		go func() {
			fate := o.n.sim.gate(o.n, "wake", true)
			pending.Store(false)
			if fate == proceed {
				wake()
			}
		}()
	})
}

// gatedValues has the snapshots and the locks, which can be emptied as Redis can.
type gatedValues struct{ n *node }

func (v gatedValues) Get(ctx context.Context, key string) ([]byte, error) {
	return call(ctx, v.n, "get "+key, func(ctx context.Context) ([]byte, error) { return v.n.sim.values.Get(ctx, key) })
}

func (v gatedValues) CompareAndSwap(ctx context.Context, key string, old, next []byte, ttl time.Duration) (bool, error) {
	return call(ctx, v.n, "swap "+key, func(ctx context.Context) (bool, error) {
		swapped, err := v.n.sim.values.CompareAndSwap(ctx, key, old, next, ttl)
		v.n.sim.changed = v.n.sim.changed || swapped && !strings.HasPrefix(key, "lock:")
		return swapped, err
	})
}

type gatedLimits struct{ n *node }

func (l gatedLimits) Get(ctx context.Context, userID int64) (ratelimit.Usage, error) {
	return call(ctx, l.n, fmt.Sprint("usage ", userID), func(ctx context.Context) (ratelimit.Usage, error) { return l.n.sim.limits.Get(ctx, userID) })
}

func (l gatedLimits) Update(ctx context.Context, userID int64, change func(ratelimit.Usage) (ratelimit.Usage, time.Duration)) (ratelimit.Usage, error) {
	return call(ctx, l.n, fmt.Sprint("learn ", userID), func(ctx context.Context) (ratelimit.Usage, error) { return l.n.sim.limits.Update(ctx, userID, change) })
}

type gatedBlocks struct {
	ratelimit.BlockStore
	n *node
}

func (b gatedBlocks) Get(ctx context.Context) (block ratelimit.Block, blocked bool, err error) {
	err = exec(ctx, b.n, "blocked?", func(ctx context.Context) (err error) {
		block, blocked, err = b.BlockStore.Get(ctx)
		return err
	})
	return block, blocked && err == nil, err
}

func (b gatedBlocks) Set(ctx context.Context, block ratelimit.Block) error {
	return exec(ctx, b.n, "block", func(ctx context.Context) error {
		for _, n := range b.n.sim.nodes {
			n.learnOfBlock()
		}
		return b.BlockStore.Set(ctx, block)
	})
}

type gatedLogins struct {
	credentials.Store
	n *node
}

func (l gatedLogins) Get(ctx context.Context, userID int64) (credentials.Record, error) {
	return call(ctx, l.n, fmt.Sprint("login ", userID), func(ctx context.Context) (credentials.Record, error) { return l.Store.Get(ctx, userID) })
}

func (l gatedLogins) Put(ctx context.Context, record credentials.Record, oldVersion int64) (bool, error) {
	return call(ctx, l.n, fmt.Sprint("save login ", record.UserID), func(ctx context.Context) (bool, error) { return l.Store.Put(ctx, record, oldVersion) })
}
