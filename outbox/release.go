package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
)

// stays is the outcome of a message that stays in its lease.
var stays = Outcome{Status: StatusClaimed}

// releaseRest takes what it can out of the lease of a batch in which [Each] is slow over one message, so that the
// others need not wait for it. It returns nil if there is nothing to take, and otherwise a function that ends the effort.
func (c *call) releaseRest(ctx context.Context) (stop func()) {
	if !c.batch.Divisible || c.batch.draining {
		return nil
	}
	free := c.takeRest()
	if len(free) == 0 {
		return nil
	}
	entries, results := c.batch.Lease.Entries, Results{}
	for i := range entries {
		results[entries[i].ID] = ErrNotTried
		if err, ok := free[entries[i].ID]; ok {
			results[entries[i].ID] = err
		}
	}
	outcomes, leaving := c.outcomes(c.batch, results, false), make([]bool, len(entries))
	for i := range entries {
		if _, leaving[i] = free[entries[i].ID]; !leaving[i] {
			outcomes[i] = stays
		}
	}

	ctx, cancel := context.WithCancel(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		// A failure needs no report, since the batch's own finish records the same outcomes.
		for ctx.Err() == nil {
			call, cancel := c.bounded(ctx)
			err := c.store.Finish(call, c.batch.Lease, outcomes)
			cancel()
			if err == nil {
				c.recorded = leaving
				c.Wake()
				b, outcomes := c.batch.only(outcomes, func(i int) bool { return leaving[i] })
				c.cfg.Observer.observe(b.Lease.Entries, outcomes, c.cfg.Now())
				c.report(ctx, b, nil, outcomes, nil)
			}
			if err == nil || errors.Is(err, ErrLeaseLost) {
				return
			}
			_ = backoff.Sleep(ctx, time.Second)
		}
	}()
	return func() {
		cancel()
		<-done
	}
}

// takeRest returns the results of the messages that can leave the lease, and keeps Each from starting them.
//
// Code round Each might still deliver a message by itself, or undo one, as by rolling back a transaction.
// So nothing leaves unless Each is the worker's own handler, and no result unless every middleware passes results on.
func (c *call) takeRest() (free Results) {
	c.mu.Lock()
	defer c.mu.Unlock()
	free = Results{}
	for _, k := range c.walks {
		if !k.running || !k.own {
			continue
		}
		for i, d := range k.batch {
			switch {
			case i < k.next && c.transparent:
				free[d.ID] = k.results[d.ID]
			case i > k.next && (d.Key == "" || d.Key != k.batch[k.next].Key):
				free[d.ID] = ErrNotTried
			}
		}
	}
	c.released = make(map[string]bool, len(free))
	for id := range free {
		c.released[id] = true
	}
	return free
}

// keepRunning keeps in the lease whatever an abandoned handler still has, so that no other handler gets those keys
// before the lease expires. It reports whether that leaves anything to record.
func (c *call) keepRunning(outcomes []Outcome, err error) bool {
	running, entries := c.running(), c.batch.Lease.Entries
	known := 0
	for i := range entries {
		if running[entries[i].ID] {
			outcomes[i] = stays
			known++
		}
	}
	if errors.Is(err, errStopped) || known < len(running) || known > 0 && !c.batch.Divisible {
		for i := range outcomes {
			outcomes[i] = stays
		}
	}
	return slices.ContainsFunc(outcomes, func(o Outcome) bool { return o != stays })
}

// only returns the part of a batch, and of its outcomes, that passes a test.
func (b batch) only(outcomes []Outcome, wanted func(i int) bool) (part batch, its []Outcome) {
	part = b
	part.Lease.Entries = nil
	for i := range outcomes {
		if wanted(i) {
			part.Lease.Entries, its = append(part.Lease.Entries, b.Lease.Entries[i]), append(its, outcomes[i])
		}
	}
	return part, its
}
