package outbox

import (
	"context"
	"fmt"
	"sync"
	"time"
)

// Health returns the error of the worker's last claim, or nil if that succeeded
// or there has been none. It suits a readiness check. A destination that is down
// does not show here, since the worker itself is sound.
func (w *Worker) Health() error {
	if err := w.claiming.current(); err != nil {
		return fmt.Errorf("the worker of %s cannot claim: %w", w.cfg.Topic, err)
	}
	return nil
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
	mu       sync.Mutex
	err      error
	loggedAt time.Time
	// open says that the log's last word on the matter is a failure.
	open bool
}

// failed records err, and reports whether to log it.
func (t *trouble) failed(err error) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.err = err; time.Since(t.loggedAt) < time.Minute {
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

func (t *trouble) current() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.err
}
