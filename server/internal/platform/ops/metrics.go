package ops

import (
	"context"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
)

const scrapeTimeout = 3 * time.Second

// NewRegistry returns a registry with the series of the Go runtime and the process.
func NewRegistry() *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return registry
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
