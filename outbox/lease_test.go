package outbox_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestALeaseIsRenewedWhileItsHandlerRuns(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a")
		r.run(outbox.Config{}, takes(10*time.Minute))
		r.run(outbox.Config{}, returns(nil))
		r.after(time.Minute, "0s a")
		r.before("Renew", failWith(errDown))
		r.after(15*time.Second, "0s a")
		r.before("Renew", nil)
		r.after(time.Hour, "0s a")
		r.state("a", outbox.StatusAcked, 0)
	})
}

func TestALostLeaseCancelsItsHandler(t *testing.T) {
	for name, c := range map[string]struct {
		renew func(context.Context) error
		at    time.Duration
	}{
		"refused":     {failWith(outbox.ErrLeaseLost), 10 * time.Second},
		"unreachable": {failWith(errDown), 30 * time.Second},
		"stuck":       {hang, 30 * time.Second},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.add("a")
				r.before("Renew", c.renew)
				causes := make(chan error, 10)
				r.run(outbox.Config{}, func(ctx context.Context, _ []outbox.Delivery) error {
					err := hang(ctx)
					causes <- context.Cause(ctx)
					return err
				})
				select {
				case cause := <-causes:
					require.ErrorIs(t, cause, outbox.ErrLeaseLost)
				case <-time.After(time.Hour):
				}
				require.Equal(t, c.at, time.Since(r.start))
			})
		})
	}
}

func TestAWorkerThatLostItsLeaseRecordsNothing(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		r.before("Renew", hang)
		reports := make(chan outbox.Report, 1)
		r.run(outbox.Config{Concurrency: 1, AfterBatch: func(_ context.Context, report outbox.Report) { reports <- report }},
			func(context.Context, []outbox.Delivery) error {
				time.Sleep(time.Minute)
				return outbox.Permanent(errDown)
			})
		r.run(outbox.Config{}, returns(nil))
		require.ErrorIs(t, (<-reports).Err, outbox.ErrLeaseLost)
		r.after(0, "0s a", "30s a")
		r.state("a", outbox.StatusAcked, 0)
	})
}

func TestASuspectRunsAloneInItsWorker(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("suspect")
		for range 2 {
			time.Sleep(time.Second)
			_, err := r.Claim(t.Context(), outbox.ClaimRequest{Topic: "t", Limit: 1, TTL: time.Second, MaxAttempts: 9})
			require.NoError(t, err)
		}
		r.add("before")
		r.run(outbox.Config{}, takes(5*time.Second))
		r.after(2*time.Second, "2s before")
		r.add("after")
		r.after(time.Minute, "2s before", "7s suspect", "12s after")
	})
}

func TestStopping(t *testing.T) {
	for name, c := range map[string]struct {
		handle outbox.HandlerFunc
		took   time.Duration
		status outbox.Status
	}{
		"lets a handler finish":        {takes(4 * time.Second), 4 * time.Second, outbox.StatusAcked},
		"cancels one after the grace":  {takes(time.Hour), 10 * time.Second, outbox.StatusPending},
		"keeps what it had delivered":  {func(ctx context.Context, _ []outbox.Delivery) error { _ = hang(ctx); return nil }, 10 * time.Second, outbox.StatusAcked},
		"leaves one that ignores that": {func(context.Context, []outbox.Delivery) error { time.Sleep(time.Minute); return nil }, 11 * time.Second, outbox.StatusClaimed},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.add("running", "waiting")
				_, stop := r.run(outbox.Config{BatchSize: 1, Concurrency: 1, MaxAttempts: 1}, c.handle)
				stop()
				require.Equal(t, c.took, time.Since(r.start))
				r.state("running", c.status, 0)
				r.state("waiting", outbox.StatusPending, 0)
				r.after(time.Hour, "0s running")
			})
		})
	}
}

func TestStoppingGivesBackAClaimInFlight(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		r.before("Claim", func(context.Context) error { time.Sleep(time.Second); return nil })
		_, stop := r.run(outbox.Config{ID: "stopper"}, returns(nil))
		stop()
		r.after(0)
		require.Equal(t, "stopper", r.state("a", outbox.StatusPending, 0).ClaimedBy)
	})
}

func TestStoppingIsBoundedWhenTheStoreHangs(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		r.before("Finish", hang)
		_, stop := r.run(outbox.Config{}, returns(nil))
		stop()
		require.Equal(t, 13*time.Second, time.Since(r.start))
	})
}

// The last handler's wake can be used up by the claim that learns of the suspect.
func TestASuspectIsClaimedAgainIfTheWorkerFellIdleMeanwhile(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		store := &aloneOnce{rig: r}
		worker, err := outbox.NewWorker(store, outbox.Config{Topic: "t", Handler: returns(nil), PollInterval: time.Hour})
		require.NoError(t, err)
		r.before("Watch", hang)
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, worker.Run(ctx))
		r.state("a", outbox.StatusAcked, 0)
	})
}

type aloneOnce struct {
	*rig
	said bool
}

func (s *aloneOnce) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if !s.said {
		s.said = true
		return outbox.Claim{Alone: true}, nil
	}
	return s.rig.Claim(ctx, req)
}
