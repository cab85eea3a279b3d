package ops

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"
)

const scrapeTimeout = 3 * time.Second

// NewRegistry returns a registry with the series of the Go runtime and the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
}

// metrics serves every series to a caller that the operator API admits. Where there is
// no token to ask for, anyone else gets the series that name no user or section.
func (cfg Config) metrics() http.Handler {
	options := promhttp.HandlerOpts{
		// The other series matter most while the database is down.
		ErrorHandling: promhttp.ContinueOnError,
		ErrorLog:      slog.NewLogLogger(cfg.Logger.With("component", "ops", "event", "metrics_failed").Handler(), slog.LevelWarn),
	}
	all := promhttp.HandlerFor(prometheus.GathererFunc(cfg.gather), options)
	anonymous := promhttp.HandlerFor(prometheus.GathererFunc(func() ([]*dto.MetricFamily, error) {
		families, err := cfg.gather()
		return slices.DeleteFunc(families, hasID), err
	}), options)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch refusal := cfg.admit(w, r); {
		case refusal == nil:
			all.ServeHTTP(w, r)
		case cfg.Settings.OpsToken == "":
			anonymous.ServeHTTP(w, r)
		default:
			refusal.Write(w)
		}
	})
}

// gather leaves out the default subscription's empty label. Prometheus would too, but a script that reads the page would not.
func (cfg Config) gather() ([]*dto.MetricFamily, error) {
	families, err := cfg.Gatherer.Gather()
	for _, family := range families {
		for _, m := range family.GetMetric() {
			// The collector keeps the slice, and shares it between scrapes.
			m.Label = slices.DeleteFunc(slices.Clone(m.GetLabel()), func(label *dto.LabelPair) bool { return label.GetName() == "subscription" && label.GetValue() == "" })
		}
	}
	return families, err
}

// hasID reports whether a family has a label such as user_id.
func hasID(family *dto.MetricFamily) bool {
	return slices.ContainsFunc(family.GetMetric(), func(m *dto.Metric) bool {
		return slices.ContainsFunc(m.GetLabel(), func(label *dto.LabelPair) bool { return strings.HasSuffix(label.GetName(), "_id") })
	})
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
	if errors.Is(err, errors.ErrUnsupported) {
		return
	} else if err != nil {
		out <- prometheus.NewInvalidMetric(c.descs[0], err)
		return
	}
	for i, gauge := range c.gauges {
		out <- prometheus.MustNewConstMetric(c.descs[i], prometheus.GaugeValue, gauge.Value(reading))
	}
}
