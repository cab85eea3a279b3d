package publish_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/publish"
)

// runFor runs a publisher under virtual time. The broker's calls take turns.
// Only the worker is told of cfg.Ordered.
func runFor(t *testing.T, d time.Duration, cfg publish.Config, broker func(publish.Batch) error, messages ...outbox.Message) (entries []outbox.Entry) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		publisher, err := publish.New(publish.BrokerFunc(func(_ context.Context, batch publish.Batch) error {
			mu.Lock()
			defer mu.Unlock()
			return broker(batch)
		}), publish.Config{Destination: cfg.Destination, Route: cfg.Route, Logger: cfg.Logger})
		require.NoError(t, err)
		store := memstore.New(memstore.Config{})
		require.NoError(t, store.Enqueue(t.Context(), messages...))
		worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher, Ordered: cfg.Ordered})
		require.NoError(t, err)
		ctx, cancel := context.WithTimeout(t.Context(), d)
		defer cancel()
		require.NoError(t, worker.Run(ctx))
		entries = outboxtest.Enqueued(t, store, "publish")
	})
	return entries
}

func message(id, key, kind string) outbox.Message {
	return outbox.Message{ID: id, Topic: "publish", Key: key, Type: kind, Payload: []byte(`{"private": 1}`)}
}

func TestAttributesAndLog(t *testing.T) {
	var (
		logs strings.Builder
		got  []publish.Batch
	)
	m := message("e1", "order/a/b", "order_created")
	m.Headers = map[string]string{"traceparent": "00-1", "event_id": "forged"}
	runFor(t, time.Second, publish.Config{Destination: "shop", Logger: slog.New(slog.NewTextHandler(&logs, nil))},
		func(b publish.Batch) error { got = append(got, b); return nil }, m)
	require.Equal(t, []publish.Batch{{Destination: "shop", Messages: []publish.Message{{ID: "e1", Key: "order/a/b", Body: m.Payload, Attributes: map[string]string{
		"event_id": "e1", "event_type": "order_created", "aggregate_type": "order", "aggregate_id": "a/b",
		"created_at": "2000-01-01T00:00:00Z", "traceparent": "00-1",
	}}}}}, got)
	require.Contains(t, logs.String(), "event_id=e1 event_type=order_created aggregate_type=order aggregate_id=a/b")
	require.NotRegexp(t, "private|00-1", logs.String())
}

func TestAnOutageSpendsNoAttempts(t *testing.T) {
	var tries []time.Time
	entries := runFor(t, 2*time.Hour, publish.Config{Destination: "shop"}, func(publish.Batch) error {
		if tries = append(tries, time.Now()); time.Since(tries[0]) < time.Hour {
			return assert.AnError
		}
		return nil
	}, message("e1", "", ""))
	require.Equal(t, outbox.StatusAcked, entries[0].Status)
	require.Zero(t, entries[0].Attempts)
	require.Less(t, tries[1].Sub(tries[0]), time.Second)
	require.InDelta(t, 9, tries[len(tries)-1].Sub(tries[len(tries)-2]).Seconds(), 1)
}

func TestARejectedMessageDiesAlone(t *testing.T) {
	var messages []outbox.Message
	for i := range 100 {
		messages = append(messages, message(fmt.Sprint(i), "one key", ""))
	}
	entries := runFor(t, time.Second, publish.Config{Destination: "shop"}, func(b publish.Batch) error {
		for _, m := range b.Messages {
			if m.Attributes["event_id"] == "37" {
				return publish.ErrRejected
			}
		}
		return nil
	}, messages...)
	for _, e := range entries {
		require.Equal(t, map[bool]outbox.Status{true: outbox.StatusDead, false: outbox.StatusAcked}[e.ID == "37"], e.Status, e.ID)
	}
}

func TestAMissingDestinationKeepsBackOnlyItsKeys(t *testing.T) {
	var start time.Time
	got := map[string]string{}
	cfg := publish.Config{Destination: "shop.{event_type}", Ordered: true, Route: func(m outbox.Message) string {
		return map[string]string{"paid": "billing"}[m.Type]
	}}
	entries := runFor(t, time.Minute, cfg, func(b publish.Batch) error {
		if start.IsZero() {
			start = time.Now()
		}
		if b.Destination == "billing" && time.Since(start) < 15*time.Second {
			return publish.ErrDestination
		}
		for _, m := range b.Messages {
			got[b.OrderingKey] += fmt.Sprintf("%s:%s@%v ", m.Attributes["event_id"], b.Destination, time.Since(start))
		}
		return nil
	}, message("1", "a", "made"), message("2", "a", "paid"), message("3", "a", "sent"), message("4", "b", "made"), message("5", "c", ""))
	require.Equal(t, map[string]string{"a": "1:shop.made@0s 2:billing@16s 3:shop.sent@16s ", "b": "4:shop.made@0s "}, got)
	require.Equal(t, "no_destination", entries[4].ErrorCode)
	require.Equal(t, outbox.StatusDead, entries[4].Status)
}

func TestABrokerThatPanicsSpendsAnAttempt(t *testing.T) {
	entries := runFor(t, time.Millisecond, publish.Config{Destination: "shop"}, func(publish.Batch) error { panic("oops") }, message("e1", "", ""))
	require.Equal(t, 1, entries[0].Attempts)
	require.Equal(t, "the broker panicked: oops", entries[0].LastError)
}

func TestANameThatCannotExistKillsOnlyTheMessageThatMadeIt(t *testing.T) {
	broker := func(b publish.Batch) error {
		if strings.Contains(b.Destination, " ") {
			return fmt.Errorf("%w: %w", publish.ErrDestination, publish.ErrRejected)
		}
		return nil
	}
	messages := []outbox.Message{message("1", "", "order placed"), message("2", "", "made")}
	for destination, want := range map[string]string{"shop.{event_type}": "dlq acked", "my shop": "pending pending"} {
		entries := runFor(t, time.Minute, publish.Config{Destination: destination}, broker, messages...)
		require.Equal(t, want, fmt.Sprint(entries[0].Status, " ", entries[1].Status), destination)
	}
}

func TestASlowLinkGetsSmallerBatches(t *testing.T) {
	var messages []outbox.Message
	for i := range 100 {
		m := message(fmt.Sprint(i), "", "")
		m.Payload = []byte(`"` + strings.Repeat("x", 20_000) + `"`)
		messages = append(messages, m)
	}
	entries := runFor(t, 2*time.Minute, publish.Config{Destination: "shop"}, func(b publish.Batch) error {
		took := time.Duration(len(b.Messages)) * time.Second / 3 // At 480 kbit/s.
		if time.Sleep(min(took, 10*time.Second)); took > 10*time.Second {
			return context.DeadlineExceeded
		}
		return nil
	}, messages...)
	for _, e := range entries {
		require.Equal(t, "acked 0", fmt.Sprint(e.Status, " ", e.Attempts), e.ID)
	}
}

func TestASilentBrokerSpendsNoAttemptsUnderAShortHandlerTimeout(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		publisher, err := publish.New(publish.BrokerFunc(func(ctx context.Context, batch publish.Batch) error {
			if len(batch.Messages) == 1 {
				return nil
			}
			<-ctx.Done()
			return ctx.Err()
		}), publish.Config{Destination: "shop"})
		require.NoError(t, err)
		store := memstore.New(memstore.Config{})
		require.NoError(t, store.Enqueue(t.Context(), message("a", "", ""), message("b", "", "")))
		for range 2 {
			outboxtest.Drain(t, store, outbox.Config{Topic: "publish", Handler: publisher, HandlerTimeout: time.Second, MaxAttempts: 1})
			time.Sleep(time.Minute)
		}
		for _, e := range outboxtest.Enqueued(t, store, "publish") {
			require.Equal(t, "acked 0", fmt.Sprint(e.Status, " ", e.Attempts), e.ID)
		}
	})
}

func TestTheWorkersOrderedIsEnough(t *testing.T) {
	got := ""
	entries := runFor(t, time.Minute, publish.Config{Destination: "shop", Ordered: true}, func(b publish.Batch) error {
		var results publish.Results
		for _, m := range b.Messages {
			if m.ID != "first" {
				got, results = got+m.ID, append(results, nil)
			} else if results = append(results, publish.ErrRejected); b.OrderingKey != "" {
				break
			}
		}
		return results.Err()
	}, message("first", "k", ""), message("second", "k", ""))
	require.Empty(t, got)
	require.Equal(t, "dlq pending", fmt.Sprint(entries[0].Status, " ", entries[1].Status))
}

func TestEachAnswerIsHonouredForItsMessage(t *testing.T) {
	answers, sent := map[string]error{"has": nil, "never": publish.ErrRejected, "later": publish.ErrDeferred, "full": publish.ErrDestination}, map[string]int{}
	entries := runFor(t, time.Hour, publish.Config{Destination: "shop.{event_type}"}, func(b publish.Batch) error {
		var results publish.Results
		for _, m := range b.Messages {
			results, sent[m.ID] = append(results, answers[m.ID]), sent[m.ID]+1
		}
		return fmt.Errorf("wrapped: %w", results)
	}, message("never", "", "a"), message("later", "", "a"), message("has", "", "a"), message("full", "", "a"))
	var got []string
	for _, e := range entries {
		got = append(got, fmt.Sprint(e.Status, " ", e.Attempts, " ", e.ErrorCode))
	}
	require.Equal(t, []string{"dlq 1 rejected", "pending 0 broker_deferred", "acked 0 ", "pending 0 bad_destination"}, got)
	require.Equal(t, []int{1, 1}, []int{sent["has"], sent["never"]})
}

// running starts a worker, which needs virtual time.
func running(t *testing.T, ordered bool, broker publish.BrokerFunc) (*memstore.Store, *publish.Publisher) {
	publisher, err := publish.New(broker, publish.Config{Destination: "{event_type}"})
	require.NoError(t, err)
	store := memstore.New(memstore.Config{})
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher, Ordered: ordered})
	require.NoError(t, err)
	var stopped sync.WaitGroup
	stopped.Go(func() { assert.NoError(t, worker.Run(t.Context())) })
	t.Cleanup(stopped.Wait)
	return store, publisher
}

func TestADestinationThatIsSlowToFailDelaysNoOther(t *testing.T) {
	for _, ordered := range []bool{false, true} {
		synctest.Test(t, func(t *testing.T) {
			var prompt atomic.Int32
			store, _ := running(t, ordered, func(ctx context.Context, b publish.Batch) error {
				if b.Destination == "silent" {
					<-ctx.Done()
					return publish.ErrDestination
				}
				created, err := time.Parse(time.RFC3339Nano, b.Messages[0].Attributes["created_at"])
				if time.Since(created) < time.Second {
					prompt.Add(int32(len(b.Messages)))
				}
				return err
			})
			for i := range 2000 {
				require.NoError(t, store.Enqueue(t.Context(), message(fmt.Sprint(i), fmt.Sprint(i), "silent")))
			}
			time.Sleep(time.Minute)
			for i := range 30 {
				require.NoError(t, store.Enqueue(t.Context(), message(fmt.Sprint("sound", i), "", "sound")))
				time.Sleep(time.Second)
			}
			require.EqualValues(t, 30, prompt.Load())
		})
	}
}

func TestHealthSaysWhenNothingGetsThrough(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, publisher := running(t, false, func(_ context.Context, b publish.Batch) error {
			return map[string]error{"refusing": publish.ErrDestination}[b.Destination]
		})
		require.NoError(t, publisher.Health())
		require.NoError(t, store.Enqueue(t.Context(), message("a", "", "refusing")))
		time.Sleep(time.Hour)
		require.ErrorIs(t, publisher.Health(), publish.ErrDestination)

		require.NoError(t, store.Enqueue(t.Context(), message("b", "", "sound")))
		time.Sleep(20 * time.Second)
		require.NoError(t, publisher.Health(), "another destination works")
		time.Sleep(21 * time.Second)
		require.Error(t, publisher.Health())

		_, err := outbox.Apply(t.Context(), store, "publish", outbox.ActionCancel, outbox.Selection{All: true}, nil)
		require.NoError(t, err)
		time.Sleep(time.Minute)
		require.NoError(t, publisher.Health(), "nothing is waiting")
	})
}
