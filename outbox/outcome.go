package outbox

import (
	"errors"
	"fmt"
	"math/bits"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
)

const (
	maxErrorSize = 1 << 10
	maxCodeSize  = 64
	// untriedAtOnce is how many messages may be claimed again straight after they were left untried.
	untriedAtOnce = 16
)

// outcomes turns a handler's error into an outcome for each message.
// An interrupted handler is not to blame for its plain errors.
func (w *Worker) outcomes(b batch, err error, interrupted bool) []Outcome {
	entries := b.Lease.Entries
	j := judge{w: w, interrupted: interrupted, minDelay: b.minDelay, backoff: w.cfg.Backoff.drawnOnce()}
	results := splitError(entries, err)
	j.triedNone = !slices.ContainsFunc(results, func(r result) bool { return !r.verdict.notTried() })

	outcomes := make([]Outcome, len(entries))
	var (
		failed bool // An earlier message of this key has failed. Those of a key are together.
		behind int  // How many have gone back untried since. A drain delays none, so it does not count.
	)
	for i, r := range results {
		key := entries[i].Key
		if i == 0 || key == "" || key != entries[i-1].Key {
			failed, behind = false, 0
		}
		outcomes[i] = j.outcome(&entries[i], r)
		switch {
		case failed && b.Ordered:
			outcomes[i] = Outcome{Status: StatusPending}
		case failed && r.verdict.notTried():
			outcomes[i].Delay = max(j.pauses[key], stagger(behind))
			if !b.draining {
				behind++
			}
		case r.err != nil:
			failed = b.Ordered || failed || !r.verdict.notTried()
		}
	}
	for i := range outcomes {
		if outcomes[i].Status != StatusAcked {
			outcomes[i].Pause, outcomes[i].Untried = j.pauses[entries[i].Key], results[i].verdict.notTried()
		}
	}
	return outcomes
}

// tried reports whether the outcome records anything that the handler did.
func (o Outcome) tried() bool { return o.Status != StatusPending || o.Spent || o.Error != "" }

// stagger is how long the nth message that was left untried behind a failure of
// its key waits, when order does not matter. If all came back at once and the
// key kept failing, every attempt would cost a claim of the whole batch. So the
// first few do, and the rest follow in groups that double in size.
func stagger(n int) time.Duration {
	return MinDelay * time.Duration(bits.Len(uint(max(0, n/untriedAtOnce))))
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

// result is what a handler said of one message. With no verdict, an error asks for a retry.
type result struct {
	err     error
	verdict *verdictError
}

// splitError returns the result of each entry.
func splitError(entries []Entry, err error) []result {
	if byID, ok := asResults(err); ok {
		results, known := make([]result, len(entries)), 0
		for i := range entries {
			if err, ok := byID[entries[i].ID]; ok {
				results[i] = result{err, firstVerdict(err)}
				known++
			}
		}
		if known == len(byID) {
			return results
		}
		err = fmt.Errorf("the handler's results name a message that is not in its batch: %w", byID)
	}
	if len(entries) == 1 {
		return []result{{err, firstVerdict(err)}}
	}
	return slices.Repeat([]result{{err, mildestVerdict(err)}}, len(entries))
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

// judge decides the outcomes of one batch.
type judge struct {
	w                      *Worker
	interrupted, triedNone bool
	minDelay               time.Duration
	backoff                Backoff
	pauses                 map[string]time.Duration
}

func (j *judge) outcome(e *Entry, r result) Outcome {
	switch {
	case r.err == nil:
		return Outcome{Status: StatusAcked}
	case r.verdict == nil && j.interrupted:
		return Outcome{Status: StatusPending}
	case r.verdict.notTried() && j.triedNone && !j.interrupted:
		return Outcome{Status: StatusPending, Delay: j.minDelay}
	case r.verdict.notTried():
		return Outcome{Status: StatusPending}
	}
	// Sprint survives an Error method that panics, as that of a nil pointer does.
	o := Outcome{Status: StatusPending, Error: text.Clean(fmt.Sprint(r.err), maxErrorSize)}
	o.Code = ErrorCode(r.err)
	switch attempt := e.Attempts + 1; {
	case r.verdict != nil && r.verdict.status == StatusPending:
		o.Delay = j.postpone(e.Key, r.verdict)
	case r.verdict != nil:
		o.Status, o.Reason, o.Spent = r.verdict.status, r.verdict.reason, r.verdict.status == StatusDead
	case attempt >= j.w.cfg.MaxAttempts:
		o.Status, o.Reason, o.Spent = StatusDead, ReasonExhausted, true
	default:
		o.Spent, o.Delay = true, max(0, j.backoff(attempt))
	}
	return o
}

// postpone starts the pause that a deferral asks for, and returns its delay. The
// store is given a length of time rather than a time, so that one whose clock
// runs ahead of the worker's cannot end the deferral early.
func (j *judge) postpone(key string, v *verdictError) time.Duration {
	delay := v.delay
	if !v.until.IsZero() {
		delay = v.until.Sub(j.w.cfg.Now())
	}
	delay = max(delay, j.minDelay)
	switch {
	case v.pause == pauseWorker:
		j.w.pause(delay)
	case v.pause == pauseKey && key != "":
		if j.pauses == nil {
			j.pauses = map[string]time.Duration{}
		}
		j.pauses[key] = max(j.pauses[key], delay)
	}
	return delay
}
