package metrics_test

import (
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/server/internal/operate/metrics"
)

func TestAUsersSeriesEndWithTheWindow(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		registry := prometheus.NewRegistry()
		observer := metrics.Metrics{Registry: registry}.Guard()
		gauges := func() map[string]float64 {
			families, err := registry.Gather()
			require.NoError(t, err)
			values := map[string]float64{}
			for _, family := range families {
				if gauge := family.GetMetric()[0].GetGauge(); gauge != nil {
					values[strings.TrimPrefix(family.GetName(), "osm_")] = gauge.GetValue()
				}
			}
			return values
		}
		observer.Budget(7, osmclient.Budget{Limit: 1000, Remaining: 3, Reset: time.Now().Add(time.Minute)})
		observer.UserBlocked(7, time.Now().Add(30*time.Second))

		time.Sleep(20 * time.Second)
		require.Equal(t, map[string]float64{"rate_limit_total": 1000, "rate_limit_remaining": 3, "rate_limit_reset_seconds": 40, "user_blocked": 1}, gauges())
		time.Sleep(40 * time.Second)
		require.Empty(t, gauges())
	})
}
