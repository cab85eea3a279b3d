package metrics

import (
	"strconv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
)

// expiring is a gauge by id whose series each end at a time, since a budget
// that has reset would otherwise keep its alert firing.
type expiring struct {
	desc *prometheus.Desc

	mu     sync.Mutex
	series map[int64]series
}

type series struct {
	ends  time.Time
	value func(left time.Duration) float64
}

func constant(n int) func(time.Duration) float64 {
	return func(time.Duration) float64 { return float64(n) }
}

func (m Metrics) expiring(name, help, label string) *expiring {
	e := &expiring{desc: prometheus.NewDesc(name, help, []string{label}, nil), series: map[int64]series{}}
	m.Registry.MustRegister(e)
	return e
}

func (e *expiring) set(id int64, ends time.Time, value func(left time.Duration) float64) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.series[id] = series{ends: ends, value: value}
}

func (e *expiring) Describe(out chan<- *prometheus.Desc) { out <- e.desc }

func (e *expiring) Collect(out chan<- prometheus.Metric) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id, s := range e.series {
		if left := time.Until(s.ends); left > 0 {
			out <- prometheus.MustNewConstMetric(e.desc, prometheus.GaugeValue, s.value(left), strconv.FormatInt(id, 10))
		} else {
			delete(e.series, id)
		}
	}
}
