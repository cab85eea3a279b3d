package outboxtest

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func workerCases() []storeCase {
	return []storeCase{
		{"racing workers", race(outbox.Config{BatchSize: 7})},
		{"racing workers, per key", race(outbox.Config{BatchSize: 3, PerKey: true})},
		{"racing workers, ordered", race(outbox.Config{BatchSize: 7, Ordered: true})},
	}
}

const (
	raceKeys   = 6
	racePerKey = 25
)

// race runs three workers against a producer for each key. Nothing polls, so a
// lost wake or a stranded message shows as a timeout.
func race(cfg outbox.Config) func(*fixture) {
	return func(f *fixture) {
		judge := &referee{f: f, leased: map[string]bool{}, delivered: map[string][]string{}, done: make(chan struct{})}
		cfg.Topic, cfg.Handler, cfg.PollInterval, cfg.Lease = f.topic, judge, time.Hour, time.Hour
		cfg.Backoff = func(int) time.Duration { return time.Millisecond }
		cfg.Logger = slog.New(slog.NewTextHandler(failWriter{f}, &slog.HandlerOptions{Level: slog.LevelError}))
		judge.ordered = cfg.Ordered

		ctx, stop := context.WithCancel(f.t.Context())
		var wg sync.WaitGroup
		defer wg.Wait()
		defer stop()
		for range 3 {
			worker, err := outbox.NewWorker(f.store, cfg)
			require.NoError(f.t, err)
			wg.Go(func() { assert.NoError(f.t, worker.Run(ctx)) })
		}
		want := map[string][]string{"": numbered("none", racePerKey)}
		for _, key := range numbered("key", raceKeys-1) {
			want[key] = numbered(key+"/", racePerKey)
		}
		for _, ids := range want {
			wg.Go(func() {
				for _, id := range ids {
					assert.NoError(f.t, f.store.Enqueue(f.t.Context(), f.message(id)))
				}
			})
		}

		await(f.t, judge.done, "every delivery")
		stop()
		wg.Wait()
		for key, ids := range want {
			require.ElementsMatch(f.t, ids, judge.delivered[key])
			if cfg.Ordered && key != "" {
				require.Equal(f.t, ids, judge.delivered[key])
			}
		}
		require.Len(f.t, listAll(f.t, f.store, f.topic, outbox.Query{Status: outbox.StatusAcked}), raceKeys*racePerKey)
	}
}

// failWriter fails the test if a worker logs an error, such as a deadlock that it would retry.
type failWriter struct{ f *fixture }

func (w failWriter) Write(line []byte) (int, error) {
	w.f.t.Errorf("a worker logged: %s", line)
	return len(line), nil
}

// referee is a handler that fails some first attempts, and checks that it never holds a key twice.
type referee struct {
	f       *fixture
	ordered bool
	done    chan struct{}

	mu        sync.Mutex
	leased    map[string]bool
	delivered map[string][]string
	seen      int
	total     int
}

func (r *referee) Handle(_ context.Context, batch []outbox.Delivery) error {
	r.mark(batch, true)
	defer r.mark(batch, false)
	runtime.Gosched()

	r.mu.Lock()
	defer r.mu.Unlock()
	results, failed := outbox.Results{}, map[string]bool{}
	for _, d := range batch {
		if r.seen++; d.Attempt == 1 && r.seen%9 == 0 || failed[d.Key] {
			results[d.ID], failed[d.Key] = errors.New("not this time"), r.ordered && d.Key != ""
			continue
		}
		r.delivered[d.Key] = append(r.delivered[d.Key], d.ID)
		if r.total++; r.total == raceKeys*racePerKey {
			close(r.done)
		}
	}
	return results
}

func (r *referee) mark(batch []outbox.Delivery, held bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for i, d := range batch {
		if d.Key != "" && (i == 0 || d.Key != batch[i-1].Key) {
			assert.NotEqual(r.f.t, held, r.leased[d.Key], "the key %s is in two batches at once", d.Key)
			r.leased[d.Key] = held
		}
	}
}
