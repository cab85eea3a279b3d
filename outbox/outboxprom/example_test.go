package outboxprom_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxprom"
)

func Example() {
	ctx, store, registry := context.Background(), memstore.New(memstore.Config{}), prometheus.NewRegistry()
	metrics := outboxprom.New(store)
	registry.MustRegister(metrics)
	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic:    "orders",
		Observer: metrics.Observer("orders"),
		Handler:  outbox.Each(func(context.Context, outbox.Delivery) error { return nil }),
	})
	check(err)
	check(store.Enqueue(ctx, outbox.Message{Topic: "orders", Payload: []byte(`{}`)}))
	check(worker.Drain(ctx))

	for line := range strings.Lines(scrape(registry)) {
		if strings.HasPrefix(line, "outbox_deliveries_total") {
			fmt.Print(line)
		}
	}
	// Output:
	// outbox_deliveries_total{outcome="deferred",subscription="",topic="orders"} 0
	// outbox_deliveries_total{outcome="failed",subscription="",topic="orders"} 0
	// outbox_deliveries_total{outcome="succeeded",subscription="",topic="orders"} 1
}

func scrape(registry *prometheus.Registry) string {
	page := httptest.NewRecorder()
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return page.Body.String()
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
