package dedupe

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/internal/keepalive"
	"github.com/patrolsync/patrolsync/outbox/dedupe/internal/mark"
	"github.com/patrolsync/patrolsync/outbox/kv"
)

// settleTimeout bounds the write that ends a reservation.
const settleTimeout = 5 * time.Second

var (
	// ErrInProgress means that another delivery of the event is being processed,
	// and may yet fail. Do not acknowledge this one: have it delivered again.
	ErrInProgress = errors.New("the event is being processed")
	// ErrReservationLost is the [context.Cause] of the context that
	// [Deduper.Once] gives its function, once another delivery may have begun.
	ErrReservationLost = errors.New("the event's reservation was lost")
)

// Store keeps the marks. Any [kv.Store] is one, but a deduper always gives a ttl.
// A store that forgets a mark before it expires lets a duplicate through.
type Store interface{ kv.Store }

// Config sets up a [Deduper]. Its zero value works.
type Config struct {
	// TTL is how long an event is remembered. It must outlast every redelivery,
	// a redrive included. The default is 168 h.
	TTL time.Duration
	// Lease is the longest that a crash inside Once delays the event. It is
	// renewed while the function runs. The default is 30 s.
	Lease time.Duration
	// Logger hears of marks that could not be stored. The default discards.
	Logger *slog.Logger
}

// Deduper is safe for concurrent use. Any number may share a store.
//
// A consumer is a name with no colon, shared by the replicas that do one job.
// Each consumer has its own marks.
type Deduper struct {
	store Store
	cfg   Config
}

// New returns a deduper that keeps its marks in store.
func New(store Store, cfg Config) *Deduper {
	cfg.TTL = cmp.Or(max(cfg.TTL, 0), mark.DefaultTTL)
	cfg.Lease = cmp.Or(max(cfg.Lease, 0), 30*time.Second)
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("component", "dedupe")
	return &Deduper{store: store, cfg: cfg}
}

// CheckAndMarkProcessed marks the event for ttl, or for [Config.TTL] if that is
// 0, in one atomic step, and reports whether it was marked already. A crash or
// a failure after it loses the effect: every redelivery counts as processed.
// Use [Deduper.Once] unless a repeat is worse than a loss.
func (d *Deduper) CheckAndMarkProcessed(ctx context.Context, consumer, eventID string, ttl time.Duration) (already bool, err error) {
	key, err := mark.Key(consumer, eventID)
	if err != nil {
		return false, err
	}
	if ttl, err = mark.TTL(ttl, d.cfg.TTL); err != nil {
		return false, err
	}
	return d.take(ctx, key, []byte(mark.Done), ttl)
}

// Once runs fn unless the event was processed already, and marks it only if fn
// returns nil. An error, which Once returns, or a panic frees the event at once,
// and a crash frees it after [Config.Lease]. While fn runs, other deliveries get
// [ErrInProgress].
//
// Acknowledge the event exactly when err is nil. If fn succeeds and the mark
// cannot be stored, that is logged and err is nil, since asking for another
// delivery would repeat the effect.
func (d *Deduper) Once(ctx context.Context, consumer, eventID string, fn func(context.Context) error) (already bool, err error) {
	key, err := mark.Key(consumer, eventID)
	if err != nil {
		return false, err
	}
	token, began := []byte("reserved:"+rand.Text()), time.Now()
	if already, err := d.take(ctx, key, token, d.cfg.Lease); already || err != nil {
		if err != nil && !errors.Is(err, ErrInProgress) {
			d.free(ctx, key, token) // The store may have acted before the failure.
		}
		return already, err
	}

	reserved, cancel := context.WithCancelCause(ctx)
	stopRenewing := keepalive.Start(ctx, began, d.cfg.Lease,
		func(ctx context.Context) (bool, error) {
			renewed, err := d.store.CompareAndSwap(ctx, key, token, token, d.cfg.Lease)
			return renewed || err != nil, err
		},
		func() { cancel(ErrReservationLost) })
	succeeded := false
	defer func() {
		cancel(nil)
		stopRenewing()
		if !succeeded {
			d.free(ctx, key, token)
		} else if err := d.finish(ctx, key, token); err != nil {
			d.cfg.Logger.ErrorContext(ctx, "cannot mark an event, so a redelivery would repeat its effect",
				"event", "mark_failed", "consumer", consumer, "event_id", eventID, "error", err)
		}
	}()
	err = fn(reserved)
	succeeded = err == nil
	return false, err
}

// take stores value if the key is free, and otherwise says what holds it.
func (d *Deduper) take(ctx context.Context, key string, value []byte, ttl time.Duration) (already bool, err error) {
	for {
		taken, err := d.store.CompareAndSwap(ctx, key, nil, value, ttl)
		var held []byte
		if err == nil && !taken {
			held, err = d.store.Get(ctx, key)
		}
		switch {
		case err != nil:
			return false, fmt.Errorf("dedupe: %w", err)
		case taken:
			return false, nil
		case string(held) == mark.Done:
			return true, nil
		case len(held) > 0:
			return false, ErrInProgress
		}
	}
}

// finish marks the event even if the reservation was lost: the effect has happened.
func (d *Deduper) finish(ctx context.Context, key string, held []byte) error {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	for {
		swapped, err := d.store.CompareAndSwap(ctx, key, held, []byte(mark.Done), d.cfg.TTL)
		if swapped {
			return nil
		}
		if err == nil {
			if held, err = d.store.Get(ctx, key); err == nil {
				continue
			}
		}
		if backoff.Sleep(ctx, 100*time.Millisecond) != nil {
			return err
		}
	}
}

func (d *Deduper) free(ctx context.Context, key string, token []byte) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), settleTimeout)
	defer cancel()
	_, _ = d.store.CompareAndSwap(ctx, key, token, nil, 0) // If this fails, the reservation expires.
}
