package outbox

import (
	"errors"
	"fmt"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

const (
	maxErrorSize = 1 << 10
	maxCodeSize  = 64
)

// outcomes turns a handler's error into an outcome for each entry. An
// interrupted handler is not to blame for its plain errors.
func (w *Worker) outcomes(entries []Entry, err error, interrupted bool) []Outcome {
	outcomes := make([]Outcome, len(entries))
	failedKeys := map[string]bool{}
	backoff := w.cfg.Backoff.drawnOnce()
	for i, err := range splitError(entries, err) {
		key := entries[i].Key
		outcomes[i] = w.outcome(entries[i].Attempts+1, err, interrupted, backoff)
		if failedKeys[key] {
			outcomes[i] = Outcome{Status: StatusPending}
		} else if err != nil && w.cfg.Ordered && key != "" {
			failedKeys[key] = true
		}
	}
	return outcomes
}

// drawnOnce gives one delay for each attempt number. Jitter should spread batches
// apart, and not break a failed batch into as many retries as it has messages.
func (b Backoff) drawnOnce() Backoff {
	drawn := map[int]time.Duration{}
	return func(attempt int) time.Duration {
		if _, ok := drawn[attempt]; !ok {
			drawn[attempt] = b(attempt)
		}
		return drawn[attempt]
	}
}

// splitError returns the error of each entry.
func splitError(entries []Entry, err error) []error {
	errs := make([]error, len(entries))
	if results, ok := asResults(err); ok {
		known := 0
		for i, entry := range entries {
			if result, ok := results[entry.ID]; ok {
				errs[i] = result
				known++
			}
		}
		if known == len(results) {
			return errs
		}
		err = fmt.Errorf("the handler's results name a message that is not in its batch: %w", results)
	}
	for i := range errs {
		errs[i] = err
	}
	return errs
}

// asResults is errors.As, except that it looks into neither a verdict nor a
// joined error: those speak of the whole batch, so nothing in it may be acked.
func asResults(err error) (Results, bool) {
	for ; err != nil; err = errors.Unwrap(err) {
		switch err := err.(type) { //nolint:errorlint // The loop unwraps.
		case Results:
			return err, true
		case *verdictError:
			return nil, false
		}
	}
	return nil, false
}

func (w *Worker) outcome(attempt int, err error, interrupted bool, backoff Backoff) Outcome {
	if err == nil {
		return Outcome{Status: StatusAcked}
	}
	// Sprint survives an Error method that panics, as that of a nil pointer does.
	o := Outcome{Status: StatusPending, Error: text.Clean(fmt.Sprint(err), maxErrorSize)}
	if coded, ok := errors.AsType[*codedError](err); ok {
		o.Code = text.Clean(coded.code, maxCodeSize)
	}
	verdict, ok := errors.AsType[*verdictError](err)
	switch {
	case ok:
		o.Status, o.Reason, o.Spent = verdict.status, verdict.reason, verdict.status == StatusDead
		o.Delay = w.delay(verdict)
		if verdict.pause {
			w.pause(o.Delay)
		}
	case interrupted:
		return Outcome{Status: StatusPending}
	case attempt >= w.cfg.MaxAttempts:
		o.Status, o.Reason, o.Spent = StatusDead, ReasonExhausted, true
	default:
		o.Spent, o.Delay = true, max(0, backoff(attempt))
	}
	return o
}

// delay gives the store a length of time rather than a time, so that a store
// whose clock runs ahead of the worker's cannot end a deferral early.
func (w *Worker) delay(v *verdictError) time.Duration {
	if v.until.IsZero() {
		return max(0, v.delay)
	}
	return max(0, v.until.Sub(w.cfg.Now()))
}
