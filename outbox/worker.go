package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/outbox/internal/onbehalf"
)

var errStopped = errors.New("the worker stopped")

// Worker delivers the messages of one topic to one subscription. Any number of
// workers, in any number of processes, may share a subscription.
type Worker struct {
	store Store
	cfg   Config
	log   *slog.Logger
	wake  chan struct{}
	busy  atomic.Bool
	// claimed says that a claim has succeeded, and overruled that one was ordered though Config is not.
	claimed, overruled atomic.Bool
	// spare has room for the entries of later claims, which spares the garbage collector.
	spare chan []Entry
	// bareHandler is Config.Handler without its middleware.
	bareHandler Handler
	// transparent says that every middleware is known to return what the handler does, and to undo none of its work.
	transparent bool
	pace        pace
	// stalls counts the calls that seem to hang.
	stalls atomic.Int64

	// These keep a failure that repeats from filling the log.
	claiming, watching, cleaning, suspecting, recording, renewing, postponing, idling trouble

	mu          sync.Mutex
	pausedUntil time.Time
}

// NewWorker returns a worker that does nothing until [Worker.Run] or [Worker.Drain].
func NewWorker(store Store, cfg Config) (*Worker, error) {
	if store == nil {
		return nil, errors.New("outbox worker: the store is nil")
	}
	if err := cfg.validate(); err != nil {
		return nil, fmt.Errorf("outbox worker: %w", err)
	}
	if _, ok := store.(Admin); !ok && cfg.Retention != (Retention{}) {
		return nil, fmt.Errorf("outbox worker: Retention needs a store that is an Admin, which %T is not: %w", store, ErrUnsupported)
	}
	if accept := cfg.Observer.Accept; accept != nil {
		if err := accept(cfg.Subscription); err != nil {
			return nil, err
		}
	}
	w := &Worker{store: store, cfg: cfg.withDefaults(), bareHandler: cfg.Handler, wake: make(chan struct{}, 1)}
	w.transparent = true
	for _, wrap := range slices.Backward(cfg.Middleware) {
		w.cfg.Handler = wrap(w.cfg.Handler)
		w.transparent = w.transparent && onbehalf.IsTransparent(w.cfg.Handler)
	}
	w.spare = make(chan []Entry, 4*w.cfg.Concurrency)
	w.log = w.cfg.Logger.With("component", "outbox", "topic", cfg.Topic)
	if cfg.Subscription != "" {
		w.log = w.log.With("subscription", cfg.Subscription)
	}
	return w, nil
}

// Wake makes a running worker look for messages now. It does not end a [Pause].
func (w *Worker) Wake() {
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

// Run delivers messages until ctx ends, and rides out failures of the store.
// Then it lets running handlers finish for [Config.Grace], cancels the rest,
// gives their messages back with no attempt spent, and returns nil. It waits
// one more second for a cancelled handler, and then leaves it behind,
// with its keys leased until the lease expires.
func (w *Worker) Run(ctx context.Context) error {
	if !w.busy.CompareAndSwap(false, true) {
		return errors.New("outbox worker: Run was called while it is running")
	}
	defer w.busy.Store(false)

	work, release := outlast(ctx, w.cfg.Grace)
	defer release()
	var wg sync.WaitGroup
	defer wg.Wait()
	wg.Go(func() { w.watch(ctx) })
	wg.Go(func() { w.keepClean(ctx) })
	(&dispatcher{Worker: w, work: work, wg: &wg}).run(ctx)
	return nil
}

// Drain delivers what is due now, one batch after another, and returns when
// nothing is or the worker is paused. It never waits for a delay, so it suits
// tests and scheduled jobs. It then applies [Config.Retention]. Its error is
// that of the store or of ctx, never that of the handler.
//
// So that it always ends, a deferral lasts at least as long as Drain has run so far.
func (w *Worker) Drain(ctx context.Context) error {
	if !w.busy.CompareAndSwap(false, true) {
		return errors.New("outbox worker: Drain was called while it is running")
	}
	defer w.busy.Store(false)

	for start, limit := w.cfg.Now(), w.cfg.BatchSize; ctx.Err() == nil && w.pauseLeft() <= 0; {
		b, err := w.claim(ctx, true, limit)
		if err != nil {
			return err
		}
		if b.empty() && b.More {
			continue
		}
		if b.empty() {
			break
		}
		// Short deferrals could keep falling due again before the backlog has been
		// gone through. One that lasts as long as the drain has so far soon cannot.
		b.minDelay, b.draining = max(MinDelay, w.cfg.Now().Sub(start)), true
		outcomes, err := w.process(ctx, b, func() {})
		if err != nil {
			return err
		}
		limit = w.nextDrainLimit(limit, b.Ordered, outcomes)
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	return w.clean(ctx)
}

// nextDrainLimit sizes a drain's next claim by how much of the last one was tried.
// It does for a drain what stagger does for Run, whose delays would end a drain
// with messages that were due and never tried.
func (w *Worker) nextDrainLimit(limit int, ordered bool, outcomes []Outcome) int {
	tried := 0
	for _, o := range outcomes {
		if o.Pause, o.Untried = 0, false; o != (Outcome{Status: StatusPending}) {
			tried++
		}
	}
	if tried < len(outcomes) && !ordered {
		limit = tried
	}
	return min(max(2*limit, untriedAtOnce), w.cfg.BatchSize)
}

// idle waits for a wake, the next poll, or due if that is set and sooner.
func (w *Worker) idle(ctx context.Context, due time.Duration) {
	timer := time.NewTimer(min(w.cfg.PollInterval, positiveOr(due, w.cfg.PollInterval)))
	defer timer.Stop()
	select {
	case <-ctx.Done():
	case <-w.wake:
	case <-timer.C:
	}
}

// bounded returns the context for one call of the store. A call on a connection
// that has gone silent must end in time for another try within the same lease.
func (w *Worker) bounded(ctx context.Context) (context.Context, context.CancelFunc) {
	const enoughForAHealthyStore = 2 * time.Second
	return context.WithTimeout(ctx, max(w.cfg.Lease/3, min(w.cfg.Lease, enoughForAHealthyStore)))
}

func (w *Worker) claim(ctx context.Context, idle bool, limit int) (batch, error) {
	began := time.Now()
	call, cancel := w.bounded(ctx)
	defer cancel()
	var room []Entry
	select {
	case room = <-w.spare:
	default:
	}
	var keyLimit func(string) int
	if w.cfg.PerKey {
		keyLimit = w.pace.limit
	} else {
		limit = min(limit, w.pace.limit(""))
	}
	claim, err := w.store.Claim(call, ClaimRequest{
		Topic: w.cfg.Topic, Subscription: w.cfg.Subscription, Since: w.cfg.Since, Types: w.cfg.Types, Resuming: w.claimed.Load(),
		Owner: w.cfg.ID, Limit: limit, MaxBytes: w.cfg.BatchBytes, TTL: w.cfg.Lease,
		MaxAttempts: w.cfg.MaxAttempts, PerKey: w.cfg.PerKey, Ordered: w.cfg.Ordered, Idle: idle, Suspects: w.cfg.BatchSize / 4,
		Keep: positiveOr(w.cfg.Retention.Acked, math.MaxInt64), KeyRate: w.cfg.KeyRate, KeyLimit: keyLimit, Room: room,
	})
	if ctx.Err() == nil {
		w.noteClaim(ctx, claim, err)
	}
	if err != nil {
		return batch{}, err
	}
	w.claimed.Store(true)
	return batch{Claim: claim, room: room, began: began, minDelay: MinDelay}, nil
}

func (w *Worker) watch(ctx context.Context) {
	for ctx.Err() == nil {
		err := w.store.Watch(ctx, w.cfg.Topic, w.Wake)
		if ctx.Err() == nil && w.watching.failed(err) {
			w.log.WarnContext(ctx, "cannot watch for messages, so polling", "event", "watch_failed", "error", err)
		}
		_ = backoff.Sleep(ctx, time.Second)
	}
}

func (w *Worker) pause(delay time.Duration) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if until := w.cfg.Now().Add(delay); until.After(w.pausedUntil) {
		w.pausedUntil = until
	}
}

func (w *Worker) pauseLeft() time.Duration {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.pausedUntil.Sub(w.cfg.Now())
}

// outlast returns a context that ends, with errStopped, extra after ctx does.
func outlast(ctx context.Context, extra time.Duration) (context.Context, func()) {
	later, cancel := context.WithCancelCause(context.WithoutCancel(ctx))
	stop := context.AfterFunc(ctx, func() {
		_ = backoff.Sleep(later, extra)
		cancel(errStopped)
	})
	return later, func() {
		stop()
		cancel(errStopped)
	}
}
