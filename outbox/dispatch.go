package outbox

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
)

// A dispatcher claims a batch for each free slot of a running worker.
type dispatcher struct {
	*Worker
	// work is the context of claims and handlers. It outlasts a stop, so that none orphans a claim in flight.
	work context.Context
	wg   *sync.WaitGroup
	// slots counts those that are in use, and batches those that are not yet finished.
	slots, batches atomic.Int64
	// streak counts the claims in a row that found messages. Several show a backlog. Each slot then
	// makes its own claim, and does so while it finishes its last batch, so that the store commits them together.
	streak atomic.Int64
	// handlers has a token for each running handler.
	handlers chan struct{}
	// quick says that the last handler took less time than a few claims, so that the store is what limits the rate.
	quick atomic.Bool
}

// capacity is how many slots there are. Quick handlers get twice as many, so that each has its next batch at hand,
// and a commit carries twice the messages. A single handler keeps one, since two claims could reach it in either order.
func (d *dispatcher) capacity() int {
	if d.cfg.Concurrency > 1 && d.backlog() && d.quick.Load() {
		return 2 * d.cfg.Concurrency
	}
	return d.cfg.Concurrency
}

func (d *dispatcher) backlog() bool { return d.streak.Load() >= 2 }

// run returns when ctx ends.
func (d *dispatcher) run(ctx context.Context) {
	d.handlers = make(chan struct{}, d.cfg.Concurrency)
	alone := false // No claim until every batch is finished.
	for ctx.Err() == nil {
		batches := int(d.batches.Load())
		idle := batches <= int(d.stalls.Load()) // A suspect cannot wait for a batch that hangs, nor the rest for a suspect that does.
		if left := d.pauseLeft(); left > 0 {
			d.idle(ctx, left)
			continue
		}
		if slots := d.capacity(); int(d.slots.Load()) >= slots || batches >= 2*slots || alone && !idle {
			d.idle(ctx, 0)
			continue
		}
		if d.backlog() && !alone {
			d.inSlot(ctx, func() batch {
				b, _ := d.claim(false) // An error or a wait ends the streak, and then this loop meets it too.
				return b
			})
			continue
		}

		select {
		case <-d.wake: // This claim answers every wake so far.
		default:
		}
		b, err := d.claim(idle)
		alone = b.Alone
		switch {
		case err != nil:
			_ = backoff.Sleep(ctx, min(d.cfg.PollInterval, time.Second))
		case b.empty() && b.More:
		case b.empty() && alone:
			// The check above waits, unless the last batch has been finished meanwhile.
		case b.empty():
			d.idle(ctx, b.NextDue)
		default:
			d.inSlot(ctx, func() batch { return b })
		}
	}
}

func (d *dispatcher) claim(idle bool) (batch, error) {
	b, err := d.Worker.claim(d.work, idle, d.cfg.BatchSize)
	if b.empty() || b.Alone {
		d.streak.Store(0)
	} else {
		d.streak.Add(1)
	}
	return b, err
}

// inSlot delivers the batch that get returns.
func (d *dispatcher) inSlot(ctx context.Context, get func() batch) {
	d.slots.Add(1)
	d.batches.Add(1)
	d.wg.Go(func() {
		freeSlot := sync.OnceFunc(func() { d.slots.Add(-1) })
		defer d.Wake()
		defer d.batches.Add(-1)
		defer freeSlot()
		b := get()
		if b.empty() {
			return
		}
		claimTook := time.Since(b.began)
		if !d.awaitHandler(ctx) {
			d.giveBack(d.work, b)
			return
		}
		started := time.Now()
		_, _ = d.process(d.work, b, func() { // It has logged any error, and the lease will expire.
			<-d.handlers
			d.quick.Store(time.Since(started) < min(4*claimTook, d.patience()/4))
			if d.backlog() {
				freeSlot()
				d.Wake()
			}
		})
	})
}

// patience is the longest that a batch waits for a handler. It then goes back, for another replica to take.
func (d *dispatcher) patience() time.Duration { return min(100*time.Millisecond, d.cfg.Lease/10) }

// awaitHandler takes a token, unless that takes too long, or the worker has stopped or paused since the claim began.
func (d *dispatcher) awaitHandler(ctx context.Context) bool {
	select {
	case d.handlers <- struct{}{}:
	default:
		select {
		case d.handlers <- struct{}{}:
		case <-time.After(d.patience()):
			d.quick.Store(false)
			return false
		}
	}
	if ctx.Err() != nil || d.pauseLeft() > 0 {
		<-d.handlers
		return false
	}
	return true
}
