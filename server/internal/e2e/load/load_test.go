package load

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"slices"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

func TestMain(m *testing.M) {
	if body := os.Getenv(bareBody); body != "" {
		serveBare(body)
	}
	servertest.Main(m)
}

// newCluster puts back the defaults that tests shorten, and gives OSM a budget that does not run out.
func newCluster(b *testing.B, backend servertest.Backend) *servertest.Cluster {
	c := servertest.New(b, backend)
	c.OSM = osmtest.NewT(b, osmtest.Config{Limit: 1_000_000}).AddSample()
	osm := httptest.NewServer(c.OSM)
	b.Cleanup(osm.Close)
	for _, name := range []string{"LOG_LEVEL", "SYNC_INTERACTIVE_WAIT", "SYNC_INTERVAL_MS", "OUTBOX_BACKOFF_CAP_SECONDS"} {
		delete(c.Settings, name)
	}
	return c.Set("OSM_BASE_URL=" + osm.URL)
}

// hammer has each of n callers repeat its call for a while. It returns the calls a second, and their durations.
func hammer(b *testing.B, n int, span time.Duration, newCaller func(i int) func() error) (rate float64, took []time.Duration) {
	var callers sync.WaitGroup
	each := make([][]time.Duration, n)
	began := time.Now()
	for i := range n {
		call := newCaller(i)
		callers.Go(func() {
			for start := time.Now(); start.Sub(began) < span; start = time.Now() {
				if err := call(); err != nil {
					b.Error(err)
					return
				}
				each[i] = append(each[i], time.Since(start))
			}
		})
	}
	callers.Wait()
	took = slices.Concat(each...)
	return float64(len(took)) / time.Since(began).Seconds(), took
}

func quantile[T time.Duration | float64](values []T, q float64) T {
	return slices.Sorted(slices.Values(values))[int(q*float64(len(values)-1))]
}

func reportMillis(b *testing.B, name string, took []time.Duration) {
	for _, p := range []float64{50, 99} {
		b.ReportMetric(quantile(took, p/100).Seconds()*1000, fmt.Sprintf("%s-p%g-ms", name, p))
	}
	b.ReportMetric(0, "ns/op")
}

// metric reads one series that has no labels.
func metric(b *testing.B, r *servertest.Replica, name string) float64 {
	found := regexp.MustCompile(`(?m)^` + name + ` (.*)$`).FindStringSubmatch(r.Ops.Get("/metrics").Want(http.StatusOK).Body)
	require.NotNil(b, found, "the server exports no %s", name)
	value, err := strconv.ParseFloat(found[1], 64)
	require.NoError(b, err)
	return value
}

func residentBytes(b *testing.B, r *servertest.Replica) float64 {
	return metric(b, r, "process_resident_memory_bytes")
}
