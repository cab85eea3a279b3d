package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
)

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}

// failing is Each over a function that returns the given error for each id, once.
func failing(errs map[string]error) outbox.HandlerFunc {
	return outbox.Each(func(_ context.Context, d outbox.Delivery) error {
		defer delete(errs, d.ID)
		return errs[d.ID]
	}).Handle
}

func TestEachStopsAKeyAtItsFirstFailure(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		bubble(t, func(t *testing.T, r *rig) {
			r.add("a/1", "a/2", "a/3", "b/1", "x", "y")
			r.run(outbox.Config{Ordered: ordered}, failing(map[string]error{"a/2": errDown, "x": errDown}))
			if ordered {
				r.after(time.Minute, "0s a/1 a/2 a/3 b/1 x y", "1s a/2 a/3 x")
			} else {
				r.after(time.Minute, "0s a/1 a/2 a/3 b/1 x y", "0s a/3", "1s a/2 x")
			}
			r.state("a/2", outbox.StatusAcked, 1)
			require.Empty(t, r.state("a/3", outbox.StatusAcked, 0).LastError)
		})
	}
}

func TestEachSendsNothingMoreAfterAPause(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a", "b", "c")
		r.run(outbox.Config{}, failing(map[string]error{"b": outbox.Pause(time.Minute, nil)}))
		r.after(time.Hour, "0s a b c", "1m0s b c")
	})
}

func TestAPanicInEachFailsOnlyItsMessage(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a", "b", "c")
		r.run(outbox.Config{}, outbox.Each(func(_ context.Context, d outbox.Delivery) error {
			if d.ID == "b" {
				panic("oh")
			}
			return nil
		}).Handle)
		r.state("a", outbox.StatusAcked, 0)
		require.Equal(t, outbox.CodePanic, r.state("b", outbox.StatusPending, 1).ErrorCode)
		r.state("c", outbox.StatusAcked, 0)
	})
}

func TestSlowKeysDoNotKeepTheirSlots(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for _, key := range []string{"a/", "b/", "c/", "d/", "quick/"} {
			r.add(numbered(key, 300)...)
		}
		var (
			mu   sync.Mutex
			sent = map[string][]string{}
		)
		_, stop := r.run(outbox.Config{PerKey: true, Ordered: true}, outbox.Each(func(_ context.Context, d outbox.Delivery) error {
			if d.Key != "quick" {
				time.Sleep(500 * time.Millisecond)
			}
			mu.Lock()
			defer mu.Unlock()
			sent[d.Key] = append(sent[d.Key], d.ID)
			return nil
		}).Handle)
		time.Sleep(2 * time.Second)
		stop()
		require.Equal(t, numbered("quick/", 300), sent["quick"])
		for _, key := range []string{"a", "b", "c", "d"} {
			require.GreaterOrEqual(t, len(sent[key]), 3)
			require.Equal(t, numbered(key+"/", len(sent[key])), sent[key])
			r.state(key+"/99", outbox.StatusPending, 0)
		}
	})
}

// counting adds up the sizes of the batches that pass through it.
func counting(claimed *atomic.Int64) outbox.Middleware {
	return func(next outbox.Handler) outbox.Handler {
		return outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
			claimed.Add(int64(len(batch)))
			return next.Handle(ctx, batch)
		})
	}
}

func TestAnUnorderedKeyThatKeepsFailingIsNotClaimedWholeForEachAttempt(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		const n = 1000
		r.add(numbered("k/", n)...)
		var claimed atomic.Int64
		r.run(outbox.Config{BatchSize: n, MaxAttempts: 1, Middleware: []outbox.Middleware{counting(&claimed)}},
			outbox.Each(func(context.Context, outbox.Delivery) error { return errDown }).Handle)
		time.Sleep(time.Minute)
		stats, err := r.Stats(t.Context(), "t")
		require.NoError(t, err)
		require.Equal(t, n, stats.Dead)
		require.Less(t, claimed.Load(), int64(25*n), "claiming all the rest each time would make it %d", n*n/2)
	})
}

func TestPauseKeyStopsOneKeyOnEveryWorker(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		bubble(t, func(_ *testing.T, r *rig) {
			r.add("a/1", "a/2", "a/3")
			cfg, handle := outbox.Config{BatchSize: 2, Ordered: ordered}, failing(map[string]error{"a/1": outbox.PauseKey(time.Minute, nil)})
			_, stop := r.run(cfg, handle)
			stop()
			r.run(cfg, handle)
			r.add("a/4", "b/1")
			r.after(time.Hour, "0s a/1 a/2", "0s b/1", "1m0s a/1 a/2", "1m0s a/3 a/4")
			r.state("a/1", outbox.StatusAcked, 0)
		})
	}
}

func TestMiddleware(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		type nameKey struct{}
		var steps []string
		batchWide := func(name string) outbox.Middleware {
			return func(next outbox.Handler) outbox.Handler {
				return outbox.HandlerFunc(func(ctx context.Context, batch []outbox.Delivery) error {
					steps = append(steps, name)
					return next.Handle(ctx, batch)
				})
			}
		}
		single := func(name string) outbox.Middleware {
			return outbox.AroundEach(func(next outbox.MessageFunc) outbox.MessageFunc {
				return func(ctx context.Context, d outbox.Delivery) error {
					steps = append(steps, name+" "+d.ID)
					return next(context.WithValue(ctx, nameKey{}, name), d)
				}
			})
		}
		inner := outbox.Each(func(ctx context.Context, _ outbox.Delivery) error {
			d, _ := outbox.DeliveryFrom(ctx)
			steps = append(steps, fmt.Sprint("send ", d.ID, " under ", ctx.Value(nameKey{})))
			return map[string]error{"b": outbox.Permanent(nil)}[d.ID]
		})
		outer := outbox.Each(func(ctx context.Context, d outbox.Delivery) error { return inner.Handle(ctx, []outbox.Delivery{d}) })

		r.add("a", "b")
		cfg := outbox.Config{Middleware: []outbox.Middleware{batchWide("1"), single("2"), batchWide("3"), single("4")}}
		require.NoError(t, r.worker(cfg, outer.Handle).Drain(t.Context()))
		require.Equal(t, []string{"1", "3", "2 a", "4 a", "send a under 4", "2 b", "4 b", "send b under 4"}, steps)
		r.state("b", outbox.StatusDead, 1)
	})
}

func TestEnqueueMiddleware(t *testing.T) {
	store := memstore.New(memstore.Config{})
	stamp := func(name string) outbox.EnqueueMiddleware {
		return func(next outbox.Enqueuer) outbox.Enqueuer {
			return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error {
				m := messages[0]
				m.Type += name
				return next.Enqueue(ctx, m)
			})
		}
	}
	store.Use(stamp("a"), stamp("b"))
	store.Use(stamp("c"))
	require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: "1", Topic: "t", Payload: []byte(`1`)}))
	entries, err := store.Lookup(t.Context(), "t", "1")
	require.NoError(t, err)
	require.Equal(t, "abc", entries["1"].Type)
}

func TestHandlerTimeout(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		r.run(outbox.Config{HandlerTimeout: time.Minute, MaxAttempts: 2}, takes(time.Hour))
		r.after(time.Hour, "0s a", "1m1s a")
		require.Equal(t, outbox.CodeTimeout, r.state("a", outbox.StatusDead, 2).ErrorCode)
	})
}

func TestAHandlerThatIgnoresItsTimeoutKeepsItsKey(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("k/1", "k/2")
		r.run(outbox.Config{HandlerTimeout: time.Second, BatchSize: 1}, func(context.Context, []outbox.Delivery) error {
			time.Sleep(time.Minute)
			return nil
		})
		r.after(time.Hour, "0s k/1", "1m0s k/2")
		r.state("k/1", outbox.StatusAcked, 0)
	})
}

func TestIsDeferral(t *testing.T) {
	for _, err := range []error{outbox.Defer(0, nil), outbox.PauseKey(0, errDown), outbox.Hold("x", nil), fmt.Errorf("a: %w", outbox.ErrNotTried)} {
		require.True(t, outbox.IsDeferral(err), err)
	}
	for _, err := range []error{nil, errors.New("plain"), outbox.Permanent(outbox.Defer(0, nil))} {
		require.False(t, outbox.IsDeferral(err), err)
	}
}

func TestEachStartsNoMessageThatTheTimeoutWouldCutShort(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a", "b", "c")
		r.run(outbox.Config{HandlerTimeout: 300 * time.Millisecond, MaxAttempts: 1}, outbox.Each(func(ctx context.Context, _ outbox.Delivery) error {
			return takes(200*time.Millisecond)(ctx, nil)
		}).Handle)
		r.after(time.Minute, "0s a b c", "200ms b", "200ms c")
		r.state("b", outbox.StatusAcked, 0)
	})
}

func TestDrainTriesEveryMessageBehindAFailureAtALinearCost(t *testing.T) {
	const n = 1000
	for failures, errs := range map[int]func(id string) error{
		1: func(id string) error { return map[string]error{"k/0": errDown}[id] },
		n: func(string) error { return errDown },
	} {
		bubble(t, func(t *testing.T, r *rig) {
			r.add(numbered("k/", n)...)
			var claimed atomic.Int64
			worker := r.worker(outbox.Config{BatchSize: n, MaxAttempts: 1, Middleware: []outbox.Middleware{counting(&claimed)}},
				outbox.Each(func(_ context.Context, d outbox.Delivery) error { return errs(d.ID) }).Handle)
			require.NoError(t, worker.Drain(t.Context()))
			stats, err := r.Stats(t.Context(), "t")
			require.NoError(t, err)
			require.Equal(t, []int{0, failures}, []int{stats.Pending, stats.Dead})
			require.Less(t, claimed.Load(), int64(25*n))
		})
	}
}
