package outbox_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func TestOutcomes(t *testing.T) {
	retried := func(text, code string) outbox.Outcome {
		return outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: time.Second, Error: text, Code: code}
	}
	dead := func(text, code string) outbox.Outcome {
		return outbox.Outcome{Status: outbox.StatusDead, Spent: true, Reason: outbox.ReasonPermanent, Error: text, Code: code}
	}
	acked := outbox.Outcome{Status: outbox.StatusAcked}
	for name, c := range map[string]struct {
		handle outbox.HandlerFunc
		want   outbox.Outcome
	}{
		"nil":          {returns(nil), acked},
		"plain":        {returns(errDown), retried("it is down", "")},
		"coded":        {returns(outbox.WithCode("net", errDown)), retried("it is down", "net")},
		"coded nil":    {returns(outbox.WithCode("net", nil)), acked},
		"code inside":  {returns(outbox.Permanent(outbox.WithCode("net", errDown))), dead("it is down", "net")},
		"code outside": {returns(outbox.WithCode("net", outbox.Permanent(nil))), dead("permanent failure", "net")},
		"wrapped":      {returns(fmt.Errorf("send: %w", outbox.Permanent(errDown))), dead("send: it is down", "")},
		"unstorable":   {returns(errors.New("\x00" + strings.Repeat("é", 600))), retried("\uFFFD"+strings.Repeat("é", 510), "")},
		"defer":        {returns(outbox.Defer(time.Hour, nil)), outbox.Outcome{Status: outbox.StatusPending, Delay: time.Hour, Error: "deferred"}},
		"hold":         {returns(outbox.Hold("login:7", errDown)), outbox.Outcome{Status: outbox.StatusHeld, Reason: "login:7", Error: "it is down"}},
		"bad hold":     {returns(outbox.Hold("\x00", nil)), retried("the reason of a hold holds a NUL or is not UTF-8", "")},
		"panic":        {func(context.Context, []outbox.Delivery) error { panic("oh") }, retried("the handler panicked: oh", "panic")},
		"goexit":       {func(context.Context, []outbox.Delivery) error { runtime.Goexit(); return nil }, retried("the handler ended its goroutine", "")},

		"empty results":   {returns(outbox.Results{}), acked},
		"wrapped results": {returns(fmt.Errorf("send: %w", outbox.Results{"a": outbox.Permanent(errDown)})), dead("it is down", "")},
		"joined results":  {returns(errors.Join(outbox.Results{}, errDown)), retried("every message was delivered\nit is down", "")},
		"results for another": {
			returns(outbox.Results{"b": errDown}),
			retried("the handler's results name a message that is not in its batch: 1 not delivered, such as b: it is down", ""),
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble(t, func(t *testing.T, r *rig) {
				r.add("a")
				var got []outbox.Outcome
				cfg := outbox.Config{AfterBatch: func(_ context.Context, report outbox.Report) { got = report.Outcomes }}
				require.NoError(t, r.worker(cfg, c.handle).Drain(t.Context()))
				require.Equal(t, []outbox.Outcome{c.want}, got)
			})
		})
	}
}

func TestOrderedSendsBackWhatFollowsAFailure(t *testing.T) {
	bubble(t, func(_ *testing.T, r *rig) {
		r.add("a/1", "a/2", "a/3", "a/4", "b/1", "x", "y")
		r.run(outbox.Config{Ordered: true}, once(outbox.Results{"a/2": errDown, "a/4": outbox.Permanent(nil), "x": errDown}))
		for _, id := range []string{"a/1", "b/1", "y"} {
			r.state(id, outbox.StatusAcked, 0)
		}
		r.state("a/2", outbox.StatusPending, 1)
		r.state("a/3", outbox.StatusPending, 0)
		r.state("a/4", outbox.StatusPending, 0)
		r.after(time.Minute, "0s a/1 a/2 a/3 a/4 b/1 x y", "1s a/2 a/3 a/4 x")
	})
}

func TestAfterBatchCanReleaseWhatWasJustHeld(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.add("a")
		r.run(outbox.Config{AfterBatch: func(ctx context.Context, _ outbox.Report) {
			if _, err := r.Release(ctx, "t", "login"); err != nil {
				t.Error(err)
			}
		}}, once(outbox.Hold("login", nil)))
		r.after(0, "0s a", "0s a")
		r.state("a", outbox.StatusAcked, 0)
	})
}

func TestObserverAndLog(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		var (
			seen []any
			log  bytes.Buffer
		)
		r.add("a", "b", "c", "d", "e")
		worker := r.worker(outbox.Config{
			Logger: slog.New(slog.NewTextHandler(&log, nil)),
			Observer: outbox.Observer{
				Succeeded:    func(n int) { seen = append(seen, n) },
				Failed:       func(n int) { seen = append(seen, n) },
				BatchLatency: func(d time.Duration) { seen = append(seen, d) },
			},
		}, func(context.Context, []outbox.Delivery) error {
			time.Sleep(time.Second)
			return outbox.Results{"a": outbox.Defer(time.Hour, nil), "b": errDown, "c": outbox.Permanent(errDown)}
		})
		require.NoError(t, worker.Drain(t.Context()))
		require.Equal(t, []any{2, 3, time.Second}, seen)
		require.Regexp(t, `^[^\n]*ERROR.*component=outbox.*message_id=c.*event=message_dead.*\n.*WARN.*message_id=b.*messages=2\n$`, log.String())
		require.NotContains(t, log.String(), "secret")
	})
}
