// Package outboxprom is a Prometheus collector for an outbox and its workers.
// Each series has the labels topic and subscription. The default subscription's is
// empty, which to Prometheus is no label. These are read from the store at each scrape,
// so every replica reports the same, and they are absent while it does not answer:
//
//	outbox_messages                        by status: scheduled, pending, claimed, held or dead
//	outbox_oldest_pending_age_seconds
//	outbox_last_success_timestamp_seconds  0 if there has been none
//	outbox_last_error_timestamp_seconds
//	outbox_subscription_idle_seconds       since a worker last looked for messages
//
// These count the work of this process:
//
//	outbox_deliveries_total                by outcome: succeeded, failed or deferred
//	outbox_dead_messages_total
//	outbox_batch_duration_seconds          a histogram
//	outbox_delivery_lag_seconds            a histogram, from enqueue to ack
//	outbox_claim_errors_total
//	outbox_claim_failing                   1 while the worker cannot claim
//	outbox_stalled_handlers                calls of the handler that seem to hang
//	outbox_lost_leases_total
package outboxprom

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/outbox"
)

// scrapeTimeout is well within Prometheus's own, so that a store that hangs does
// not cost a scrape its other series.
const scrapeTimeout = 3 * time.Second

// Collector is a [prometheus.Collector].
type Collector struct {
	store outbox.Admin
	// everyTopic says that the store is asked for its topics at each scrape.
	everyTopic bool

	messages, oldest, lastSuccess, lastError, idle *prometheus.Desc
	deliveries, dead, claimErrors, lostLeases      *prometheus.CounterVec
	batchDuration, lag                             *prometheus.HistogramVec
	claimFailing, stalled                          *prometheus.GaugeVec

	mu     sync.Mutex
	topics map[string]bool
}

// New returns a collector for the caller to register. It reads the backlog of each
// subscription of the given topics, or of every topic in the store if none is given, and also
// that of each topic given to [Collector.Observer].
func New(store outbox.Admin, topics ...string) *Collector {
	labels := func(more []string) []string { return append([]string{"topic", "subscription"}, more...) }
	gauge := func(name, help string, more ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels(more), nil)
	}
	counter := func(name, help string, more ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels(more))
	}
	histogram := func(name, help string, buckets ...float64) *prometheus.HistogramVec {
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels(nil))
	}
	c := &Collector{
		store: store, everyTopic: len(topics) == 0, topics: map[string]bool{},

		messages:    gauge("outbox_messages", "Messages that are not acked, by status. Those that are not yet available are scheduled, and not pending.", "status"),
		oldest:      gauge("outbox_oldest_pending_age_seconds", "The longest that a pending message has been available."),
		lastSuccess: gauge("outbox_last_success_timestamp_seconds", "When any worker last acked a message, or 0."),
		lastError:   gauge("outbox_last_error_timestamp_seconds", "When any worker last recorded an error, or 0."),
		idle:        gauge("outbox_subscription_idle_seconds", "How long the subscription has had no worker, to within a minute."),
		deliveries:  counter("outbox_deliveries_total", "Messages that this process's handler was given, by outcome.", "outcome"),
		dead:        counter("outbox_dead_messages_total", "Failed deliveries of this process that made a message dead."),
		claimErrors: counter("outbox_claim_errors_total", "Claims of this process that the store did not answer."),
		lostLeases:  counter("outbox_lost_leases_total", "Batches whose lease ended while this process's handler had them."),
		batchDuration: histogram("outbox_batch_duration_seconds", "How long the handler took over a batch.",
			.001, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30),
		lag: histogram("outbox_delivery_lag_seconds", "The time from a message's becoming available to its delivery.",
			.005, .025, .1, .25, 1, 2.5, 10, 30, 60, 300, 900, 3600),
		claimFailing: prometheus.NewGaugeVec(
			prometheus.GaugeOpts{Name: "outbox_claim_failing", Help: "1 if this process's last claim failed, and otherwise 0."}, labels(nil)),
		stalled: prometheus.NewGaugeVec(
			prometheus.GaugeOpts{Name: "outbox_stalled_handlers", Help: "Calls of this process's handler that seem to hang."}, labels(nil)),
	}
	for _, topic := range topics {
		c.topics[topic] = true
	}
	return c
}

// Observer returns the [outbox.Config.Observer] of a worker of that topic's default subscription.
func (c *Collector) Observer(topic string) outbox.Observer { return c.SubscriptionObserver(topic, "") }

// SubscriptionObserver is [Collector.Observer] for a worker with an [outbox.Config.Subscription].
func (c *Collector) SubscriptionObserver(topic, subscription string) outbox.Observer {
	c.mu.Lock()
	c.topics[topic] = true
	c.mu.Unlock()

	topic, subscription = label(topic), label(subscription)
	add := func(counter prometheus.Counter) func(int) { return func(n int) { counter.Add(float64(n)) } }
	observe := func(histogram *prometheus.HistogramVec) func(time.Duration) {
		series := histogram.WithLabelValues(topic, subscription)
		return func(d time.Duration) { series.Observe(d.Seconds()) }
	}
	claimErrors, claimFailing := c.claimErrors.WithLabelValues(topic, subscription), c.claimFailing.WithLabelValues(topic, subscription)
	stalled := c.stalled.WithLabelValues(topic, subscription)
	return outbox.Observer{
		Succeeded:    add(c.deliveries.WithLabelValues(topic, subscription, "succeeded")),
		Failed:       add(c.deliveries.WithLabelValues(topic, subscription, "failed")),
		Deferred:     add(c.deliveries.WithLabelValues(topic, subscription, "deferred")),
		Dead:         add(c.dead.WithLabelValues(topic, subscription)),
		BatchLatency: observe(c.batchDuration),
		Lag:          observe(c.lag),
		Stalled:      func(change int) { stalled.Add(float64(change)) },
		LeaseLost:    c.lostLeases.WithLabelValues(topic, subscription).Inc,
		Accept: func(name string) error {
			if label(name) != subscription {
				return fmt.Errorf("outboxprom: the worker's observer counts for another subscription: use SubscriptionObserver(%q, %q)", topic, name)
			}
			return nil
		},
		Claimed: func(err error) {
			if err == nil {
				claimFailing.Set(0)
				return
			}
			claimFailing.Set(1)
			claimErrors.Inc()
		},
	}
}

func (c *Collector) ofThisProcess() []prometheus.Collector {
	return []prometheus.Collector{c.deliveries, c.dead, c.claimErrors, c.batchDuration, c.lag, c.claimFailing, c.stalled, c.lostLeases}
}

// Describe implements [prometheus.Collector].
func (c *Collector) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{c.messages, c.oldest, c.lastSuccess, c.lastError, c.idle} {
		out <- desc
	}
	for _, collector := range c.ofThisProcess() {
		collector.Describe(out)
	}
}

// Collect implements [prometheus.Collector]. It reports no error, since by default
// that would fail the whole scrape just when the program's other series matter most.
func (c *Collector) Collect(out chan<- prometheus.Metric) {
	for _, collector := range c.ofThisProcess() {
		collector.Collect(out)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	for _, topic := range c.currentTopics(ctx) {
		subscriptions, _ := oncall.Subscriptions(ctx, c.store, topic)
		for _, s := range subscriptions {
			if stats, err := c.store.Subscription(s.Name).Stats(ctx, topic); err == nil {
				c.collectStats(out, s, stats)
			}
		}
	}
}

func (c *Collector) currentTopics(ctx context.Context) (topics []string) {
	if c.everyTopic {
		topics, _ = outbox.Topics(ctx, c.store) // If the store cannot list them, those of the workers remain.
	}
	c.mu.Lock()
	topics = slices.AppendSeq(topics, maps.Keys(c.topics))
	c.mu.Unlock()
	slices.Sort(topics)
	return slices.CompactFunc(topics, func(a, b string) bool { return label(a) == label(b) })
}

func (c *Collector) collectStats(out chan<- prometheus.Metric, of outbox.Subscription, s outbox.Stats) {
	gauge := func(desc *prometheus.Desc, value float64, more ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, append([]string{label(of.Topic), label(of.Name)}, more...)...)
	}
	for status, n := range map[string]int{"scheduled": s.Scheduled, "pending": s.Backlog(), "claimed": s.Claimed, "held": s.Held, "dead": s.Dead} {
		gauge(c.messages, float64(n), status)
	}
	gauge(c.oldest, s.OldestPendingAge.Seconds())
	gauge(c.lastSuccess, float64(max(s.LastSuccessAt.Unix(), 0)))
	gauge(c.lastError, float64(max(s.LastErrorAt.Unix(), 0)))
	gauge(c.idle, oncall.Idle(of, time.Now()).Seconds())
}

// label makes a topic UTF-8, as Prometheus requires and plain SQL on SQLite does not.
func label(topic string) string { return strings.ToValidUTF8(topic, "\ufffd") }
