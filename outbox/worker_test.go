package outbox_test

import (
	"context"
	"errors"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

var errDown = errors.New("it is down")

func TestEnqueueWakesAndFullBatchesFollowAtOnce(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.run(outbox.Config{BatchSize: 2, Concurrency: 1}, returns(nil))
		r.after(time.Minute)
		r.add("a", "b", "c", "d", "e")
		r.after(0, "1m0s a b", "1m0s c d", "1m0s e")
	})
}

func TestPollAndWakeBackUpALostWatch(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.before("Watch", failWith(errDown))
		worker, _ := r.run(outbox.Config{PollInterval: time.Minute}, returns(nil))
		r.add("polled")
		r.after(time.Minute, "1m0s polled")
		r.add("woken")
		worker.Wake()
		r.after(time.Second/2, "1m0s polled", "1m0s woken")

		r.add("watched")
		r.before("Watch", nil)
		r.after(time.Second, "1m0s polled", "1m0s woken", "1m1s watched")
	})
}

func TestAnIdleWorkerOnlyPolls(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		claims := make(chan struct{}, 1000)
		r.before("Claim", func(context.Context) error { claims <- struct{}{}; return nil })
		r.run(outbox.Config{PollInterval: time.Second}, returns(nil))
		r.after(time.Minute)
		require.InDelta(t, 61, len(claims), 1)
	})
}

func TestRetriesBackOffUntilDead(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		r.run(outbox.Config{MaxAttempts: 4}, func(_ context.Context, batch []outbox.Delivery) error {
			if batch[0].LastAttempt != (batch[0].Attempt == 4) {
				t.Errorf("attempt %d has LastAttempt %v", batch[0].Attempt, batch[0].LastAttempt)
			}
			return errDown
		})
		r.after(time.Hour, "0s a", "1s a", "3s a", "7s a")
		require.Equal(t, outbox.ReasonExhausted, r.state("a", outbox.StatusDead, 4).Reason)
	})
}

func TestPerKeyClaimsOnlyForFreeSlots(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a/1", "b/1", "c/1", "a/2")
		r.run(outbox.Config{PerKey: true, Concurrency: 2}, takes(time.Second))
		r.after(0, "0s a/1 a/2", "0s b/1")
		r.state("c/1", outbox.StatusPending, 0)
		r.after(time.Second, "0s a/1 a/2", "0s b/1", "1s c/1")
	})
}

func TestAMessageForALeasedKeyFollowsAtOnce(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a/1")
		r.run(outbox.Config{PerKey: true}, takes(5*time.Second))
		r.after(time.Second, "0s a/1")
		r.add("a/2", "b/1")
		r.after(time.Minute, "0s a/1", "1s b/1", "5s a/2")
	})
}

func TestPauseStopsTheWholeWorker(t *testing.T) {
	for _, pause := range []func() error{
		func() error { return outbox.Pause(time.Minute, errDown) },
		func() error { return outbox.PauseUntil(time.Now().Add(time.Minute), errDown) },
	} {
		bubble(t, func(_ *testing.T, r *rig) {
			r.add("a")
			worker, _ := r.run(outbox.Config{}, once(pause()))
			r.add("b")
			worker.Wake()
			r.after(time.Hour, "0s a", "1m0s a b")
			r.state("a", outbox.StatusAcked, 0)
		})
	}
}

func TestADeferralIsNeverEarlyOnASkewedClock(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		slow := func() time.Time { return time.Now().Add(-time.Hour) }
		r.add("a")
		r.run(outbox.Config{Now: slow}, once(outbox.DeferUntil(slow().Add(time.Minute), nil)))
		r.after(time.Hour, "0s a", "1m0s a")
	})
}

func TestTheWorkerRidesOutTheStore(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a")
		r.before("Claim", failWith(errDown))
		r.before("Finish", failWith(errDown))
		r.run(outbox.Config{}, returns(nil))
		r.after(2500 * time.Millisecond)
		r.before("Claim", nil)
		r.after(10*time.Second, "3s a")
		r.state("a", outbox.StatusClaimed, 0)
		r.before("Finish", nil)
		r.after(time.Hour, "3s a")
		r.state("a", outbox.StatusAcked, 0)
	})
}

func TestDrain(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a", "b", "c")
		worker := r.worker(outbox.Config{BatchSize: 2}, once(errDown))
		require.NoError(t, worker.Drain(t.Context()))
		require.Equal(t, r.start, time.Now())
		r.after(time.Second, "0s a b", "0s c")

		require.NoError(t, r.worker(outbox.Config{BatchSize: 1}, returns(outbox.Pause(time.Hour, nil))).Drain(t.Context()))
		r.after(0, "0s a b", "0s c", "1s a")

		r.before("Claim", failWith(errDown))
		require.ErrorIs(t, worker.Drain(t.Context()), errDown)
	})
}

func TestAWorkerRunsOnceAtATime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		worker, stop := r.run(outbox.Config{}, returns(nil))
		require.ErrorContains(t, worker.Run(t.Context()), "running")
		require.ErrorContains(t, worker.Drain(t.Context()), "running")
		stop()
		require.NoError(t, worker.Drain(t.Context()))
	})
}

func TestBadConfig(t *testing.T) {
	for cause, spoil := range map[string]func(*outbox.Config){
		"topic is empty": func(c *outbox.Config) { c.Topic = "" },
		"NUL":            func(c *outbox.Config) { c.ID = "\x00" },
		"handler is nil": func(c *outbox.Config) { c.Handler = nil },
		"Concurrency":    func(c *outbox.Config) { c.Concurrency = -1 },
		"Grace":          func(c *outbox.Config) { c.Grace = -1 },
		"not seconds":    func(c *outbox.Config) { c.Lease = 30 },
		"over the limit": func(c *outbox.Config) { c.BatchSize = outbox.MaxBatchSize + 1 },
	} {
		cfg := outbox.Config{Topic: "t", Handler: returns(nil)}
		spoil(&cfg)
		_, err := outbox.NewWorker(memstore.New(memstore.Config{}), cfg)
		require.ErrorContains(t, err, cause)
	}
}

func TestClaimsOverlapOnlyWhileBatchesComeFull(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var claims atomic.Int64
		r.before("Claim", func(context.Context) error {
			claims.Add(1)
			time.Sleep(time.Second)
			return nil
		})
		r.add("a", "b", "c", "d", "e")
		r.run(outbox.Config{BatchSize: 1, Concurrency: 3}, returns(nil))
		time.Sleep(3 * time.Second)
		synctest.Wait()
		stats, err := r.Stats(t.Context(), "t")
		require.NoError(t, err)
		require.Zero(t, stats.Pending, "two claims in turn, then three at once")

		time.Sleep(time.Minute)
		before := claims.Load()
		time.Sleep(time.Hour)
		require.Equal(t, before, claims.Load())
	})
}
