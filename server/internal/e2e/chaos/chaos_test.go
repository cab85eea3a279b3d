//go:build linux

package chaos

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/packetloss"
	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/server/internal/e2e/servertest"
)

var (
	awardCount = flag.Int("awards", 300, "how many awards to submit")
	rounds     = flag.Int("rounds", 1, "how many times each fault strikes")
)

// outage is how long each fault lasts. It is longer than a lease, so that other
// replicas take over, and ends before a write that was frozen in the act of
// sending has settled, which is a limit that the guarantee admits.
const outage = 3 * time.Second

const settle = 8 * time.Second

func TestMain(m *testing.M) { servertest.Main(m) }

type run struct {
	t               *testing.T
	cluster         *servertest.Cluster
	postgres, redis *services.Server
	line            *packetloss.Listener
	replicas        [3]atomic.Pointer[servertest.Replica]
	leaders         map[int64]servertest.Leader
	rand            *rand.Rand

	mu sync.Mutex
	// accepted has the patrol of each award that got a 200 or a 202, by its key.
	accepted   map[string]int64
	resends    atomic.Int64
	lostWrites int
}

func TestNoAwardIsLostOrDoubled(t *testing.T) {
	r := start(t)
	faults := []func(){r.kill, r.freeze, r.restartPostgres, r.emptyRedis, r.crashPostgres, r.losePackets}
	stopOSM := r.troubleOSM()

	var phones sync.WaitGroup
	strikes := *rounds * len(faults)
	for strike := range strikes {
		// The awards of this strike arrive before, during and after it.
		for i := strike; i < *awardCount; i += strikes {
			award, delay := r.newAward(i), time.Duration(r.rand.Int64N(int64(2*outage)))
			phones.Go(func() {
				time.Sleep(delay)
				r.send(award)
			})
		}
		time.Sleep(outage / 2)
		faults[strike%len(faults)]()
		phones.Wait()
	}
	stopOSM()

	servertest.Await(t, "every award to leave the queue", func() bool {
		return r.leader(osmtest.Leader, 0).Session().PendingWrites+r.leader(osmtest.OtherLeader, 0).Session().PendingWrites == 0
	})
	got := r.tally()
	fmt.Printf("accepted %d, applied %d, lost %d, doubled %d\n", got.accepted, got.applied, got.lost, got.doubled)
	fmt.Printf("through %d strikes, %d resent requests, %d writes whose packets were lost, and %d calls to OSM of which %d failed\n", strikes, r.resends.Load(), r.lostWrites, r.cluster.OSM.Count(), r.faultyCalls())
	require.Equal(t, tally{accepted: *awardCount, applied: *awardCount}, got)
}

func start(t *testing.T) *run {
	r := &run{
		t: t, postgres: testenv.OwnPostgres(t), redis: testenv.OwnRedis(t), rand: rand.New(rand.NewPCG(1, 2)),
		leaders: map[int64]servertest.Leader{}, accepted: map[string]int64{},
	}
	t.Setenv("TEST_DATABASE_URL", r.postgres.URL)
	r.cluster = servertest.New(t, servertest.Postgres)
	// An evening's budget would not cover this many awards.
	r.cluster.OSM = osmtest.NewT(t, osmtest.Config{Limit: 1_000_000}).AddSample()
	r.line = packetloss.Listen(t)
	osm := &httptest.Server{Listener: r.line, Config: &http.Server{Handler: r.cluster.OSM}}
	osm.Start()
	t.Cleanup(osm.Close)
	r.cluster.Set("OSM_BASE_URL="+osm.URL, "REDIS_URL="+r.redis.URL, "LOG_LEVEL=info", "OSM_TIMEOUT=3s", "SYNC_SETTLE="+settle.String(),
		"OUTBOX_LEASE_SECONDS=2", "SYNC_INTERACTIVE_WAIT=200ms", "SYNC_DEBOUNCE=1s", "SYNC_INTERVAL_MS=500")
	for i := range r.replicas {
		r.replicas[i].Store(r.cluster.StartProcess())
	}
	for _, userID := range []int64{osmtest.Leader, osmtest.OtherLeader} {
		r.leaders[userID] = r.replicas[0].Load().SignIn(userID)
	}
	return r
}

func (r *run) leader(userID int64, replica int) servertest.Leader {
	return r.leaders[userID].On(r.replicas[replica%len(r.replicas)].Load())
}

type award struct {
	n                           int
	userID, sectionID, patrolID int64
	mode                        string
}

func (r *run) newAward(n int) award {
	a := award{n: n, userID: osmtest.Leader, sectionID: osmtest.Scouts, mode: []string{"interactive", "background"}[r.rand.IntN(2)]}
	switch r.rand.IntN(3) {
	case 0:
		a.sectionID = osmtest.Cubs
	case 1:
		a.userID = osmtest.OtherLeader
	}
	patrols := r.cluster.OSM.Patrols(a.sectionID)
	a.patrolID = patrols[r.rand.IntN(len(patrols))].ID
	return a
}

// send does as a phone does: the same key again, to any replica, until one accepts it.
func (r *run) send(a award) {
	key := fmt.Sprint("award-", a.n)
	body := fmt.Sprintf(`{"updates": [{"patrolId": %d, "points": 1, "note": %q}]}`, a.patrolID, key)
	for try := range 600 {
		reply, err := r.leader(a.userID, a.n+try).With("X-Idempotency-Key", key, "X-Sync-Mode", a.mode).
			Try(http.MethodPost, fmt.Sprintf("/api/admin/sections/%d/scores", a.sectionID), strings.NewReader(body))
		if err == nil && reply.Status < http.StatusInternalServerError {
			if reply.Status > http.StatusAccepted {
				r.t.Errorf("%s was refused: %s", key, reply.Body)
				return
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.accepted[key] = a.patrolID
			return
		}
		r.resends.Add(1)
		time.Sleep(500 * time.Millisecond)
	}
	r.t.Errorf("no replica accepted %s", key)
}

// midWrite runs strike while OSM holds back its reply to a write that it has applied.
func (r *run) midWrite(strike func()) {
	writing, struck := make(chan struct{}), make(chan struct{})
	defer close(struck)
	defer r.cluster.OSM.Inject(osmtest.Fault{Endpoint: osmclient.EndpointSetPoints, After: func(context.Context, osmtest.Call) {
		close(writing)
		<-struck
	}})()
	select {
	case <-writing:
	case <-time.After(outage):
	}
	strike()
}

// kill spares one replica, so the writer usually dies.
func (r *run) kill() {
	victims := r.rand.Perm(len(r.replicas))[1:]
	r.midWrite(func() {
		for _, i := range victims {
			r.replicas[i].Load().Kill()
		}
	})
	time.Sleep(outage)
	for _, i := range victims {
		r.replicas[i].Store(r.cluster.StartProcess())
	}
}

func (r *run) freeze() {
	var thaws []func()
	r.midWrite(func() {
		for _, i := range r.rand.Perm(len(r.replicas))[1:] {
			thaws = append(thaws, r.replicas[i].Load().Freeze())
		}
	})
	time.Sleep(outage)
	for _, thaw := range thaws {
		thaw()
	}
}

// losePackets drops all of one write's packets until well after its settle time.
// If the server's kernel still held the write then, it would erase later awards.
func (r *run) losePackets() {
	loss, err := r.line.Drop(packetloss.Write)
	require.NoError(r.t, err)
	defer loss.Heal()
	select {
	case <-loss.Caught:
	case <-time.After(settle):
		return
	}
	time.Sleep(settle + outage)
	loss.Heal()
	<-loss.Closed
	r.lostWrites++
}

func (r *run) restartPostgres() { r.interrupt(r.postgres, r.postgres.Stop) }
func (r *run) crashPostgres()   { r.interrupt(r.postgres, r.postgres.Crash) }
func (r *run) emptyRedis()      { r.interrupt(r.redis, r.redis.Stop) }

func (r *run) interrupt(server *services.Server, stop func()) {
	r.midWrite(stop)
	time.Sleep(outage)
	require.NoError(r.t, server.Start(r.t.Context()))
}

// troubleOSM spoils a call every second until it is stopped.
func (r *run) troubleOSM() (stop func()) {
	faults := []osmtest.Fault{
		{Endpoint: osmclient.EndpointSetPoints, Effect: osmtest.LostReply},
		{Endpoint: osmclient.EndpointSetPoints, Effect: osmtest.LateWrite},
		{Endpoint: osmclient.EndpointPatrols, Effect: osmtest.BadGateway},
		{Endpoint: osmclient.EndpointSetPoints, Effect: osmtest.BadGatewayAfterWrite},
		{Effect: osmtest.RateLimited, RetryAfter: time.Second},
		{Endpoint: osmclient.EndpointSetPoints, Effect: osmtest.LostRequest},
	}
	ctx, cancel := context.WithCancel(r.t.Context())
	var troubling sync.WaitGroup
	troubling.Go(func() {
		for i := 0; ctx.Err() == nil; i++ {
			remove := r.cluster.OSM.Inject(faults[i%len(faults)])
			time.Sleep(time.Second)
			remove()
			r.cluster.OSM.LandWrites()
		}
	})
	return func() {
		cancel()
		troubling.Wait()
	}
}

func (r *run) faultyCalls() (n int) {
	for _, call := range r.cluster.OSM.Calls() {
		if call.Effect != "" {
			n++
		}
	}
	return n
}
