package load

import (
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
	"github.com/patrolsync/patrolsync/server/internal/push"
)

// BenchmarkSockets has 5,000 boards of one section on one replica, and times
// each from the start of an award's request to its push.
func BenchmarkSockets(b *testing.B) {
	const count = 5000
	c := newCluster(b, servertest.Postgres).Set("SYNC_DEBOUNCE=1h")
	first := c.StartProcess()
	leader := first.SignIn(osmtest.Leader).InBackground()
	leader.Scores()
	boards := make([]servertest.Board, count)
	for i := range boards {
		boards[i] = leader.Pair(osmtest.Scouts)
	}
	// A new process, so that what pairing left on the heap does not absorb the sockets.
	first.Stop()
	server := c.StartProcess()
	leader = leader.On(server)
	before := residentBytes(b, server)
	sockets := make([]*servertest.Socket, count)
	for i, board := range boards {
		sockets[i] = board.On(server).Connect()
	}

	var took []time.Duration
	for range 10 {
		arrived := make([]time.Time, count)
		var listening sync.WaitGroup
		for i, socket := range sockets {
			listening.Go(func() {
				socket.Until(push.RefreshScores)
				arrived[i] = time.Now()
			})
		}
		time.Sleep(200 * time.Millisecond)
		began := time.Now()
		leader.Award(osmtest.Eagles, 1).Want(http.StatusAccepted)
		listening.Wait()
		for _, at := range arrived {
			require.True(b, at.After(began), "a push came with no award")
			took = append(took, at.Sub(began))
		}
	}
	reportMillis(b, "push", took)
	b.ReportMetric((residentBytes(b, server)-before)/count/1000, "kB/socket")
}

// BenchmarkIdle watches a server on each database for a minute after an award.
func BenchmarkIdle(b *testing.B) {
	postgres := testenv.OwnPostgres(b, "shared_preload_libraries=pg_stat_statements")
	b.Setenv("TEST_DATABASE_URL", postgres.URL)
	db := testenv.Open(b, postgres.URL)
	_, err := db.ExecContext(b.Context(), "CREATE EXTENSION pg_stat_statements")
	require.NoError(b, err)
	queries := func() (n float64) {
		require.NoError(b, db.QueryRowContext(b.Context(),
			"SELECT sum(calls) FROM pg_stat_statements WHERE query NOT LIKE '%pg_stat_statements%'").Scan(&n))
		return n
	}

	servers := map[servertest.Backend]*servertest.Replica{}
	for _, backend := range []servertest.Backend{servertest.SQLite, servertest.Postgres} {
		servers[backend] = newCluster(b, backend).StartProcess()
		servers[backend].SignIn(osmtest.Leader).Award(osmtest.Eagles, 1).Want(http.StatusOK)
	}
	time.Sleep(time.Second)
	before := queries()
	time.Sleep(time.Minute)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(queries()-before, "postgres-queries/min")
	for backend, server := range servers {
		b.ReportMetric(residentBytes(b, server)/(1<<20), string(backend)+"-MiB")
	}
}
