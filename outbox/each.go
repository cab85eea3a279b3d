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
// attempt spent. The worker then claims smaller batches. With [Config.PerKey], a
// slow key thus leaves its slot to the next key. A call that panics or hangs
// affects only its own message and key.
//
// If one message takes over a second, the messages of other keys leave the batch and
// go on, provided that this handler is the worker's own [Config.Handler]. Those that were
// delivered before it are acked then too, unless a middleware could still undo them.
// Neither [AroundEach] nor tracing can.
func Each(f MessageFunc) Handler { return each(f) }

type each MessageFunc

type (
	deliveryKey struct{}
	aroundKey   struct{}
)

func (e each) Handle(ctx context.Context, batch []Delivery) error {
	ctx, f := e.wrapped(ctx)
	k := &walk{batch: batch, f: guarded(f), results: Results{}, failedKeys: map[string]bool{}}
	c, underWorker := ctx.Value(callKey{}).(*call)
	if underWorker {
		k.startSlice(ctx, c.Worker)
	}
	if _, nested := DeliveryFrom(ctx); underWorker && !nested {
		return k.runFor(ctx, c)
	}
	k.call = &call{} // Nobody follows it.
	k.run(ctx)
	return k.end()
}

// A walk is one pass of [Each] over a batch.
type walk struct {
	batch []Delivery
	f     MessageFunc
	// own says that Each, or a router that is built on it, is the worker's own handler.
	own bool
	// slice is how long after began it goes on starting messages by the clock now, or 0 for as long as it takes.
	slice time.Duration
	began time.Time
	now   func() time.Time

	// The lock of call guards the rest.
	call *call
	// next is the place of the message that is running, or comes next.
	next, started             int
	running, stopped, expired bool
	results                   Results
	failedKeys                map[string]bool
}

func (k *walk) startSlice(ctx context.Context, w *Worker) {
	// Code that wraps an event.Router may take messages that were given back for a
	// failure. It would then fail every batch that outlasts the slice.
	caller := onbehalf.Handler(ctx)
	if caller != nil && caller != any(w.bareHandler) {
		return
	}
	_, bare := w.bareHandler.(each)
	k.own, k.slice, k.now, k.began = bare || caller != nil, eachSlice, w.cfg.Now, w.cfg.Now()
	if timeout := w.cfg.HandlerTimeout; timeout > 0 {
		// The timeout is the batch's, and a message that started late would be blamed for it.
		k.slice = min(k.slice, timeout/10)
	}
}

// runFor walks in a goroutine of its own, so that it can outlive a call of f that ends the goroutine, and leave one that never returns.
func (k *walk) runFor(ctx context.Context, c *call) error {
	c.mu.Lock()
	k.call, c.walks = c, append(c.walks, k)
	c.mu.Unlock()
	for finished := false; !finished; {
		ended := make(chan bool, 1)
		go func() {
			returned := false
			defer func() { ended <- returned }()
			k.run(ctx)
			returned = true
		}()
		select {
		case finished = <-ended:
		case <-c.leave:
			return k.end()
		}
		if !finished {
			k.record(errGoexit)
		}
	}
	k.notePace()
	return k.end()
}

func (k *walk) run(ctx context.Context) {
	for k.start(ctx) {
		d := k.batch[k.next]
		err := k.f(context.WithValue(ctx, deliveryKey{}, d), d)
		if inner, ok := asResults(err); ok && len(inner) <= 1 { // f has passed d on to a Handler.
			if result, known := inner[d.ID]; known || len(inner) == 0 {
				err = result
			}
		}
		k.record(err)
	}
}

// start moves on to the next message that may run, and reports whether there is one.
func (k *walk) start(ctx context.Context) bool {
	k.call.mu.Lock()
	defer k.call.mu.Unlock()
	for ; k.next < len(k.batch) && !k.stopped && !k.expired && ctx.Err() == nil; k.next++ {
		d := &k.batch[k.next]
		if !k.failedKeys[d.Key] && !k.call.released[d.ID] {
			k.running, k.call.movedAt = true, time.Now()
			k.started++
			return true
		}
		k.results[d.ID] = ErrNotTried
	}
	return false
}

// record takes the result of the message that was running.
func (k *walk) record(err error) {
	v, expired := firstVerdict(err), k.slice > 0 && k.now().Sub(k.began) >= k.slice
	k.call.mu.Lock()
	defer k.call.mu.Unlock()
	if k.stopped { // The walk has ended without it.
		return
	}
	if d := &k.batch[k.next]; err != nil {
		k.results[d.ID], k.failedKeys[d.Key] = err, d.Key != ""
	}
	k.next++
	k.running, k.stopped, k.expired = false, v != nil && v.pause == pauseWorker, expired
}

// end returns the results. A message that is still running counts as not tried.
func (k *walk) end() error {
	k.call.mu.Lock()
	defer k.call.mu.Unlock()
	k.stopped = true
	for i := k.next; i < len(k.batch); i++ {
		k.results[k.batch[i].ID] = ErrNotTried
	}
	if len(k.results) == 0 {
		return nil
	}
	return k.results
}

// notePace sizes the worker's next batches. A part of a batch cannot shrink them, since other parts may run beside it.
func (k *walk) notePace() {
	if k.slice == 0 || k.started == 0 {
		return
	}
	key := ""
	if k.call.cfg.PerKey {
		key = k.batch[0].Key
	}
	if !k.expired || k.next == len(k.batch) {
		k.call.pace.keptUp(key, k.started, k.now().Sub(k.began), k.slice)
	} else if len(k.batch) == len(k.call.batch.Lease.Entries) {
		k.call.pace.ranOut(key, k.started)
	}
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
		if c, ok := ctx.Value(callKey{}).(*call); ok {
			return c.guard(ctx, func() error { return f(ctx, d) })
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
