package ops

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/outboxprom"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// OutboxMetrics registers a topic's series, and returns the observer for its
// worker. They are those of package outboxprom, and the figures of the worker's own
// subscription under the names with no label that the shipped dashboard uses.
func OutboxMetrics(registry prometheus.Registerer, store outbox.Admin, topic, subscription string) outbox.Observer {
	shared := &sharedStats{Admin: store, subscription: subscription}
	current := outboxprom.New(shared, topic)
	registry.MustRegister(&inTurn{collectors: []prometheus.Collector{current, Gauges(shared.last, []Gauge[outbox.Stats]{
		{"outbox_pending_total", "Messages waiting for delivery.", func(s outbox.Stats) float64 { return float64(s.Backlog()) }},
		{"outbox_claimed_total", "Messages that a worker has claimed.", func(s outbox.Stats) float64 { return float64(s.Claimed) }},
		{"outbox_held_total", "Messages held until a reason ends.", func(s outbox.Stats) float64 { return float64(s.Held) }},
		{"outbox_dlq_total", "Dead messages.", func(s outbox.Stats) float64 { return float64(s.Dead) }},
		{"oldest_pending_age_seconds", "The longest that a pending message has waited.", func(s outbox.Stats) float64 { return s.OldestPendingAge.Seconds() }},
	})}})

	if postgres, ok := store.(interface {
		VacuumHorizon(context.Context) (pgstore.VacuumHorizon, error)
	}); ok {
		registry.MustRegister(Gauges(postgres.VacuumHorizon, []Gauge[pgstore.VacuumHorizon]{
			{"outbox_vacuum_horizon_age_seconds", "How long the oldest session that holds vacuum back has been in its transaction.",
				func(v pgstore.VacuumHorizon) float64 { return v.Age.Seconds() }},
			{"outbox_vacuum_horizon_age_transactions", "How many transactions back the vacuum horizon is.",
				func(v pgstore.VacuumHorizon) float64 { return float64(v.Transactions) }},
		}))
	}

	with := promauto.With(registry)
	succeeded := with.NewCounter(prometheus.CounterOpts{Name: "sync_send_success_total", Help: "Messages that the handler delivered."})
	failed := with.NewCounter(prometheus.CounterOpts{Name: "sync_send_failure_total", Help: "Messages for which the handler returned an error."})
	latency := with.NewHistogram(prometheus.HistogramOpts{
		Name: "sync_batch_latency_ms", Help: "How long the handler took over a batch, in milliseconds.",
		Buckets: []float64{1, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000, 30000},
	})
	andAdd := func(count func(int), counter prometheus.Counter) func(int) {
		return func(n int) { count(n); counter.Add(float64(n)) }
	}
	o := current.SubscriptionObserver(topic, subscription)
	// sync_send_failure_total includes deferrals, and alerts on a broker's outage rely on that.
	o.Succeeded, o.Failed, o.Deferred = andAdd(o.Succeeded, succeeded), andAdd(o.Failed, failed), andAdd(o.Deferred, failed)
	observeLatency := o.BatchLatency
	o.BatchLatency = func(d time.Duration) { observeLatency(d); latency.Observe(float64(d) / float64(time.Millisecond)) }
	return o
}

// sharedStats keeps one subscription's last answer, so that a scrape counts the backlog once for both sets of names.
type sharedStats struct {
	outbox.Admin
	subscription string
	stats        *outbox.Stats
}

func (s *sharedStats) Subscription(name string) outbox.Admin {
	if name == s.subscription {
		return s
	}
	return s.Admin.Subscription(name)
}

func (s *sharedStats) Stats(ctx context.Context, topic string) (outbox.Stats, error) {
	stats, err := s.Admin.Subscription(s.subscription).Stats(ctx, topic)
	if err == nil {
		s.stats = &stats
	}
	return stats, err
}

// last gives each answer once, so that a scrape which got none shows none.
func (s *sharedStats) last(context.Context) (stats outbox.Stats, err error) {
	if s.stats == nil {
		return stats, errors.New("the subscription's backlog could not be read")
	}
	stats, s.stats = *s.stats, nil
	return stats, nil
}

// inTurn runs its collectors one after another, for one scrape at a time.
type inTurn struct {
	mu         sync.Mutex
	collectors []prometheus.Collector
}

func (t *inTurn) Describe(out chan<- *prometheus.Desc) {
	for _, c := range t.collectors {
		c.Describe(out)
	}
}

func (t *inTurn) Collect(out chan<- prometheus.Metric) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, c := range t.collectors {
		c.Collect(out)
	}
}
