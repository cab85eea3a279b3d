package ratelimit_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

var errDown = errors.New("the backend is down")

type rig struct {
	*osmtest.Fake
	t     *testing.T
	cfg   ratelimit.Config
	guard *ratelimit.Guard
	log   *strings.Builder
}

func newRig(t *testing.T, cfg ratelimit.Config) rig {
	t.Helper()
	r := rig{Fake: osmtest.NewT(t, osmtest.Config{}).AddSample(), t: t, cfg: cfg, log: &strings.Builder{}}
	r.cfg.Client, r.cfg.Logger = r.Client(), slog.New(slog.NewTextHandler(r.log, nil))
	if cfg.Blocks == nil {
		r.cfg.Blocks = memlimit.NewBlocks()
	}
	return r.replica()
}

// inBubble runs test on a fake clock, with a cache in memory unless cfg has another.
func inBubble(t *testing.T, cfg ratelimit.Config, test func(context.Context, *testing.T, rig)) {
	t.Helper()
	if cfg.Cache == nil {
		cfg.Cache = memlimit.New(nil)
	}
	synctest.Test(t, func(t *testing.T) { test(t.Context(), t, newRig(t, cfg)) })
}

// replica returns another process on the same OSM and backends.
func (r rig) replica() rig {
	var err error
	r.guard, err = ratelimit.New(r.cfg)
	require.NoError(r.t, err)
	return r
}

func (r rig) write(ctx context.Context) error {
	_, err := r.guard.SetPoints(ctx, r.Auth(osmtest.Leader), osmtest.Scouts, osmtest.Eagles, 1)
	return err
}

func (r rig) read(ctx context.Context, userID int64) error {
	_, _, err := r.guard.Patrols(ctx, r.Auth(userID), osmtest.Scouts, osmtest.ScoutsTerm)
	return err
}

func (r rig) refresh(ctx context.Context) error {
	_, _, err := r.guard.Refresh(ctx, osmtest.Leader, r.Token(osmtest.Leader).RefreshToken)
	return err
}

func (r rig) state() ratelimit.State {
	state, err := r.guard.State(r.t.Context(), osmtest.Leader)
	require.NoError(r.t, err)
	return state
}

func (r rig) requireRefused(err, kind error) {
	r.t.Helper()
	require.ErrorIs(r.t, err, kind)
	failure, _ := errors.AsType[*osmclient.Error](err)
	require.True(r.t, failure.Unsent)
}

func (r rig) logged(pattern ...string) (n int) {
	for line := range strings.Lines(r.log.String()) {
		matches := true
		for _, part := range pattern {
			matches = matches && strings.Contains(line, part)
		}
		if matches {
			n++
		}
	}
	return n
}

func TestLevelsAndTheirLogs(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		require.Equal(t, ratelimit.State{Level: "NONE", Slowdown: 1}, r.state())
		for _, c := range []struct {
			left                      int
			level                     ratelimit.Level
			slowdown, warnings, error int
		}{
			{200, "NONE", 1, 0, 0}, {199, "DEGRADED", 2, 0, 0}, {100, "DEGRADED", 2, 0, 0}, {99, "DEGRADED", 3, 1, 0},
			{20, "DEGRADED", 3, 1, 0}, {19, "DEGRADED", 6, 1, 1}, {0, "BLOCKED", 6, 1, 1},
		} {
			r.SetRemaining(osmtest.Leader, c.left+1)
			require.NoError(t, r.write(ctx))
			state := r.replica().state()
			require.Equal(t, []any{c.left, c.level, c.slowdown}, []any{state.Remaining, state.Level, state.Slowdown})
			require.Equal(t, []int{c.warnings, c.error}, []int{r.logged("WARN", "budget_low"), r.logged("ERROR", "budget_low")})
		}
	})
}

func TestBoardsLeaveTenForWritesAndNothingIsSentAtZero(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		board, reset := ratelimit.ForBoard(ctx), time.Now().Add(time.Hour)
		r.SetRemaining(osmtest.Leader, 12)
		require.NoError(t, r.read(board, osmtest.Leader))
		require.NoError(t, r.read(board, osmtest.Leader))
		r.requireRefused(r.read(board, osmtest.Leader), osmclient.ErrRateLimited)
		require.NoError(t, r.refresh(board))
		require.NoError(t, r.read(ctx, osmtest.Leader))
		for range 9 {
			require.NoError(t, r.write(board))
		}

		r.ResetCalls()
		time.Sleep(time.Hour - time.Nanosecond)
		r.requireRefused(r.refresh(ctx), osmclient.ErrRateLimited)
		until, _ := osmclient.RetryAt(r.replica().write(ctx))
		require.True(t, until.Equal(reset))
		require.Zero(t, r.Count())
		require.NoError(t, r.read(board, osmtest.OtherLeader))
		time.Sleep(time.Nanosecond)
		require.NoError(t, r.write(ctx))
		require.Equal(t, 999, r.state().Remaining)
	})
}

// stall holds back the reply to the next call for d.
func (r rig) stall(d time.Duration, call func() error) <-chan error {
	r.Inject(osmtest.Fault{After: func(context.Context, osmtest.Call) { time.Sleep(d) }})
	result := make(chan error, 1)
	go func() { result <- call() }()
	synctest.Wait()
	return result
}

func TestASlowReplyRaisesNoBudget(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		slow := r.stall(9*time.Second, func() error { return r.replica().write(ctx) })
		require.NoError(t, r.write(ctx))
		require.NoError(t, <-slow)
		require.Equal(t, 998, r.replica().state().Remaining)
	})
}

func TestAReplyFromTheLastWindowDoesNotEmptyTheNext(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		r.SetRemaining(osmtest.Leader, 1)
		time.Sleep(time.Hour - 2*time.Second)
		slow := r.stall(5*time.Second, func() error { return r.write(ctx) })
		time.Sleep(3 * time.Second)
		require.NoError(t, r.write(ctx))
		require.NoError(t, <-slow)
		require.Equal(t, 999, r.state().Remaining)
	})
}

func TestGarbledHeadersAreNotZero(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		r.Inject(osmtest.Fault{Header: http.Header{"X-Ratelimit-Remaining": {"lots"}}})
		require.NoError(t, r.write(ctx))
		require.False(t, r.state().Known)

		r.Inject(osmtest.Fault{Header: http.Header{"X-Ratelimit-Remaining": {"0"}, "X-Ratelimit-Reset": nil}})
		require.NoError(t, r.write(ctx))
		require.Equal(t, time.Minute, time.Until(r.state().Until))
	})
}

func TestAUserBlockHoldsUntilRetryAfter(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		inFlight := r.stall(time.Second, func() error { return r.write(ctx) })
		r.Inject(osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: 90 * time.Second})
		require.ErrorIs(t, r.write(ctx), osmclient.ErrRateLimited)
		require.NoError(t, <-inFlight)
		require.Equal(t, 1, r.logged("ERROR", "user_blocked"))

		time.Sleep(89*time.Second - time.Nanosecond)
		r.requireRefused(r.replica().write(ctx), osmclient.ErrRateLimited)
		r.requireRefused(r.guard.Check(ctx, osmtest.Leader, osmclient.EndpointToken), osmclient.ErrRateLimited)
		require.Equal(t, ratelimit.LevelBlocked, r.state().Level)
		require.NoError(t, r.read(ctx, osmtest.OtherLeader))
		time.Sleep(time.Nanosecond)
		require.NoError(t, r.write(ctx))
	})
}

func TestASignInChargesItsUser(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		anonymous := osmclient.Auth{AccessToken: r.Auth(osmtest.Leader).AccessToken}
		r.Inject(osmtest.Fault{Effect: osmtest.RateLimited})
		_, _, err := r.guard.Profile(ctx, anonymous)
		require.ErrorIs(t, err, osmclient.ErrRateLimited)
		_, _, err = r.guard.Profile(ctx, anonymous)
		require.NoError(t, err, "one stranger's 429 stops no other sign-in")
		require.Equal(t, 999, r.state().Remaining)
	})
}

type hangingCache struct{}

func (hangingCache) Get(ctx context.Context, _ int64) (ratelimit.Usage, error) {
	<-ctx.Done()
	return ratelimit.Usage{}, errDown
}

func (c hangingCache) Update(ctx context.Context, id int64, _ func(ratelimit.Usage) (ratelimit.Usage, time.Duration)) (ratelimit.Usage, error) {
	return c.Get(ctx, id)
}

func TestWithoutTheCacheLimitsHoldInProcess(t *testing.T) {
	inBubble(t, ratelimit.Config{Cache: hangingCache{}}, func(ctx context.Context, t *testing.T, r rig) {
		start := time.Now()
		for range 5 {
			require.NoError(t, r.write(ctx))
		}
		require.Equal(t, 2*time.Second, time.Since(start), "only the first call waits for the cache")
		require.Equal(t, 1, r.logged("cache_failed"))
		r.Inject(osmtest.Fault{Effect: osmtest.RateLimited})
		require.ErrorIs(t, r.write(ctx), osmclient.ErrRateLimited)
		time.Sleep(30 * time.Second)
		r.requireRefused(r.write(ctx), osmclient.ErrRateLimited)
	})
}

func TestARemovedEndpointIsLeftAlone(t *testing.T) {
	inBubble(t, ratelimit.Config{}, func(ctx context.Context, t *testing.T, r rig) {
		r.Inject(osmtest.Fault{Effect: osmtest.Gone})
		require.ErrorIs(t, r.write(ctx), osmclient.ErrGone)
		require.NoError(t, r.write(ctx), "one 410 stops nothing else")

		r.ResetCalls()
		r.Inject(osmtest.Fault{Effect: osmtest.Gone, Times: 4, Endpoint: osmclient.EndpointSetPoints})
		for range 3 {
			require.ErrorIs(t, r.write(ctx), osmclient.ErrGone)
		}
		time.Sleep(59 * time.Minute)
		r.requireRefused(r.write(ctx), osmclient.ErrGone)
		require.NoError(t, r.read(ctx, osmtest.Leader))
		time.Sleep(time.Minute)
		require.ErrorIs(t, r.write(ctx), osmclient.ErrGone)
		require.Equal(t, 4, r.Count(osmclient.EndpointSetPoints))
		require.NoError(t, r.guard.Unblock(ctx))
		require.NoError(t, r.write(ctx))
	})
}

func TestObserver(t *testing.T) {
	var seen []string
	see := func(values ...any) { seen = append(seen, strings.TrimSpace(fmt.Sprintln(values...))) }
	inBubble(t, ratelimit.Config{Observer: ratelimit.Observer{
		Request: func(e osmclient.Endpoint, status int, took time.Duration, err error) {
			see(e, status, took, osmclient.KindName(err))
		},
		Refused:        func(e osmclient.Endpoint, err error) { see("refused", e, osmclient.KindName(err)) },
		Budget:         func(id int64, b osmclient.Budget) { see("budget", id, b.Limit, b.Remaining) },
		UserBlocked:    func(id int64, until time.Time) { see("user", id, time.Until(until)) },
		LevelChanged:   func(id int64, from, to ratelimit.Level) { see("level", id, from, to) },
		BlockSign:      func(ratelimit.Block) { see("sign") },
		ServiceBlocked: func(blocked bool) { see("service", blocked) },
		Deprecated:     func(e osmclient.Endpoint, date string) { see("deprecated", e, date) },
	}}, func(ctx context.Context, t *testing.T, r rig) {
		r.Inject(osmtest.Fault{
			Times: 2, Header: http.Header{"X-Deprecated": {"2027-01-31"}},
			Before: func(context.Context, osmtest.Call) { time.Sleep(time.Second) },
		})
		for _, effect := range []osmtest.Effect{osmtest.InvalidClient, osmtest.RateLimited, osmtest.BlockPage} {
			r.Inject(osmtest.Fault{Effect: effect})
		}
		_, _, _, _, _ = r.write(ctx), r.write(ctx), r.refresh(ctx), r.write(ctx), r.write(ctx)
		time.Sleep(time.Minute)
		_ = r.write(ctx)
		require.NoError(t, r.guard.Unblock(ctx))
		require.Equal(t, []string{
			"deprecated set_points 2027-01-31", "budget 4101 1000 999", "set_points 200 1s",
			"budget 4101 1000 998", "set_points 200 1s",
			"token 401 0s invalid_client",
			"level 4101 NONE BLOCKED", "user 4101 1m0s", "set_points 429 0s rate_limited",
			"refused set_points rate_limited",
			"level 4101 BLOCKED NONE", "service true", "sign", "set_points 200 0s blocked",
			"service false",
		}, seen)
		require.Equal(t, []int{1, 1, 0, 0}, []int{
			r.logged("2027-01-31"), r.logged("ERROR", "osm_invalid_client"), r.logged(osmtest.MemberName), r.logged(osmtest.TokenPrefix),
		})
	})
}

func TestNewRefusesBadSettings(t *testing.T) {
	cfg := ratelimit.Config{Client: osmtest.New(osmtest.Config{}).Client()}
	_, err := ratelimit.New(cfg)
	require.ErrorContains(t, err, "Blocks")
	cfg.Blocks, cfg.Policy.Warning = memlimit.NewBlocks(), 500
	_, err = ratelimit.New(cfg)
	require.ErrorContains(t, err, "Caution >= Warning")
}
