package outbox_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// rig is a store in a synctest bubble. It records each call of a handler as
// "<time since the start> <ids>", and its store fails when it is told to.
type rig struct {
	*memstore.Store
	t     *testing.T
	start time.Time

	mu     sync.Mutex
	calls  []string
	faults map[string]func(context.Context) error
}

func bubble(t *testing.T, test func(*testing.T, *rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		test(t, &rig{Store: memstore.New(memstore.Config{}), t: t, start: time.Now(), faults: map[string]func(context.Context) error{}})
	})
}

// before runs f ahead of each call of a method of the store. An error replaces the call.
func (r *rig) before(method string, f func(context.Context) error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.faults[method] = f
}

func (r *rig) fault(ctx context.Context, method string) error {
	r.mu.Lock()
	f := r.faults[method]
	r.mu.Unlock()
	if f == nil {
		return nil
	}
	return f(ctx)
}

func (r *rig) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if err := r.fault(ctx, "Claim"); err != nil {
		return outbox.Claim{}, err
	}
	return r.Store.Claim(ctx, req)
}

func (r *rig) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	if err := r.fault(ctx, "Renew"); err != nil {
		return err
	}
	return r.Store.Renew(ctx, lease, ttl)
}

func (r *rig) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	if err := r.fault(ctx, "Finish"); err != nil {
		return err
	}
	return r.Store.Finish(ctx, lease, outcomes)
}

func (r *rig) Watch(ctx context.Context, topic string, wake func()) error {
	if err := r.fault(ctx, "Watch"); err != nil {
		return err
	}
	return r.Store.Watch(ctx, topic, wake)
}

func (r *rig) Cleanup(ctx context.Context, topic string, keep outbox.Retention) (int, error) {
	if err := r.fault(ctx, "Cleanup"); err != nil {
		return 0, err
	}
	return r.Store.Cleanup(ctx, topic, keep)
}

func failWith(err error) func(context.Context) error {
	return func(context.Context) error { return err }
}

func hang(ctx context.Context) error {
	<-ctx.Done()
	return ctx.Err()
}

// add enqueues a message for each id. One such as "a/1" has the key "a".
func (r *rig) add(ids ...string) {
	messages := make([]outbox.Message, len(ids))
	for i, id := range ids {
		messages[i] = outbox.Message{ID: id, Topic: "t", Payload: []byte(`"secret"`)}
		if key, _, ok := strings.Cut(id, "/"); ok {
			messages[i].Key = key
		}
	}
	require.NoError(r.t, r.Enqueue(r.t.Context(), messages...))
}

func (r *rig) worker(cfg outbox.Config, handle outbox.HandlerFunc) *outbox.Worker {
	cfg.Topic = "t"
	if cfg.PollInterval == 0 {
		cfg.PollInterval = 24 * time.Hour
	}
	if cfg.Backoff == nil {
		cfg.Backoff = outbox.Exponential{Rand: func() float64 { return 0 }}.Delay
	}
	if cfg.Logger == nil {
		cfg.Logger = slog.New(slog.DiscardHandler)
	}
	recorded := outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
		call := time.Since(r.start).String()
		for _, d := range batch {
			call += " " + d.ID
		}
		r.mu.Lock()
		r.calls = append(r.calls, call)
		r.mu.Unlock()
		return handle(ctx, batch)
	})
	if cfg.Handler == nil {
		cfg.Handler = recorded
	}
	worker, err := outbox.NewWorker(r, cfg)
	require.NoError(r.t, err)
	return worker
}

// run starts a worker. stop returns once Run has.
func (r *rig) run(cfg outbox.Config, handle outbox.HandlerFunc) (worker *outbox.Worker, stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	worker, done := r.worker(cfg, handle), make(chan struct{})
	go func() {
		defer close(done)
		assert.NoError(r.t, worker.Run(ctx))
	}()
	stop = func() {
		cancel()
		<-done
	}
	r.t.Cleanup(stop)
	synctest.Wait()
	return worker, stop
}

// after lets virtual time pass, and requires these calls so far.
func (r *rig) after(d time.Duration, want ...string) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	r.mu.Lock()
	defer r.mu.Unlock()
	require.ElementsMatch(r.t, want, r.calls)
}

func (r *rig) state(id string, status outbox.Status, attempts int) outbox.Entry {
	r.t.Helper()
	entries, err := r.Lookup(r.t.Context(), "t", id)
	require.NoError(r.t, err)
	require.Equal(r.t, status, entries[id].Status, id)
	require.Equal(r.t, attempts, entries[id].Attempts, id)
	return entries[id]
}

func (r *rig) statuses(ids ...string) (all []outbox.Status) {
	entries, err := r.Lookup(r.t.Context(), "t", ids...)
	require.NoError(r.t, err)
	for _, id := range ids {
		all = append(all, entries[id].Status)
	}
	return all
}

func returns(err error) outbox.HandlerFunc {
	return func(context.Context, []outbox.Delivery) error { return err }
}

// takes is a handler that succeeds after d, unless its context ends.
func takes(d time.Duration) outbox.HandlerFunc {
	return func(ctx context.Context, _ []outbox.Delivery) error {
		select {
		case <-time.After(d):
			return nil
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// once returns err from its first call, and then succeeds.
func once(err error) outbox.HandlerFunc {
	errs := make(chan error, 1)
	errs <- err
	close(errs)
	return func(context.Context, []outbox.Delivery) error { return <-errs }
}
