package publish_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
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
func runFor(t *testing.T, d time.Duration, cfg publish.Config, broker func(publish.Batch) error, messages ...outbox.Message) (entries []outbox.Entry) {
	synctest.Test(t, func(t *testing.T) {
		var mu sync.Mutex
		publisher, err := publish.New(publish.BrokerFunc(func(_ context.Context, batch publish.Batch) error {
			mu.Lock()
			defer mu.Unlock()
			return broker(batch)
		}), cfg)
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
	require.Equal(t, map[string]string{"a": "1:shop.made@0s 2:billing@20s 3:shop.sent@20s ", "b": "4:shop.made@0s "}, got)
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
