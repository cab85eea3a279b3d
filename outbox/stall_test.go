package outbox_test

import (
	"context"
	"log"
	"log/slog"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// A snag is a function for Each that ignores its context, and hangs on one message until it is freed.
type snag struct {
	id   string
	wait chan struct{}
	free func()

	mu      sync.Mutex
	started []string
}

func (r *rig) snag(id string) *snag {
	s := &snag{id: id, wait: make(chan struct{})}
	s.free = sync.OnceFunc(func() { close(s.wait) })
	r.t.Cleanup(s.free)
	return s
}

func (s *snag) send(_ context.Context, d outbox.Delivery) error {
	s.mu.Lock()
	s.started = append(s.started, d.ID)
	s.mu.Unlock()
	if d.ID == s.id {
		<-s.wait
	}
	return map[string]error{"bad": outbox.Permanent(nil)}[d.ID]
}

func (s *snag) starts() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Join(slices.Sorted(slices.Values(s.started)), " ")
}

func opaque(next outbox.Handler) outbox.Handler { return outbox.HandlerFunc(next.Handle) }

func TestTheRestOfABatchGoesOnWhileOneMessageHangs(t *testing.T) {
	around := outbox.AroundEach(func(next outbox.MessageFunc) outbox.MessageFunc { return next })
	for name, c := range map[string]struct {
		middleware []outbox.Middleware
		done, bad  outbox.Status
	}{
		"no middleware":                  {nil, outbox.StatusAcked, outbox.StatusDead},
		"AroundEach":                     {[]outbox.Middleware{around}, outbox.StatusAcked, outbox.StatusDead},
		"one that may undo the messages": {[]outbox.Middleware{around, opaque}, outbox.StatusClaimed, outbox.StatusClaimed},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				var (
					log                     journal
					stalled, acks, reported atomic.Int64
				)
				s := r.snag("k/2")
				r.add("a", "bad", "k/1", "k/2", "k/3", "x/1", "y")
				worker, _ := r.run(outbox.Config{
					Handler: outbox.Each(s.send), Middleware: c.middleware, Ordered: true, Logger: log.logger(),
					Observer:   outbox.Observer{Stalled: func(n int) { stalled.Add(int64(n)) }, Succeeded: func(n int) { acks.Add(int64(n)) }},
					AfterBatch: func(_ context.Context, report outbox.Report) { reported.Add(int64(len(report.Batch))) },
				}, nil)
				r.after(2 * time.Second)
				r.add("k/4", "x/2")
				r.after(time.Second)
				require.Equal(t, "a bad k/1 k/2 x/1 x/2 y", s.starts())
				require.Equal(t, []outbox.Status{c.done, c.bad, c.done, outbox.StatusClaimed, outbox.StatusAcked}, r.statuses("a", "bad", "k/1", "k/2", "y"))
				require.NoError(t, worker.Health())

				r.after(time.Minute)
				require.ErrorContains(t, worker.Health(), "is stalled")
				require.Equal(t, []int{1, 1}, []int{int(stalled.Load()), log.count("handler_overdue")})

				s.free()
				r.after(time.Hour)
				require.Equal(t, "a bad k/1 k/2 k/3 k/4 x/1 x/2 y", s.starts())
				require.NoError(t, worker.Health())
				require.Equal(t, []int64{0, 8, 12}, []int64{stalled.Load(), acks.Load(), reported.Load()}, "three were reported as given back too")
				require.Equal(t, 1, log.count("message_dead"))
			})
		})
	}
}

func TestWhatCountsAsAStall(t *testing.T) {
	sleep := func(context.Context, []outbox.Delivery) error { time.Sleep(time.Hour); return nil }
	for name, c := range map[string]struct {
		cfg    outbox.Config
		handle outbox.HandlerFunc
		at     time.Duration
	}{
		"two leases":                {outbox.Config{}, sleep, time.Minute},
		"a timeout that is ignored": {outbox.Config{HandlerTimeout: 10 * time.Minute}, sleep, 10*time.Minute + time.Second},
		"AfterBatch":                {outbox.Config{AfterBatch: func(context.Context, outbox.Report) { time.Sleep(time.Hour) }}, returns(nil), time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.add("a")
				worker, _ := r.run(c.cfg, c.handle)
				r.after(c.at-time.Millisecond, "0s a")
				require.NoError(t, worker.Health())
				r.after(time.Millisecond, "0s a")
				require.ErrorContains(t, worker.Health(), "is stalled")
				r.after(time.Hour, "0s a")
				require.NoError(t, worker.Health())
			})
		})
	}
}

func TestASuspectDoesNotWaitForeverForAHandlerThatHangs(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("suspect")
		for range 2 {
			time.Sleep(time.Second)
			_, err := r.Claim(t.Context(), outbox.ClaimRequest{Topic: "t", Limit: 1, TTL: time.Second, MaxAttempts: 9})
			require.NoError(t, err)
		}
		s := r.snag("hangs")
		r.add("hangs")
		r.run(outbox.Config{Handler: outbox.Each(s.send)}, nil)
		r.after(2 * time.Second)
		r.add("later")
		r.after(2 * time.Minute)
		require.Equal(t, "hangs later suspect", s.starts())
		s.free()
	})
}

func TestAStopAcksWhatIsDoneAndLeavesWhatRunsToExpire(t *testing.T) {
	for name, handler := range map[string]func(*snag) outbox.Handler{
		"Each":    func(s *snag) outbox.Handler { return outbox.Each(s.send) },
		"wrapped": func(s *snag) outbox.Handler { return opaque(outbox.Each(s.send)) },
	} {
		for _, grace := range []time.Duration{time.Millisecond, time.Minute} {
			t.Run(name, func(t *testing.T) {
				bubble(t, func(t *testing.T, r *rig) {
					s := r.snag("k/2")
					r.add("a", "k/1", "k/2", "k/3", "z")
					_, stop := r.run(outbox.Config{Handler: handler(s), Grace: grace, Ordered: true}, nil)
					stop()
					require.Equal(t, []outbox.Status{outbox.StatusAcked, outbox.StatusAcked, outbox.StatusClaimed, outbox.StatusPending},
						r.statuses("a", "k/1", "k/2", "z"))

					r.start = time.Now()
					r.run(outbox.Config{}, returns(nil))
					r.after(time.Hour, "0s z", "30s k/2 k/3")
				})
			})
		}
	}
}

func TestACallThatEndsItsGoroutineFailsOnlyItsMessage(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a", "b", "c", "d")
		r.run(outbox.Config{MaxAttempts: 1}, outbox.Each(func(_ context.Context, d outbox.Delivery) error {
			if d.ID == "b" || d.ID == "d" {
				runtime.Goexit()
			}
			return nil
		}).Handle)
		r.after(time.Minute, "0s a b c d")
		require.Equal(t, []outbox.Status{outbox.StatusAcked, outbox.StatusDead, outbox.StatusAcked, outbox.StatusDead}, r.statuses("a", "b", "c", "d"))
	})
}

func TestBatchesFollowThePaceOfEach(t *testing.T) {
	for name, cfg := range map[string]outbox.Config{"no keys": {}, "per key": {PerKey: true}} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				for _, key := range []string{"a/", "b/", "c/", "d/"} {
					if !cfg.PerKey {
						key = key[:1]
					}
					r.add(numbered(key, 1000)...)
				}
				var claimed, sent, batches atomic.Int64
				cfg.Middleware = []outbox.Middleware{counting(&claimed)}
				cfg.AfterBatch = func(context.Context, outbox.Report) { batches.Add(1) }
				cfg.Handler = outbox.Each(func(context.Context, outbox.Delivery) error {
					if sent.Add(1) <= 80 {
						time.Sleep(300 * time.Millisecond)
					}
					return nil
				})
				r.run(cfg, nil)
				r.after(5900 * time.Millisecond)
				require.Equal(t, []int64{80, 4*100 + 76}, []int64{sent.Load(), claimed.Load()})
				r.after(time.Second)
				require.EqualValues(t, 4000, sent.Load())
				require.Less(t, batches.Load(), int64(80+40+25), "they grow again once it is quick")
			})
		})
	}
}

func TestAHandlerThatAlwaysCostsItsLeaseIsReportedAndEndsDead(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var (
			log  journal
			lost atomic.Int64
		)
		r.add("a")
		r.before("Renew", hang)
		worker, _ := r.run(outbox.Config{MaxAttempts: 2, Logger: log.logger(), Observer: outbox.Observer{LeaseLost: func() { lost.Add(1) }}}, takes(time.Minute))
		r.after(45*time.Second, "0s a", "30s a")
		require.ErrorIs(t, worker.Health(), outbox.ErrLeaseLost)
		require.Equal(t, 1, log.count("lease_lost"))

		r.after(time.Hour, "0s a", "30s a", "1m0s a", "1m30s a")
		require.Equal(t, outbox.ReasonLeaseExpired, r.state("a", outbox.StatusDead, 2).Reason)
		require.EqualValues(t, 4, lost.Load())
		require.NoError(t, worker.Health())
	})
}

func TestOutcomesWaitForTheStoreWhileTheLeaseIsHeld(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var log journal
		r.add("a")
		r.before("Finish", hang)
		worker, _ := r.run(outbox.Config{Logger: log.logger()}, returns(nil))
		r.after(5*time.Minute, "0s a")
		require.ErrorContains(t, worker.Health(), "cannot record")
		require.Positive(t, log.count("finish_delayed"))
		r.before("Finish", nil)
		r.after(15*time.Second, "0s a")
		r.state("a", outbox.StatusAcked, 0)
		require.NoError(t, worker.Health())
	})
}

// It replaces the default logger, so it runs alone.
func TestWithNoLoggerTroubleGoesToTheDefaultOne(t *testing.T) {
	defer log.SetOutput(log.Writer())
	defer slog.SetDefault(slog.Default())
	for name, c := range map[string]struct {
		handle       outbox.HandlerFunc
		event        string
		soon, inTime int
	}{
		"a panic":              {func(context.Context, []outbox.Delivery) error { panic("oh") }, "handler_panicked", 1, 1},
		"a dead message":       {returns(errDown), "message_dead", 1, 1},
		"a hold":               {returns(outbox.Hold("why", nil)), "delivery_postponed", 1, 1},
		"a long pause":         {returns(outbox.Pause(time.Hour, nil)), "delivery_postponed", 1, 1},
		"an endless deferral":  {returns(outbox.Defer(time.Second, nil)), "delivery_postponed", 0, 2},
		"a handler that idles": {returns(outbox.ErrNotTried), "nothing_tried", 1, 3},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				var lines journal
				slog.SetDefault(lines.logger())
				r.add("a")
				worker, err := outbox.NewWorker(r, outbox.Config{Topic: "t", Handler: c.handle, MaxAttempts: 1})
				require.NoError(t, err)
				for _, step := range []struct{ seconds, want int }{{30, c.soon}, {120, c.inTime}} {
					ctx, cancel := context.WithTimeout(t.Context(), time.Duration(step.seconds)*time.Second)
					require.NoError(t, worker.Run(ctx))
					cancel()
					require.Equal(t, step.want, lines.count(c.event))
				}
			})
		})
	}
}
