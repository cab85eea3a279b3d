package ops

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/patrolsync/patrolsync/outbox"
)

const scrapeTimeout = 3 * time.Second

// NewRegistry returns a registry with the series of the Go runtime and the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// OutboxMetrics registers a topic's series, and returns the observer for its worker.
func OutboxMetrics(registry prometheus.Registerer, store outbox.Admin, topic string) outbox.Observer {
	registry.MustRegister(Gauges(func(ctx context.Context) (outbox.Stats, error) { return store.Stats(ctx, topic) }, []Gauge[outbox.Stats]{
		{"outbox_pending_total", "Messages waiting for delivery.", func(s outbox.Stats) float64 { return float64(s.Pending) }},
		{"outbox_claimed_total", "Messages in a worker's hands.", func(s outbox.Stats) float64 { return float64(s.Claimed) }},
		{"outbox_held_total", "Messages held until a reason ends.", func(s outbox.Stats) float64 { return float64(s.Held) }},
		{"outbox_dlq_total", "Dead messages.", func(s outbox.Stats) float64 { return float64(s.Dead) }},
		{"oldest_pending_age_seconds", "The longest that a pending message has waited.", func(s outbox.Stats) float64 { return s.OldestPendingAge.Seconds() }},
	}))
	with := promauto.With(registry)
	succeeded := with.NewCounter(prometheus.CounterOpts{Name: "sync_send_success_total", Help: "Messages that the handler delivered."})
	failed := with.NewCounter(prometheus.CounterOpts{Name: "sync_send_failure_total", Help: "Messages for which the handler returned an error."})
	latency := with.NewHistogram(prometheus.HistogramOpts{
		Name: "sync_batch_latency_ms", Help: "How long the handler took over a batch, in milliseconds.",
		Buckets: []float64{1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000},
	})
	return outbox.Observer{
		Succeeded:    func(n int) { succeeded.Add(float64(n)) },
		Failed:       func(n int) { failed.Add(float64(n)) },
		BatchLatency: func(d time.Duration) { latency.Observe(float64(d) / float64(time.Millisecond)) },
	}
}

// Gauge is a series whose value comes from a reading of type T.
type Gauge[T any] struct {
	Name, Help string
	Value      func(T) float64
}

// Gauges takes one reading at each scrape. If that fails the series are
// absent, which an alert can tell from a healthy zero.
func Gauges[T any](read func(context.Context) (T, error), gauges []Gauge[T]) prometheus.Collector {
	c := collector[T]{read: read, gauges: gauges}
	for _, gauge := range gauges {
		c.descs = append(c.descs, prometheus.NewDesc(gauge.Name, gauge.Help, nil, nil))
	}
	return c
}

type collector[T any] struct {
	read   func(context.Context) (T, error)
	gauges []Gauge[T]
	descs  []*prometheus.Desc
}

func (c collector[T]) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range c.descs {
		out <- desc
	}
}

func (c collector[T]) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	reading, err := c.read(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.descs[0], err)
		return
	}
	for i, gauge := range c.gauges {
		out <- prometheus.MustNewConstMetric(c.descs[i], prometheus.GaugeValue, gauge.Value(reading))
	}
}
