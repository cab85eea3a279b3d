package outbox

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"
)

// Health suits a readiness check. It returns an error while the worker cannot claim, cannot record outcomes or
// loses its leases, and while a call of the handler seems to hang: one that ignores [Config.HandlerTimeout] or, if
// there is none, has run for two leases. A destination that is down does not show here, since the worker itself is sound.
//
// The log's events for these are claim_failed, finish_delayed or finish_failed, lease_lost and handler_overdue.
// A claim has a third of the lease to answer, and outcomes wait for up to 10 minutes to be recorded.
func (w *Worker) Health() error {
	var all []error
	note := func(what string, err error) {
		if err != nil {
			all = append(all, fmt.Errorf("the worker of %s %s: %w", w.cfg.Topic, what, err))
		}
	}
	note("cannot claim", w.claiming.since(time.Time{}))
	// These are forgotten unless they come again, since there may be no later batch to show that they are over.
	recently := time.Now().Add(-w.stallAfter())
	note("cannot record outcomes", w.recording.since(recently))
	note("may deliver messages again", w.renewing.since(recently))
	if n := w.stalls.Load(); n > 0 {
		note("is stalled", fmt.Errorf("%d of its calls of the handler or of AfterBatch have not returned", n))
	}
	return errors.Join(all...)
}

// stallAfter is how long a call may run before it seems to hang.
func (w *Worker) stallAfter() time.Duration { return max(w.cfg.Lease, 2*w.cfg.Lease) } // The product may overflow.

// stall tells Health, the observer and the log that something hangs, until the function that it returns is called.
func (w *Worker) stall(ctx context.Context, what string, attrs ...any) (unstall func()) {
	count := func(change int) {
		w.stalls.Add(int64(change))
		if w.cfg.Observer.Stalled != nil {
			w.cfg.Observer.Stalled(change)
		}
	}
	count(1)
	w.log.ErrorContext(ctx, what+" is overdue, and keeps its place until it returns", append(attrs, "event", "handler_overdue")...)
	w.Wake() // A suspect may be waiting for it.
	began := time.Now()
	return func() {
		count(-1)
		w.log.InfoContext(ctx, what+" is no longer overdue", append(attrs, "event", "handler_recovered", "late", time.Since(began))...)
	}
}

// noteHandled reports the two ends of a call that repeat its messages with no attempt spent and no error stored.
func (w *Worker) noteHandled(ctx context.Context, b batch, lost, triedNone bool) {
	warn := func(message, event string) {
		w.log.WarnContext(ctx, message, "event", event, "message_id", b.Lease.Entries[0].ID, "messages", len(b.Lease.Entries))
	}
	if !lost {
		w.renewing.recovered()
	} else if w.renewing.failed(ErrLeaseLost) {
		warn("a lease could not be renewed, so its handler was cancelled", "lease_lost")
	}
	if lost && w.cfg.Observer.LeaseLost != nil {
		w.cfg.Observer.LeaseLost()
	}
	if triedNone && w.idling.failed(nil) {
		warn("the handler tried none of its messages", "nothing_tried")
	}
}

// noteClaim tells Health, the observer and the log how a claim went.
func (w *Worker) noteClaim(ctx context.Context, claim Claim, err error) {
	switch {
	case err != nil && w.claiming.failed(err):
		w.log.ErrorContext(ctx, "cannot claim messages", "event", "claim_failed", "error", err)
	case err == nil && w.claiming.recovered():
		w.log.InfoContext(ctx, "claims work again", "event", "claim_recovered")
	}
	if w.cfg.Observer.Claimed != nil {
		w.cfg.Observer.Claimed(err)
	}
	if claim.Ordered && !w.cfg.Ordered && w.overruled.CompareAndSwap(false, true) {
		w.log.WarnContext(ctx, "the subscription is ordered, so this worker keeps order too; Subscribe, or outbox-relay subscribe, turns that off",
			"event", "order_imposed")
	}
	if entries := claim.Lease.Entries; claim.Alone && len(entries) > 0 && w.suspecting.failed(nil) {
		w.log.WarnContext(ctx, "messages have outlived two leases, so they run apart while the others wait",
			"event", "suspects_isolated", "message_id", entries[0].ID, "messages", len(entries))
	}
}

// trouble follows something that may fail again and again, and lets a log line
// through once a minute. Its zero value works.
type trouble struct {
	mu                 sync.Mutex
	err                error
	failedAt, loggedAt time.Time
	// open says that the log's last word on the matter is a failure.
	open bool
}

// failed records err, and reports whether to log it.
func (t *trouble) failed(err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err, t.failedAt = err, time.Now(); time.Since(t.loggedAt) < time.Minute {
		return false
	}
	t.loggedAt, t.open = time.Now(), true
	return true
}

// recovered records a success, and reports whether to log it.
func (t *trouble) recovered() (wasOpen bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	wasOpen, t.open, t.err = t.open, false, nil
	return wasOpen
}

// since returns the error, if it came after a time and no success has followed.
func (t *trouble) since(after time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.failedAt.After(after) {
		return nil
	}
	return t.err
}
