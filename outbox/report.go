package outbox

import (
	"context"
	"log/slog"
	"slices"
	"time"
)

// postponedFor is the age or the delay from which a message that is put off earns a warning, and not only a line of information.
const postponedFor = time.Minute

// report tells the log and AfterBatch of outcomes. Given, unless it is nil, is a
// slice that the handler has finished with, and err is the store's answer to the outcomes.
func (w *Worker) report(ctx context.Context, b batch, given []Delivery, outcomes []Outcome, err error) {
	if err == nil {
		w.logOutcomes(ctx, b, outcomes)
	}
	if w.cfg.AfterBatch == nil {
		return
	}
	if !slices.EqualFunc(given, b.Lease.Entries, func(d Delivery, e Entry) bool { return d.ID == e.ID }) {
		given = w.deliveries(b) // The handler may have sorted its slice.
	}
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), w.cfg.Lease)
	defer cancel()
	unstall := make(chan func(), 1)
	late := time.AfterFunc(w.stallAfter(), func() { unstall <- w.stall(ctx, "AfterBatch") })
	w.cfg.AfterBatch(ctx, Report{Batch: given, Outcomes: outcomes, Err: err})
	if !late.Stop() {
		(<-unstall)()
	}
}

// logOutcomes writes a line for each dead message, and one for all that will be
// tried again, so that an outage does not flood the log.
func (w *Worker) logOutcomes(ctx context.Context, b batch, outcomes []Outcome) {
	var (
		waiting int
		first   []any
		level   = slog.LevelInfo
		// lasting says that a message is held or is put off for long, which spends no attempt and so could go on for ever.
		lasting bool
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
		now := w.cfg.Now()
		age := min(now.Sub(entry.EnqueuedAt), now.Sub(entry.AvailableAt))
		lasting = lasting || o.Status == StatusHeld || max(age, o.Delay) >= postponedFor
	}
	if level < slog.LevelWarn && lasting && w.postponing.failed(nil) {
		level = slog.LevelWarn
	}
	if waiting > 0 {
		w.log.Log(ctx, level, "messages will be tried again", append(first, "event", "delivery_postponed", "messages", waiting)...)
	}
}
