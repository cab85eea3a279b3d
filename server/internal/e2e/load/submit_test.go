package load

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

// BenchmarkSubmit has 16 phones send one award after another while the worker syncs them.
func BenchmarkSubmit(b *testing.B) {
	for _, setup := range []struct {
		backend  servertest.Backend
		replicas int
	}{{servertest.SQLite, 1}, {servertest.Postgres, 1}, {servertest.Postgres, 3}} {
		for _, mode := range []string{"background", "interactive"} {
			b.Run(fmt.Sprintf("%s/%d-replicas/%s", setup.backend, setup.replicas, mode), func(b *testing.B) {
				c := newCluster(b, setup.backend)
				var replicas []*servertest.Replica
				for range setup.replicas {
					replicas = append(replicas, c.StartProcess())
				}
				leader := replicas[0].SignIn(osmtest.Leader)
				leader.Scores()
				rate, took := hammer(b, 16, 4*time.Second, func(i int) func() error {
					phone := leader.On(replicas[i%len(replicas)])
					phone.Client = phone.With("X-Sync-Mode", mode)
					return func() error {
						if reply := phone.Award(osmtest.Eagles+int64(i%6), 1); reply.Status > http.StatusAccepted {
							return fmt.Errorf("refused: %s", reply.Body)
						}
						return nil
					}
				})
				b.ReportMetric(rate, "submissions/s")
				reportMillis(b, "reply", took)

				leader.Award(osmtest.Eagles, 1)
				servertest.Await(b, "the awards to reach OSM", func() bool { return leader.Session().PendingWrites == 0 })
				var total int64
				for _, patrol := range c.OSM.Patrols(osmtest.Scouts) {
					total += patrol.Points
				}
				require.EqualValues(b, len(took)+1, total)
			})
		}
	}
}
