package outbox

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/keepalive"
	"github.com/patrolsync/patrolsync/outbox/internal/holding"
)

// finishWait is how long after its grace a stopping worker goes on trying to record outcomes.
const finishWait = 3 * time.Second

// finishLimit is how long a worker that cannot record outcomes keeps their lease from other workers.
const finishLimit = 10 * time.Minute

type batch struct {
	Claim
	// room is the claim's [ClaimRequest.Room].
	room []Entry
	// began is before the store started the lease, so the lease lasts at least from then.
	began time.Time
	// minDelay is the shortest deferral of its messages.
	minDelay time.Duration
	// draining says that [Worker.Drain] claimed it.
	draining bool
}

func (b batch) empty() bool { return len(b.Lease.Entries) == 0 }

// holding copies the ids, since a handler that is left running outlasts the entries.
func (b batch) holding() *holding.Lease {
	ids := make([]string, len(b.Lease.Entries))
	for i := range ids {
		ids[i] = b.Lease.Entries[i].ID
	}
	return &holding.Lease{Topic: b.Lease.Topic, Subscription: b.Lease.Subscription, Token: b.Lease.Token, IDs: ids}
}

// process runs the handler under the lease and records the outcomes. It calls handled between the two.
func (w *Worker) process(ctx context.Context, b batch, handled func()) ([]Outcome, error) {
	if time.Since(b.began) > w.cfg.Lease/3 {
		// The claim may have waited that long for a connection, and then the lease is younger than it seems.
		if asked := time.Now(); w.renew(ctx, b.Lease) == nil {
			b.began = asked
		}
	}
	leased, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stopRenewing := keepalive.Start(ctx, b.began, w.cfg.Lease,
		func(ctx context.Context) (bool, error) {
			err := w.renew(ctx, b.Lease)
			return !errors.Is(err, ErrLeaseLost), err
		},
		func() { cancel(ErrLeaseLost) })

	start := w.cfg.Now()
	given, c := w.deliveries(b), &call{Worker: w, batch: b, leave: make(chan struct{})}
	err := c.handle(ctx, holding.With(leased, b.holding()), given)
	latency := w.cfg.Now().Sub(start)
	outcomes := w.outcomes(b, err, leased.Err() != nil)
	lost, idle := errors.Is(context.Cause(leased), ErrLeaseLost), !slices.ContainsFunc(outcomes, Outcome.tried)
	w.noteHandled(ctx, b, lost, idle && leased.Err() == nil)
	handled()
	if c.abandoned() {
		given = nil // The handler still has the slice.
	}
	switch {
	case c.abandoned() && !c.keepRunning(outcomes, err):
		err = errStopped
	case lost && idle:
		// A handler that costs its lease every time would run for ever if its messages were given back. An expiry counts against them.
		err = ErrLeaseLost
	default:
		err = w.finish(ctx, b, outcomes, func() bool { return leased.Err() == nil })
	}
	stopRenewing()

	rest := b
	if c.recorded != nil {
		rest, outcomes = b.only(outcomes, func(i int) bool { return !c.recorded[i] })
	}
	w.cfg.Observer.observe(rest.Lease.Entries, outcomes, start.Add(latency))
	if w.cfg.Observer.BatchLatency != nil {
		w.cfg.Observer.BatchLatency(latency)
	}
	w.report(ctx, rest, given, outcomes, err)
	w.recycle(b)
	return outcomes, err
}

func (w *Worker) renew(ctx context.Context, lease Lease) error {
	ctx, cancel := w.bounded(ctx)
	defer cancel()
	return w.store.Renew(ctx, lease, w.cfg.Lease)
}

// recycle keeps room for a later claim's entries. It uses again only what the worker itself gave the store.
func (w *Worker) recycle(b batch) {
	if cap(b.room) < len(b.Lease.Entries) {
		b.room = make([]Entry, len(b.Lease.Entries))
	}
	clear(b.room[:len(b.Lease.Entries)])
	select {
	case w.spare <- b.room:
	default:
	}
}

func (w *Worker) deliveries(b batch) []Delivery {
	deliveries := make([]Delivery, len(b.Lease.Entries))
	for i, e := range b.Lease.Entries {
		attempt := e.Attempts + 1
		deliveries[i] = Delivery{
			Message: e.Message, Attempt: attempt, LastAttempt: attempt >= w.cfg.MaxAttempts, EnqueuedAt: e.EnqueuedAt,
			Replays: e.Replays, AnyOrder: !b.Ordered, Subscription: w.cfg.Subscription,
		}
	}
	return deliveries
}

// finish retries for the length of a lease, because outcomes that are not recorded mean a second delivery.
// It goes on for up to finishLimit while the lease is still held, since other handlers may have every connection.
func (w *Worker) finish(ctx context.Context, b batch, outcomes []Outcome, held func() bool) error {
	ctx, release := outlast(ctx, finishWait)
	defer release()
	began := time.Now()
	pace := Exponential{Initial: 50 * time.Millisecond, Cap: time.Second, Rand: func() float64 { return 0 }}
	for try := 1; ; try++ {
		call, cancel := w.bounded(ctx)
		err := w.store.Finish(call, b.Lease, outcomes)
		cancel()
		if err == nil {
			w.recording.recovered()
			return nil
		}
		took, news := time.Since(began), w.recording.failed(err)
		if errors.Is(err, ErrLeaseLost) || ctx.Err() != nil || took >= w.cfg.Lease && (took >= finishLimit || b.draining || !held()) {
			w.log.ErrorContext(ctx, "cannot record a batch, so it may be delivered again", "event", "finish_failed",
				"messages", len(outcomes), "error", err)
			return err
		}
		if news {
			w.log.WarnContext(ctx, "cannot record a batch yet", "event", "finish_delayed", "messages", len(outcomes), "error", err)
		}
		_ = backoff.Sleep(ctx, pace.Delay(try)) // The next try reports the end of ctx.
	}
}

// giveBack returns a batch that no handler has seen.
func (w *Worker) giveBack(ctx context.Context, b batch) {
	untouched := slices.Repeat([]Outcome{{Status: StatusPending, Untried: true}}, len(b.Lease.Entries))
	_ = w.finish(ctx, b, untouched, func() bool { return false }) // It has logged the error, and the lease will expire.
}
