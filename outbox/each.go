package outbox

import (
	"context"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox/internal/onbehalf"
)

// eachSlice is how long [Each] goes on starting messages of one batch.
const eachSlice = 250 * time.Millisecond

// MessageFunc delivers one message. Its error means what a [Handler]'s does.
type MessageFunc func(ctx context.Context, d Delivery) error

// Each returns a handler that calls f for one message after another, and gives
// each its own outcome. Once a message has failed, the rest of its key are
// [ErrNotTried], and so is the rest of the batch after a [Pause].
//
// Under a worker it starts no message later than 250 ms into a batch, or a tenth
// of [Config.HandlerTimeout] if that is less, and gives the rest back with no
// attempt spent. With [Config.PerKey], a slow key thus leaves its slot to the next
// key. A panic fails only its own message.
func Each(f MessageFunc) Handler { return each(f) }

type each MessageFunc

type (
	deliveryKey struct{}
	aroundKey   struct{}
)

func (e each) Handle(ctx context.Context, batch []Delivery) error {
	ctx, f := e.wrapped(ctx)
	expired := startSlice(ctx)

	results, failedKeys, stopped := Results{}, map[string]bool{}, false
	for _, d := range batch {
		if stopped || failedKeys[d.Key] || ctx.Err() != nil {
			results[d.ID] = ErrNotTried
			continue
		}
		err := guarded(f)(context.WithValue(ctx, deliveryKey{}, d), d)
		if inner, ok := asResults(err); ok && len(inner) <= 1 { // f has passed d on to a Handler.
			if result, known := inner[d.ID]; known || len(inner) == 0 {
				err = result
			}
		}
		if err != nil {
			results[d.ID], failedKeys[d.Key] = err, d.Key != ""
		}
		v := firstVerdict(err)
		stopped = v != nil && v.pause == pauseWorker || expired()
	}
	if len(results) == 0 {
		return nil
	}
	return results
}

// startSlice returns a function that reports whether it is too late to start another message.
func startSlice(ctx context.Context) (expired func() bool) {
	w, ok := ctx.Value(workerKey{}).(*Worker)
	// Code that wraps an event.Router may take messages that were given back for a
	// failure. It would then fail every batch that outlasts the slice.
	if caller := onbehalf.Handler(ctx); !ok || caller != nil && caller != any(w.bareHandler) {
		return func() bool { return false }
	}
	slice := eachSlice
	if timeout := w.cfg.HandlerTimeout; timeout > 0 {
		// The timeout is the batch's, and a message that started late would be blamed for it.
		slice = min(slice, timeout/10)
	}
	end := w.cfg.Now().Add(slice)
	return func() bool { return !w.cfg.Now().Before(end) }
}

// wrapped applies the functions that [AroundEach] has left in ctx. It returns a
// context without them, so that an Each inside this one does not apply them again.
func (e each) wrapped(ctx context.Context) (context.Context, MessageFunc) {
	f := MessageFunc(e)
	wrappers, ok := ctx.Value(aroundKey{}).([]func(MessageFunc) MessageFunc)
	if !ok {
		return ctx, f
	}
	f = guarded(f) // So that the wrappers see a panic as an error.
	for _, wrap := range slices.Backward(wrappers) {
		f = wrap(f)
	}
	return context.WithValue(ctx, aroundKey{}, nil), f
}

func guarded(f MessageFunc) MessageFunc {
	return func(ctx context.Context, d Delivery) error {
		if w, ok := ctx.Value(workerKey{}).(*Worker); ok {
			return w.guard(ctx, func() error { return f(ctx, d) })
		}
		return f(ctx, d)
	}
}

// DeliveryFrom returns the message that [Each] is delivering under ctx. It lets
// code that is given only a payload, such as the function of an event.Router,
// read the headers, tenant, key and attempt.
func DeliveryFrom(ctx context.Context) (Delivery, bool) {
	d, ok := ctx.Value(deliveryKey{}).(Delivery)
	return d, ok
}
