package outbox_test

import (
	"context"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// journal is a log that a test may read while a worker writes it.
type journal struct {
	mu    sync.Mutex
	lines strings.Builder
}

func (j *journal) logger() *slog.Logger { return slog.New(slog.NewTextHandler(j, nil)) }

func (j *journal) Write(line []byte) (int, error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.lines.Write(line)
}

func (j *journal) count(event string) int {
	j.mu.Lock()
	defer j.mu.Unlock()
	return strings.Count(j.lines.String(), "event="+event)
}

func TestAWorkerThatCannotClaimSaysSoButNotAtEachPoll(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var (
			log  journal
			down atomic.Bool
		)
		r.before("Claim", failWith(errDown))
		r.before("Watch", failWith(errDown))
		worker, _ := r.run(outbox.Config{Logger: log.logger(), Observer: outbox.Observer{Claimed: func(err error) { down.Store(err != nil) }}}, returns(nil))
		r.after(150 * time.Second)
		require.ErrorIs(t, worker.Health(), errDown)
		require.True(t, down.Load())
		require.Equal(t, []int{3, 3}, []int{log.count("claim_failed"), log.count("watch_failed")})

		r.before("Claim", nil)
		r.after(time.Second)
		require.NoError(t, worker.Health())
		require.False(t, down.Load())
		require.Equal(t, 1, log.count("claim_recovered"))
	})
}

// silentOnce is a connection that has gone silent: one call hangs, and the next works.
func silentOnce() func(context.Context) error {
	var used atomic.Bool
	return func(ctx context.Context) error {
		if used.Swap(true) {
			return nil
		}
		return hang(ctx)
	}
}

func TestASilentConnectionCostsLessThanALease(t *testing.T) {
	for method, call := range map[string]string{"Claim": "11s a", "Renew": "0s a", "Finish": "0s a"} {
		t.Run(method, func(t *testing.T) {
			bubble(t, func(_ *testing.T, r *rig) {
				r.before(method, silentOnce())
				r.add("a")
				r.run(outbox.Config{}, takes(time.Minute))
				r.after(89*time.Second, call)
				r.state("a", outbox.StatusAcked, 0)
			})
		})
	}
}

// slowToFind is a store that needs three claims to reach each batch.
type slowToFind struct {
	*rig
	claims int
}

func (s *slowToFind) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if s.claims++; s.claims%3 > 0 {
		return outbox.Claim{More: true}, nil
	}
	return s.rig.Claim(ctx, req)
}

func TestAWorkerAsksAgainWhileTheStoreHasMoreToLookThrough(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		worker, err := outbox.NewWorker(&slowToFind{rig: r}, outbox.Config{Topic: "t", Handler: returns(nil), PollInterval: time.Hour})
		require.NoError(t, err)
		r.add("a")
		require.NoError(t, worker.Drain(t.Context()))
		r.state("a", outbox.StatusAcked, 0)

		r.add("b")
		ctx, cancel := context.WithTimeout(t.Context(), time.Second)
		defer cancel()
		require.NoError(t, worker.Run(ctx))
		r.state("b", outbox.StatusAcked, 0)
	})
}

func TestSuspectsAreClearedInGroupsWithAWarning(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add(numbered("m", 400)...)
		for range 2 { // Two crashes that the messages had no part in.
			_, err := r.Claim(t.Context(), outbox.ClaimRequest{Topic: "t", Limit: 400, TTL: time.Second, MaxAttempts: 10})
			require.NoError(t, err)
			time.Sleep(time.Second)
		}
		r.add("new")
		var log journal
		r.run(outbox.Config{Logger: log.logger()}, takes(200*time.Millisecond))
		time.Sleep(4 * time.Second)
		r.state("m399", outbox.StatusAcked, 0)
		r.state("new", outbox.StatusAcked, 0)
		require.Equal(t, 1, log.count("suspects_isolated"))
	})
}

func TestBatchesAreBoundedInBytes(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		payload := []byte(`"` + strings.Repeat("x", outbox.MaxPayloadSize-2) + `"`)
		for _, id := range numbered("", 9) {
			require.NoError(t, r.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "t", Payload: payload}))
		}
		r.run(outbox.Config{}, returns(nil))
		r.after(0, "0s 0 1 2 3 4 5 6 7", "0s 8")
	})
}

func TestRetention(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		left := func() int {
			page, err := r.List(t.Context(), "t", outbox.Query{})
			require.NoError(t, err)
			return len(page.Entries)
		}
		r.before("Cleanup", silentOnce())
		r.add("acked", "dead")
		cfg := outbox.Config{Retention: outbox.Retention{Acked: time.Hour}}
		_, stop := r.run(cfg, returns(outbox.Results{"dead": outbox.Permanent(nil)}))
		time.Sleep(59 * time.Minute)
		require.Equal(t, 2, left())
		time.Sleep(8 * time.Minute)
		require.Equal(t, 1, left())
		stop()

		cfg.Retention.Dead = time.Hour
		require.NoError(t, r.worker(cfg, nil).Drain(t.Context()))
		require.Zero(t, left())
	})
}

func TestRetentionNeedsAStoreThatCleansUp(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		_, err := outbox.NewWorker(struct{ outbox.Store }{r}, outbox.Config{Topic: "t", Handler: returns(nil), Retention: outbox.Retention{Acked: time.Hour}})
		require.ErrorIs(t, err, outbox.ErrUnsupported)
	})
}
