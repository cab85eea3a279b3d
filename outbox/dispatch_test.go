package outbox_test

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// A crowd is a handler that takes a second, and notes how its calls overlap.
type crowd struct {
	mu      sync.Mutex
	running []string
	most    int
	// beside has the messages that ran beside another.
	beside  map[string]bool
	handled []string
}

func (c *crowd) handle(_ context.Context, batch []outbox.Delivery) error {
	id := batch[0].ID
	c.mu.Lock()
	if c.running = append(c.running, id); len(c.running) > 1 {
		for _, id := range c.running {
			c.beside[id] = true
		}
	}
	c.most = max(c.most, len(c.running))
	c.mu.Unlock()
	time.Sleep(time.Second)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.running, c.handled = slices.DeleteFunc(c.running, func(other string) bool { return other == id }), append(c.handled, id)
	return nil
}

// backlog adds n messages, and gives the store's calls lengths that vary.
func (r *rig) backlog(n int) (ids []string, handler *crowd) {
	for i := range n {
		ids = append(ids, fmt.Sprint(i))
	}
	r.add(ids...)
	var calls atomic.Int64
	slowly := func(context.Context) error {
		time.Sleep(time.Duration(calls.Add(1)%7) * 10 * time.Millisecond)
		return nil
	}
	r.before("Claim", slowly)
	r.before("Finish", slowly)
	return ids, &crowd{beside: map[string]bool{}}
}

func TestABacklogFillsConcurrencyAndNeverExceedsIt(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ids, c := r.backlog(60)
		_, stop := r.run(outbox.Config{BatchSize: 1, Concurrency: 3}, c.handle)
		time.Sleep(25 * time.Second)
		stop()
		require.ElementsMatch(t, ids, c.handled)
		require.Equal(t, 3, c.most)
	})
}

func TestASuspectInABacklogRunsAlone(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("suspect")
		req := outbox.ClaimRequest{Topic: "t", Limit: 1, TTL: time.Second, MaxAttempts: 9, Idle: true}
		var last outbox.Claim
		for range 3 {
			time.Sleep(time.Second)
			var err error
			last, err = r.Claim(t.Context(), req)
			require.NoError(t, err)
		}
		require.NoError(t, r.Finish(t.Context(), last.Lease, []outbox.Outcome{{Status: outbox.StatusPending, Delay: 5 * time.Second}}))

		ids, c := r.backlog(60)
		_, stop := r.run(outbox.Config{BatchSize: 1}, c.handle)
		time.Sleep(22 * time.Second)
		stop()
		require.ElementsMatch(t, append(ids, "suspect"), c.handled)
		require.False(t, c.beside["suspect"])
		require.Less(t, slices.Index(c.handled, "suspect"), 40, "it does not wait for the backlog to end")
	})
}

func TestAStopInABacklogLosesAndRepeatsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ids, c := r.backlog(200)
		for running := time.Duration(0); len(c.handled) < len(ids); running += 170 * time.Millisecond {
			_, stop := r.run(outbox.Config{BatchSize: 1}, c.handle)
			time.Sleep(running)
			stop()
			stats, err := r.Stats(t.Context(), "t")
			require.NoError(t, err)
			assert.Zero(t, stats.Claimed)
			require.Equal(t, len(ids)-len(c.handled), stats.Pending)
		}
		require.ElementsMatch(t, ids, c.handled)
	})
}

// Claims that were in flight can show a backlog after a later one has met a suspect, which another worker then takes.
func TestConcurrencyReturnsOnceASuspectHasGoneElsewhere(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ids, c := r.backlog(80)
		store := &withSuspect{Store: r.Store}
		worker, err := outbox.NewWorker(store, outbox.Config{Topic: "t", BatchSize: 1, Concurrency: 8, Handler: outbox.HandlerFunc(c.handle)})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		require.NoError(t, worker.Run(ctx))
		require.Len(t, c.handled, len(ids))
	})
}

// withSuspect is slow to answer its third to fifth claims, and says to the next four that a suspect comes next.
type withSuspect struct {
	outbox.Store
	claims atomic.Int64
}

func (s *withSuspect) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	switch n := s.claims.Add(1); {
	case n >= 3 && n <= 5:
		time.Sleep(time.Second / 2)
	case n >= 6 && n <= 9:
		time.Sleep(time.Millisecond)
		return outbox.Claim{Alone: true}, nil
	}
	return s.Store.Claim(ctx, req)
}

func TestAConcurrencyOfOneDeliversOldestFirst(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		ids, _ := r.backlog(60)
		var handled []string
		worker, err := outbox.NewWorker(&slowToAnswer{Store: r.Store}, outbox.Config{
			Topic: "t", BatchSize: 1, Concurrency: 1,
			Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
				handled = append(handled, batch[0].ID)
				return nil
			}),
		})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Second)
		defer cancel()
		require.NoError(t, worker.Run(ctx))
		require.Equal(t, ids, handled)
	})
}

// slowToAnswer holds each claim back for a time that varies, after the claim has its messages.
type slowToAnswer struct {
	outbox.Store
	claims atomic.Int64
}

func (s *slowToAnswer) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	defer time.Sleep(time.Duration(3-s.claims.Add(1)%3) * 10 * time.Millisecond)
	return s.Store.Claim(ctx, req)
}
