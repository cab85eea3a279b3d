package simulation

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/credentials/memcreds"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/kv/memkv"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
	"github.com/patrolsync/patrolsync/ratelimit/memlimit"
)

// storm is how long awards and faults go on.
const storm = 2 * time.Minute

// rates are chances: at each gate, and for each call to OSM.
type rates struct{ crash, pause, storeFault, osmFault, block float64 }

// volatile is a store that can be swapped for an empty one.
type volatile struct{ kv.Store }

// sim is one run. Only the goroutine whose turn it is may touch it.
type sim struct {
	ctx     context.Context
	cancel  func()
	running sync.WaitGroup
	gates   gates
	rand    *rand.Rand
	began   time.Time

	disasters
	rates    rates
	settings scoresync.Config
	mutation mutation

	osm    *osmtest.Fake
	outbox *queue
	ledger *database
	logins credentials.Store
	blocks ratelimit.BlockStore
	limits ratelimit.Cache
	values *volatile
	nodes  []*node
	// replicas is how many run at once, and boots how many have ever started.
	replicas, boots int
	// inspector reads the shown totals with no gate and no fault.
	inspector *scoresync.Service

	patrols                    []*patrol
	submissions, undos, resets int
	// sending counts what people have begun and not finished.
	sending int
	// batches has the id in the first receipt of each submission and undo.
	batches map[string]string
	// lastLanding is when the last of the delayed writes will have landed.
	lastLanding time.Duration
	// The line to OSM is down from lineDown to lineBack, and no replica starts before offUntil.
	lineDown, lineBack, offUntil time.Time
	restored, changed, finished  bool

	result
}

type result struct {
	failure error
	trace   []event
	// reached has the statuses and faults that occurred.
	reached map[string]bool
}

func simulate(t *testing.T, seed uint64, mutate mutation) (r result) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		s := newSim(seed, mutate)
		s.plan()
		s.schedule()
		s.shutDown()
		r = s.result
	})
	return r
}

func newSim(seed uint64, mutate mutation) *sim {
	s := &sim{
		gates: gates{arrived: make(chan struct{}, 1)}, rand: rand.New(rand.NewPCG(seed, 0)), began: time.Now(), mutation: mutate,
		ledger: newDatabase(), logins: memcreds.New(), blocks: memlimit.NewBlocks(), limits: memlimit.New(nil),
		values: &volatile{memkv.New(nil)}, batches: map[string]string{}, result: result{reached: map[string]bool{}},
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.outbox = s.ledger.outbox
	s.osm = osmtest.New(osmtest.Config{Window: 3 * time.Minute, TokenLife: oneOf(s, time.Minute, time.Hour)}).AddSample()

	// Each seed leaves some faults out and turns others up, which finds more than an even mix.
	s.rates = rates{
		crash: oneOf(s, 0, 0.002, 0.01), pause: oneOf(s, 0, 0.003, 0.02), storeFault: oneOf(s, 0, 0.01, 0.05),
		osmFault: oneOf(s, 0, 0.1, 0.25), block: oneOf(s, 0, 0, 0.05),
	}
	s.disasters = oneOf(s, disasters{}, disasters{}, disasters{}, disasters{outage: true}, disasters{endOfTerm: true},
		disasters{restore: oneOf(s, announced, overwrite)}, disasters{restore: oneOf(s, diskImage, failover)},
		disasters{veryLate: true}, disasters{veryLate: true, outage: s.rand.IntN(3) == 0})
	backoffCap := time.Minute
	if s.outage {
		backoffCap = 30 * time.Minute // It must be over the longest wait of an outage to show that one.
	}
	if s.veryLate {
		s.rates.osmFault = oneOf(s, 0.1, 0.25)
	}
	s.settings = scoresync.Config{
		Coalesce: oneOf(s, scoresync.CoalesceLeader, scoresync.CoalesceSection),
		Worker: outbox.Config{
			Lease: oneOf(s, 3*time.Second, 30*time.Second), MaxAttempts: oneOf(s, 2, 10), BatchSize: oneOf(s, 2, 1000), PollInterval: 23 * time.Second,
			Backoff: outbox.Exponential{Initial: 2 * time.Second, Factor: 4, Cap: backoffCap, Rand: func() float64 { return 0.5 }}.Delay,
		},
	}
	if s.replicas = oneOf(s, 1, 2, 3); mutate.focus != nil {
		mutate.focus(s)
	}
	if s.restore == overwrite {
		s.replicas = 1
	}
	for _, unused := range []int64{osmtest.Foxes, osmtest.Hawks, osmtest.Otters, osmtest.Wolves} {
		s.osm.RemovePatrol(osmtest.Scouts, unused)
	}
	s.osm.RemovePatrol(osmtest.Cubs, osmtest.GreenSix)
	s.osm.RemovePatrol(osmtest.Cubs, osmtest.RedSix)
	for _, ids := range [][2]int64{{osmtest.Scouts, osmtest.Eagles}, {osmtest.Scouts, osmtest.Owls}, {osmtest.Cubs, osmtest.BlueSix}} {
		p := &patrol{sectionID: ids[0], id: ids[1], start: s.rand.Int64N(50), sign: oneOf[int64](s, 1, 1, -1), showable: []int64{0}, served: map[reading]time.Time{}}
		s.osm.SetTotal(p.sectionID, p.id, p.start)
		s.patrols = append(s.patrols, p)
	}

	_, logins := s.ungated()
	for _, userID := range leaders {
		must(userID, logins.SignIn(s.ctx, s.osm.Token(userID), s.osm.Profile(userID)))
	}
	if s.inspector = s.newInspector(s.ledger); s.restore != "" {
		s.prepareForRestore()
	}
	for range s.replicas {
		s.nodes = append(s.nodes, s.boot())
	}
	return s
}

// ungated returns a guard and logins that meet no gate and no fault.
func (s *sim) ungated() (*ratelimit.Guard, *credentials.Manager) {
	guard := must(ratelimit.New(ratelimit.Config{Client: s.osm.Client(), Blocks: s.blocks}))
	return guard, must(credentials.New(credentials.Config{Store: s.logins, OSM: guard, Keys: keys}))
}

func (s *sim) newInspector(ledger scoresync.Ledger) *scoresync.Service {
	guard, logins := s.ungated()
	cache := must(patrolcache.New(patrolcache.Config{Store: s.values, OSM: guard, Credentials: logins, Zone: time.UTC}))
	var ids int
	newID := func() string {
		ids++
		return fmt.Sprint("inspector-", ids)
	}
	return must(scoresync.New(scoresync.Config{Ledger: ledger, Outbox: s.outbox, OSM: guard, Credentials: logins, Cache: cache, NewID: newID}))
}
