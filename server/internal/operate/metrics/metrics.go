// Package metrics turns what the SDK's observers hear into Prometheus series.
package metrics

import (
	"context"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/outbox/scoresync/sdk"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

// Metrics registers series. Call each method once.
type Metrics struct{ Registry prometheus.Registerer }

func (m Metrics) counter(name, help string) prometheus.Counter {
	return promauto.With(m.Registry).NewCounter(prometheus.CounterOpts{Name: name, Help: help})
}

// counterBy starts the known values at 0, so that an alert sees their first rise.
func (m Metrics) counterBy(name, help, label string, known ...string) *prometheus.CounterVec {
	counter := promauto.With(m.Registry).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
	for _, value := range known {
		counter.WithLabelValues(value)
	}
	return counter
}

func (m Metrics) histogram(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return promauto.With(m.Registry).NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

// Read adds a gauge that is read from the database at each scrape.
func (m Metrics) Read(name, help string, read func(context.Context) (int, error)) {
	m.Registry.MustRegister(ops.Gauges(read, []ops.Gauge[int]{{Name: name, Help: help, Value: func(n int) float64 { return float64(n) }}}))
}

// Sync returns the observer of score sync.
func (m Metrics) Sync(ledger scoresync.Ledger) scoresync.Observer {
	count := func(statuses ...scoresync.Status) func(context.Context) (int, error) {
		return func(ctx context.Context) (int, error) { return ledger.Count(ctx, scoresync.Filter{Statuses: statuses}) }
	}
	m.Read("score_outbox_pending_entries", "Awards on their way to OSM.", count(scoresync.StatusPending, scoresync.StatusAuthRevoked))
	m.Read("score_outbox_conflict_entries", "Awards in conflict, waiting for a leader.", count(scoresync.StatusConflict))
	m.Read("score_outbox_failed_entries", "Failed awards, waiting for a leader.", count(scoresync.StatusFailed))

	created := m.counter("score_outbox_entries_created_total", "Awards accepted.")
	processed := m.counterBy("score_outbox_entries_processed_total", "Awards that moved to a status.", "status",
		"applied", "auth_revoked", "conflict", "failed", "discarded")
	retried := m.counter("score_outbox_retry_total", "Awards that spent an attempt and will be tried again.")
	duration := m.histogram("score_outbox_sync_duration_seconds", "How long a pass over a section took.", prometheus.DefBuckets).WithLabelValues()
	doubts := m.counter("score_outbox_doubts_total", "Writes that OSM left unconfirmed.")
	edits := m.counter("score_outbox_outside_edits_total", "Totals found to have been changed in OSM.")
	return scoresync.Observer{
		Accepted:    func(n int) { created.Add(float64(n)) },
		Moved:       func(a scoresync.Award) { processed.WithLabelValues(string(a.Status)).Inc() },
		Retried:     func(n int) { retried.Add(float64(n)) },
		Synced:      func(_ int64, took time.Duration) { duration.Observe(took.Seconds()) },
		Doubted:     func(int64) { doubts.Inc() },
		OutsideEdit: func(int64) { edits.Inc() },
	}
}

// Ledger returns a ledger that counts the submissions that it could not store.
// A full disk shows here, since it fails no read and so no probe.
func (m Metrics) Ledger(ledger scoresync.Ledger) scoresync.Ledger {
	return countingLedger{ledger, m.counter("score_outbox_store_errors_total", "Submissions that the database did not store.")}
}

type countingLedger struct {
	scoresync.Ledger
	failures prometheus.Counter
}

func (l countingLedger) Accept(ctx context.Context, batch scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	stored, err := l.Ledger.Accept(ctx, batch, awards, messages)
	if err != nil && ctx.Err() == nil {
		l.failures.Inc()
	}
	return stored, err
}

// Guard returns the observer of calls to OSM.
func (m Metrics) Guard() ratelimit.Observer {
	duration := m.histogram("osm_api_request_duration_seconds", "How long calls to OSM took. The status is 0 if no reply came.",
		prometheus.DefBuckets, "endpoint", "status_code")
	failures := m.counterBy("osm_api_errors_total", "Calls to OSM that failed.", "type",
		"blocked", "rate_limited", "token_dead", "revoked", "invalid_client", "forbidden", "refused", "invalid_request", "gone", "unavailable", "bad_reply", "other")
	refused := m.counterBy("osm_api_refused_total", "Calls that were not made, to keep within OSM's limits.", "type", "blocked", "rate_limited")
	blocks := m.counter("osm_block_events_total", "Replies that said that the application is blocked.")
	changes := m.counterBy("osm_rate_limit_state_changes_total", "Times that a user's rate-limit state changed.", "state", "NONE", "DEGRADED", "BLOCKED")
	cacheFailures := m.counter("osm_rate_limit_cache_errors_total", "Failures of the store that shares budgets between replicas.")
	deprecated := promauto.With(m.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "osm_api_deprecated", Help: "1 for an endpoint that OSM has said works only until a date.",
	}, []string{"endpoint", "date"})

	limit := m.expiring("osm_rate_limit_total", "A user's requests in this window.", "user_id")
	remaining := m.expiring("osm_rate_limit_remaining", "A user's requests left in this window.", "user_id")
	reset := m.expiring("osm_rate_limit_reset_seconds", "The time until a user's window ends.", "user_id")
	userBlocked := m.expiring("osm_user_blocked", "1 while a user waits out a 429.", "user_id")
	return ratelimit.Observer{
		Request: func(endpoint osmclient.Endpoint, status int, took time.Duration, err error) {
			duration.WithLabelValues(string(endpoint), strconv.Itoa(status)).Observe(took.Seconds())
			if err != nil {
				failures.WithLabelValues(osmclient.KindName(err)).Inc()
			}
		},
		Refused: func(_ osmclient.Endpoint, err error) { refused.WithLabelValues(osmclient.KindName(err)).Inc() },
		Budget: func(userID int64, budget osmclient.Budget) {
			if budget.Limit > 0 {
				limit.set(userID, budget.Reset, constant(budget.Limit))
			}
			remaining.set(userID, budget.Reset, constant(budget.Remaining))
			reset.set(userID, budget.Reset, time.Duration.Seconds)
		},
		UserBlocked:  func(userID int64, until time.Time) { userBlocked.set(userID, until, constant(1)) },
		LevelChanged: func(_ int64, _, to ratelimit.Level) { changes.WithLabelValues(string(to)).Inc() },
		BlockSign:    func(ratelimit.Block) { blocks.Inc() },
		Deprecated: func(endpoint osmclient.Endpoint, date string) {
			deprecated.WithLabelValues(string(endpoint), date).Set(1)
		},
		CacheFailed: func(error) { cacheFailures.Inc() },
	}
}

// Block adds the gauge of the service block, which is the same on every replica.
func (m Metrics) Block(guard *ratelimit.Guard) {
	m.Read("osm_service_blocked", "1 while OSM's block of the application stands.", func(ctx context.Context) (int, error) {
		if _, blocked, err := guard.Blocked(ctx); !blocked {
			return 0, err
		}
		return 1, nil
	})
}

// Cache returns the observer of the patrol cache.
func (m Metrics) Cache() patrolcache.Observer {
	served := m.counterBy("patrol_cache_requests_total", "Scores served, by where they came from.", "result", "hit", "miss", "stale")
	age := m.histogram("patrol_cache_age_seconds", "The age of the scores served.", []float64{1, 60, 300, 600, 1800, 3600, 21600, 86400}).WithLabelValues()
	fetches := m.counterBy("patrol_fetches_total", "Reads of a section from OSM.", "result", "success", "error")
	daysLeft := m.expiring("osm_term_days_remaining", "The days left in a section's term.", "section_id")
	return patrolcache.Observer{
		Served: func(_ int64, f patrolcache.Freshness) {
			result := "miss"
			if f.Stale {
				result = "stale"
			} else if f.FromCache {
				result = "hit"
			}
			served.WithLabelValues(result).Inc()
			age.Observe(time.Since(f.FetchedAt).Seconds())
		},
		Fetched: func(_ int64, err error) {
			result := "success"
			if err != nil {
				result = "error"
			}
			fetches.WithLabelValues(result).Inc()
		},
		InTerm: func(sectionID int64, ends time.Time) {
			daysLeft.set(sectionID, ends, func(left time.Duration) float64 { return left.Hours() / 24 })
		},
	}
}

// BackupFailures returns the counter of a Watch.
func (m Metrics) BackupFailures() prometheus.Counter {
	return m.counter("backup_failures_total", "Attempts at the daily backup that failed.")
}

// Cleanup returns the observer of the cleanup.
func (m Metrics) Cleanup() sdk.Observer {
	deleted := m.counter("user_credentials_cleaned_total", "Stored OSM logins that were deleted for lack of use.")
	failures := m.counter("cleanup_failures_total", "Cleanups that did not finish.")
	return sdk.Observer{LoginsDeleted: func(n int) { deleted.Add(float64(n)) }, CleanupFailed: func(error) { failures.Inc() }}
}
