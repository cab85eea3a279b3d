package outboxprom_test

import (
	"context"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxprom"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

func register(collector prometheus.Collector) *prometheus.Registry {
	registry := prometheus.NewPedanticRegistry()
	registry.MustRegister(collector)
	return registry
}

func TestSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		results := outbox.Results{"ok": nil, "fails": assert.AnError, "dies": outbox.Permanent(nil), "waits": outbox.Defer(time.Hour, nil)}
		for id := range results {
			require.NoError(t, store.Enqueue(t.Context(), outbox.Message{ID: id, Topic: "orders", Payload: []byte("1")}))
		}
		require.NoError(t, store.Enqueue(t.Context(), outbox.Message{Topic: "mail", Payload: []byte("1")}))
		require.NoError(t, store.Enqueue(t.Context(), outbox.Message{Topic: "orders", Payload: []byte("1"), AvailableAt: time.Now().Add(24 * time.Hour)}))
		time.Sleep(time.Minute)
		metrics := outboxprom.New(store)
		outboxtest.Drain(t, store, outbox.Config{
			Topic: "orders", Observer: metrics.Observer("orders"), Backoff: func(int) time.Duration { return time.Hour },
			Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { time.Sleep(2 * time.Second); return results }),
		})

		page := scrape(register(metrics))
		require.Subset(t, strings.Split(page, "\n"), []string{
			`outbox_deliveries_total{outcome="succeeded",subscription="",topic="orders"} 1`,
			`outbox_deliveries_total{outcome="failed",subscription="",topic="orders"} 2`,
			`outbox_deliveries_total{outcome="deferred",subscription="",topic="orders"} 1`,
			`outbox_dead_messages_total{subscription="",topic="orders"} 1`,
			`outbox_batch_duration_seconds_sum{subscription="",topic="orders"} 2`,
			`outbox_delivery_lag_seconds_sum{subscription="",topic="orders"} 62`,
			`outbox_messages{status="pending",subscription="",topic="orders"} 2`,
			`outbox_messages{status="scheduled",subscription="",topic="orders"} 1`,
			`outbox_messages{status="dead",subscription="",topic="orders"} 1`,
			`outbox_last_error_timestamp_seconds{subscription="",topic="orders"} 9.46684862e+08`,
			`outbox_oldest_pending_age_seconds{subscription="",topic="mail"} 62`,
			`outbox_last_success_timestamp_seconds{subscription="",topic="mail"} 0`,
		})
		problems, err := promlint.New(strings.NewReader(page)).Lint()
		require.NoError(t, err)
		require.Empty(t, problems)
		require.NotContains(t, scrape(register(outboxprom.New(store, "orders"))), "mail")
	})
}

type hangingStore struct{ outbox.Admin }

func (hangingStore) Subscriptions(ctx context.Context, _ string) ([]outbox.Subscription, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestAStoreThatHangsLeavesTheOtherSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		metrics := outboxprom.New(hangingStore{memstore.New(memstore.Config{})})
		registry, observer := register(metrics), metrics.Observer("orders")
		observer.Claimed(assert.AnError)
		observer.Stalled(1)
		observer.LeaseLost()
		page := scrape(registry)
		require.Contains(t, page, `outbox_stalled_handlers{subscription="",topic="orders"} 1`)
		require.Contains(t, page, `outbox_lost_leases_total{subscription="",topic="orders"} 1`)
		require.Contains(t, page, `outbox_claim_failing{subscription="",topic="orders"} 1`)
		require.NotContains(t, page, "outbox_messages", "a backlog that is unknown is not 0")
		observer.Claimed(nil)
		require.Subset(t, strings.Split(scrape(registry), "\n"),
			[]string{`outbox_claim_failing{subscription="",topic="orders"} 0`, `outbox_claim_errors_total{subscription="",topic="orders"} 1`})
	})
}

func TestEachSubscriptionHasItsOwnSeries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(memstore.Config{})
		require.NoError(t, store.Enqueue(t.Context(), outbox.Message{Topic: "orders", Payload: []byte("1")}))
		require.NoError(t, store.Subscribe(t.Context(), outbox.Subscription{Topic: "orders", Name: "gone"}))
		time.Sleep(2 * time.Hour)
		metrics := outboxprom.New(store)
		outboxtest.Drain(t, store, outbox.Config{
			Topic: "orders", Subscription: "mail", Observer: metrics.SubscriptionObserver("orders", "mail"),
			Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { return nil }),
		})
		page := scrape(register(metrics))
		require.Subset(t, strings.Split(page, "\n"), []string{
			`outbox_deliveries_total{outcome="succeeded",subscription="mail",topic="orders"} 1`,
			`outbox_messages{status="pending",subscription="mail",topic="orders"} 0`,
			`outbox_messages{status="pending",subscription="gone",topic="orders"} 1`,
			`outbox_subscription_idle_seconds{subscription="mail",topic="orders"} 0`,
			`outbox_subscription_idle_seconds{subscription="gone",topic="orders"} 7200`,
		})
		require.NotContains(t, page, `subscription=""`, "the topic has no default subscription")

		_, err := outbox.NewWorker(store, outbox.Config{
			Topic: "orders", Subscription: "mail", Observer: metrics.Observer("orders"),
			Handler: outbox.HandlerFunc(func(context.Context, []outbox.Delivery) error { return nil }),
		})
		require.ErrorContains(t, err, `use SubscriptionObserver("orders", "mail")`)
	})
}
