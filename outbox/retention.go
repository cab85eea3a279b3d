package outbox

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
)

// shortest returns the least of the ages that are set, or 0 if none is.
func (r Retention) shortest() (least time.Duration) {
	for _, age := range []time.Duration{r.Acked, r.Dead, r.Held} {
		if age > 0 && (least == 0 || age < least) {
			least = age
		}
	}
	return least
}

// keepClean applies the retention at the start, and then often enough that a
// message outstays it by little.
func (w *Worker) keepClean(ctx context.Context) {
	age := w.cfg.Retention.shortest()
	for age > 0 && ctx.Err() == nil {
		if err := w.clean(ctx); err != nil && ctx.Err() == nil && w.cleaning.failed(err) {
			w.log.WarnContext(ctx, "cannot delete old messages", "event", "cleanup_failed", "error", err)
		}
		_ = backoff.Sleep(ctx, min(max(age/10, time.Second), 10*time.Minute))
	}
}

// clean gives each call of the store one lease, so that a silent connection
// cannot stop it for good. A store deletes in chunks, so a call that ran out of
// time on a large backlog has made progress, and the next goes on from there.
func (w *Worker) clean(ctx context.Context) error {
	store, ok := w.store.(Admin)
	if ok && w.cfg.Subscription != "" {
		store = store.Subscription(w.cfg.Subscription)
	}
	for ok && w.cfg.Retention != (Retention{}) {
		call, cancel := context.WithTimeout(ctx, w.cfg.Lease)
		deleted, err := store.Cleanup(call, w.cfg.Topic, w.cfg.Retention)
		unfinished := call.Err() != nil && ctx.Err() == nil && deleted > 0
		cancel()
		if err == nil || errors.Is(err, ErrNoSubscription) { // The first claim may be yet to come.
			break
		}
		if !unfinished {
			return fmt.Errorf("apply the retention: %w", err)
		}
	}
	return nil
}
