package outbox_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestARateIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range map[string]outbox.Rate{
		"":                {},
		"5/s":             {5, time.Second},
		" 5 / Second\r\n": {5, time.Second},
		"100/min":         {100, time.Minute},
		"10/30s":          {10, 30 * time.Second},
		"3/2 hours":       {3, 2 * time.Hour},
		"1/0.5s":          {1, 500 * time.Millisecond},
		"1/200ms":         {1, 200 * time.Millisecond},
		"9/day":           {9, 24 * time.Hour},
	} {
		var got outbox.Rate
		require.NoError(t, got.UnmarshalText([]byte(text)), text)
		require.Equal(t, want, got, text)
	}
	for text, want := range map[string]string{
		"5": "such as 5/s", "-1/s": "such as 5/s", "0.5/s": "such as 5/s", "5/month": "such as 5/s", "5/1.2.3s": "such as 5/s",
		"99999999999999999999/s": "such as 5/s", "0/s": "deliver nothing", "5/0s": "a millisecond to 31 days", "5/99999999999d": "to 31 days",
	} {
		require.ErrorContains(t, new(outbox.Rate).UnmarshalText([]byte(text)), want, text)
	}
	bubble(t, func(t *testing.T, r *rig) {
		_, err := outbox.NewWorker(r, outbox.Config{Topic: "t", Handler: returns(nil), KeyRate: outbox.Rate{Messages: 5, Per: 1}})
		require.ErrorContains(t, err, "KeyRate")
	})
}

func TestAKeyGoesAtItsRate(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a/1", "a/2", "a/3", "a/4", "a/5", "b/1")
		r.run(outbox.Config{KeyRate: outbox.Rate{Messages: 2, Per: time.Second}}, returns(nil))
		r.after(time.Hour, "0s a/1 a/2 b/1", "1s a/3 a/4", "2s a/5")
	})
}

func TestMessagesThatEachGaveBackDoNotUseUpTheRate(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a/1", "a/2", "a/3", "a/4", "a/5")
		started := 0
		r.run(outbox.Config{KeyRate: outbox.Rate{Messages: 4, Per: time.Hour}}, outbox.Each(func(context.Context, outbox.Delivery) error {
			started++
			time.Sleep(time.Second)
			return nil
		}).Handle)
		time.Sleep(time.Minute)
		r.state("a/4", outbox.StatusAcked, 0)
		r.state("a/5", outbox.StatusPending, 0)
		require.Equal(t, 4, started)
	})
}

func TestNoSecondHasMoreStartsThanTheRate(t *testing.T) {
	const limit, keys, each = 5, 3, 40
	for seed := range uint64(12) {
		bubble(t, func(t *testing.T, r *rig) {
			var mu sync.Mutex
			random, starts := rand.New(rand.NewPCG(seed, 0)), map[string][]time.Time{}
			handler := outbox.Each(func(_ context.Context, d outbox.Delivery) error {
				mu.Lock()
				starts[d.Key] = append(starts[d.Key], time.Now())
				takes, fails := time.Duration(1+random.IntN(150))*time.Millisecond, random.IntN(8) == 0
				mu.Unlock()
				if time.Sleep(takes); fails {
					return errors.New("it failed")
				}
				return nil
			})
			for range 3 {
				r.run(outbox.Config{KeyRate: outbox.Rate{Messages: limit, Per: time.Second}, Ordered: seed&1 == 0, PerKey: seed&2 == 0}, handler.Handle)
			}
			for i := range keys * each {
				r.add(fmt.Sprintf("%d/%d", i%keys, i))
				time.Sleep(10 * time.Millisecond)
			}
			time.Sleep(time.Hour)
			stats, err := r.Stats(t.Context(), "t")
			require.NoError(t, err)
			require.Zero(t, stats.Pending+stats.Claimed+stats.Dead)
			mu.Lock()
			defer mu.Unlock()
			for key, times := range starts {
				require.GreaterOrEqual(t, len(times), each)
				for i := range times[limit:] {
					require.GreaterOrEqual(t, times[i+limit].Sub(times[i]), time.Second, "seed %d, key %s", seed, key)
				}
			}
		})
	}
}
