package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestADeferralHasALeastDelay(t *testing.T) {
	for name, err := range map[string]func() error{
		"defer":       func() error { return outbox.Defer(0, nil) },
		"defer until": func() error { return outbox.DeferUntil(time.Now().Add(-time.Second), nil) },
		"pause":       func() error { return outbox.PauseUntil(time.Now().Add(-time.Second), nil) },
		"pause key":   func() error { return outbox.PauseKeyUntil(time.Now(), nil) },
		"none tried":  func() error { return outbox.ErrNotTried },
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(_ *testing.T, r *rig) {
				r.add("k/1")
				calls := 0
				r.run(outbox.Config{}, func(context.Context, []outbox.Delivery) error {
					if calls++; calls > 10 {
						return nil // A tight loop would otherwise never let the bubble's time pass.
					}
					return err()
				})
				r.after(250*time.Millisecond, "0s k/1", "100ms k/1", "200ms k/1")
			})
		})
	}
}

func TestDrainEndsThoughDeferralsFallDueMeanwhile(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add(numbered("m", 10)...)
		ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
		defer cancel()
		require.NoError(t, r.worker(outbox.Config{BatchSize: 1}, func(_ context.Context, batch []outbox.Delivery) error {
			if time.Sleep(time.Second); batch[0].ID == "m9" {
				return nil
			}
			return outbox.Defer(0, nil)
		}).Drain(ctx))
		r.state("m9", outbox.StatusAcked, 0)
	})
}

func TestJoinedVerdicts(t *testing.T) {
	const retried, dead, held, deferred = "pending true 1s", "dlq true 0s", "held false 0s", "pending false 1h0m0s"
	permanent, hold, later := outbox.Permanent(errDown), outbox.Hold("x", nil), outbox.Defer(time.Hour, nil)
	for name, c := range map[string]struct {
		err         error
		many, alone string
	}{
		"permanent and plain": {errors.Join(permanent, context.DeadlineExceeded), retried, dead},
		"plain and permanent": {errors.Join(errDown, permanent), retried, dead},
		"wrapped join":        {outbox.WithCode("c", fmt.Errorf("send: %w", errors.Join(permanent, errDown))), retried, dead},
		"all permanent":       {errors.Join(permanent, errors.Join(permanent)), dead, dead},
		"permanent of a join": {outbox.Permanent(errors.Join(errDown, later)), dead, dead},
		"wrapped":             {fmt.Errorf("send: %w", permanent), dead, dead},
		"labelled":            {fmt.Errorf("%w: %w", errDown, permanent), dead, dead},
		"labelled twice":      {fmt.Errorf("%w: %w", permanent, later), deferred, dead},
		"plain and defer":     {errors.Join(errDown, later), deferred, deferred},
		"permanent and hold":  {errors.Join(permanent, hold), held, dead},
		"hold and defer":      {errors.Join(hold, later), deferred, held},
		"short and long":      {errors.Join(outbox.PauseKey(time.Minute, nil), outbox.PauseKey(time.Hour, nil)), deferred, "pending false 1m0s"},
		"not tried and defer": {errors.Join(outbox.ErrNotTried, later), deferred, "pending false 100ms"},
		"not tried and plain": {errors.Join(errDown, outbox.ErrNotTried), retried, "pending false 100ms"},
		"defer and pause":     {errors.Join(outbox.Defer(time.Minute, nil), outbox.Pause(time.Hour, nil)), deferred, "pending false 1m0s"},
	} {
		t.Run(name, func(t *testing.T) {
			verdict := func(err error, ids ...string) (got string) {
				bubble(t, func(t *testing.T, r *rig) {
					r.add(ids...)
					cfg := outbox.Config{AfterBatch: func(_ context.Context, report outbox.Report) {
						o := report.Outcomes[0]
						got = fmt.Sprint(o.Status, " ", o.Spent, " ", o.Delay)
					}}
					require.NoError(t, r.worker(cfg, returns(err)).Drain(t.Context()))
				})
				return got
			}
			require.Equal(t, c.many, verdict(c.err, "a", "b", "c"))
			require.Equal(t, c.alone, verdict(c.err, "a"))
			require.Equal(t, c.alone, verdict(outbox.Results{"a": c.err}, "a", "b"), "a result is about one message")
		})
	}
}

func TestTheObserverTellsDeferralsFromFailures(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		counts := map[string]int{}
		count := func(name string) func(int) { return func(n int) { counts[name] += n } }
		var lags []time.Duration
		r.add("a", "b", "c", "d", "e", "f")
		time.Sleep(time.Minute)
		worker := r.worker(outbox.Config{Observer: outbox.Observer{
			Succeeded: count("succeeded"), Failed: count("failed"), Deferred: count("deferred"), Dead: count("dead"),
			Lag: func(lag time.Duration) { lags = append(lags, lag) },
		}}, once(outbox.Results{
			"a": outbox.Defer(time.Hour, errDown), "b": outbox.Hold("x", nil), "c": errDown, "d": outbox.Permanent(nil), "e": outbox.ErrNotTried,
		}))
		require.NoError(t, worker.Drain(t.Context()))
		require.Equal(t, map[string]int{"succeeded": 2, "failed": 2, "deferred": 2, "dead": 1}, counts)
		require.Equal(t, []time.Duration{time.Minute, time.Minute}, lags)
	})
}
