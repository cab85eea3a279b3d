package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/keepalive"
)

const (
	// handlerWait is how long a stopping worker waits for a cancelled handler.
	handlerWait = time.Second
	// finishWait is how long after the grace it goes on trying to record outcomes.
	finishWait = 3 * time.Second
)

type batch struct {
	Claim
	// began is before the store started the lease, so the lease lasts at least from then.
	began time.Time
}

func (b batch) empty() bool { return len(b.Lease.Entries) == 0 }

// process runs the handler under the lease and records the outcomes.
func (w *Worker) process(ctx context.Context, b batch) error {
	leased, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopRenewing := keepalive.Start(ctx, b.began, w.cfg.Lease,
		func(ctx context.Context) (bool, error) {
			err := w.store.Renew(ctx, b.Lease, w.cfg.Lease)
			return !errors.Is(err, ErrLeaseLost), err
		},
		func() { cancel(ErrLeaseLost) })

	start := w.cfg.Now()
	err := w.handle(ctx, leased, w.deliveries(b))
	latency := w.cfg.Now().Sub(start)
	outcomes := w.outcomes(b.Lease.Entries, err, leased.Err() != nil)
	err = w.finish(ctx, b, outcomes)
	stopRenewing()

	w.cfg.Observer.observe(outcomes, latency)
	if err == nil {
		w.logOutcomes(ctx, b, outcomes)
	}
	if w.cfg.AfterBatch != nil {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), w.cfg.Lease)
		defer cancel()
		w.cfg.AfterBatch(ctx, Report{Batch: w.deliveries(b), Outcomes: outcomes, Err: err})
	}
	return err
}

// deliveries returns a new slice each time, since a handler may sort its own.
func (w *Worker) deliveries(b batch) []Delivery {
	deliveries := make([]Delivery, len(b.Lease.Entries))
	for i, e := range b.Lease.Entries {
		attempt := e.Attempts + 1
		deliveries[i] = Delivery{
			Message: e.Message, Attempt: attempt, LastAttempt: attempt >= w.cfg.MaxAttempts, EnqueuedAt: e.EnqueuedAt,
		}
	}
	return deliveries
}

// handle calls the handler under leased, and gives up on it soon after ctx ends.
func (w *Worker) handle(ctx, leased context.Context, deliveries []Delivery) error {
	done := make(chan error, 1)
	go func() {
		err := errors.New("the handler ended its goroutine")
		defer func() {
			if value := recover(); value != nil {
				err = WithCode("panic", fmt.Errorf("the handler panicked: %v", value))
				w.log.ErrorContext(ctx, "the handler panicked", "event", "handler_panicked",
					"error", err, "stack", string(debug.Stack()))
			}
			done <- err
		}()
		err = w.cfg.Handler.Handle(leased, deliveries)
	}()

	patience, release := outlast(ctx, handlerWait)
	defer release()
	select {
	case err := <-done:
		return err
	case <-patience.Done():
		w.log.ErrorContext(ctx, "the handler ignores its context and is left running", "event", "handler_abandoned")
		return errStopped
	}
}

// finish retries for the length of a lease, because outcomes that are not
// recorded mean a second delivery.
func (w *Worker) finish(ctx context.Context, b batch, outcomes []Outcome) error {
	ctx, release := outlast(ctx, finishWait)
	defer release()
	ctx, cancel := context.WithTimeout(ctx, w.cfg.Lease)
	defer cancel()
	for wait := 50 * time.Millisecond; ; wait = min(2*wait, time.Second) {
		err := w.store.Finish(ctx, b.Lease, outcomes)
		if err == nil {
			return nil
		}
		if errors.Is(err, ErrLeaseLost) || ctx.Err() != nil {
			w.log.ErrorContext(ctx, "cannot record a batch, so it may be delivered again", "event", "finish_failed",
				"messages", len(outcomes), "error", err)
			return err
		}
		sleep(ctx, wait)
	}
}

// giveBack returns a batch that no handler has seen.
func (w *Worker) giveBack(ctx context.Context, b batch) {
	untouched := slices.Repeat([]Outcome{{Status: StatusPending}}, len(b.Lease.Entries))
	_ = w.finish(ctx, b, untouched) // It has logged the error, and the lease will expire.
}

// logOutcomes writes a line for each dead message, and one for all that will be
// tried again, so that an outage does not flood the log.
func (w *Worker) logOutcomes(ctx context.Context, b batch, outcomes []Outcome) {
	var (
		waiting int
		first   []any
		level   = slog.LevelInfo
	)
	for i, o := range outcomes {
		if o.Error == "" && !o.Spent {
			continue
		}
		entry := b.Lease.Entries[i]
		attrs := []any{"message_id", entry.ID, "key", entry.Key, "attempt", entry.Attempts + 1, "code", o.Code, "error", o.Error}
		if o.Status == StatusDead {
			w.log.ErrorContext(ctx, "a message is dead", append(attrs, "event", "message_dead", "reason", o.Reason)...)
			continue
		}
		if waiting++; first == nil || o.Spent && level < slog.LevelWarn {
			first = append(attrs, "status", o.Status, "delay", o.Delay) //nolint:gocritic // attrs is not used again.
		}
		if o.Spent {
			level = slog.LevelWarn
		}
	}
	if waiting > 0 {
		w.log.Log(ctx, level, "messages will be tried again", append(first, "event", "delivery_postponed", "messages", waiting)...)
	}
}
