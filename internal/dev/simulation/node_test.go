package simulation

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/kv"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
)

// node is one life of a replica.
type node struct {
	*scoresync.Service
	sim    *sim
	id     string
	logins *credentials.Manager
	ctx    context.Context
	cancel func()

	dead        atomic.Bool
	pausedUntil time.Time
	// blockedSince is when the node could first know of the present service block.
	blockedSince time.Time
}

func (n *node) name() string {
	if n == nil {
		return ""
	}
	return n.id
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

var keys = [][]byte{make([]byte, credentials.KeySize)}

func (s *sim) boot() *node {
	s.boots++
	n := &node{sim: s, id: fmt.Sprint("r", s.boots)}
	n.ctx, n.cancel = context.WithCancel(s.ctx)
	if _, blocked, _ := s.blocks.Get(s.ctx); blocked {
		n.learnOfBlock()
	}

	client := s.osm.ClientConfig("http://osm.invalid")
	client.Transport = n
	guard := must(ratelimit.New(ratelimit.Config{Client: must(osmclient.New(client)), Cache: gatedLimits{n}, Blocks: gatedBlocks{s.blocks, n}}))
	locker := kv.NewLocker(gatedValues{n})
	n.logins = must(credentials.New(credentials.Config{Store: gatedLogins{s.logins, n}, OSM: guard, Keys: keys, Locker: locker}))

	var ids atomic.Int64
	cfg := s.settings
	cfg.Ledger, cfg.Outbox, cfg.OSM, cfg.Credentials = gatedLedger{s.mutation.wrapLedger(s.ledger), n}, gatedOutbox{s.mutation.wrapOutbox(s.outbox), n}, guard, n.logins
	cfg.Cache = must(patrolcache.New(patrolcache.Config{Store: gatedValues{n}, Locker: locker, OSM: guard, Credentials: n.logins, TTL: 20 * time.Second, Zone: time.UTC}))
	cfg.NewID = func() string { return fmt.Sprint(n.id, "-", ids.Add(1)) }
	n.Service = must(scoresync.New(cfg))
	n.logins.OnNewToken(n.Resume)

	// Each starts at an instant of its own, so that their timers never tie.
	s.after(s.between(1, time.Millisecond), n.id+" worker", func() { _ = n.Run(n.ctx) })
	s.after(s.between(1, time.Millisecond), n.id+" guard", func() { _ = guard.Run(n.ctx) })
	s.after(s.between(1, time.Millisecond), n.id+" logins", func() { _ = n.logins.Run(n.ctx) })
	return n
}

// crash is kill -9: nothing that the node does from now on has any effect.
func (s *sim) crash(n *node) {
	n.dead.Store(true)
	n.cancel()
	s.after(s.between(time.Second, 20*time.Second), "restart "+n.id, func() { s.restart(n) })
}

func (s *sim) restart(n *node) {
	if off := time.Until(s.offUntil); off > 0 {
		s.after(off+s.between(1, time.Second), "restart "+n.id, func() { s.restart(n) })
		return
	}
	s.nodes[slices.Index(s.nodes, n)] = s.boot()
}

func (n *node) learnOfBlock() {
	if n.blockedSince.IsZero() {
		n.blockedSince = time.Now()
	}
}

// RoundTrip is the network between the node and OSM.
func (n *node) RoundTrip(req *http.Request) (*http.Response, error) {
	s, label := n.sim, req.URL.Path+"?"+req.URL.RawQuery
	if s.gate(n, "send "+label, false) == crashed {
		return nil, errCrashed
	}
	// A request that left after its deadline could land after its settle time,
	// which is a limit that the guarantee admits.
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	s.checkNotBlocked(n)

	fault := s.pickFault(req.URL.Query().Get("action") == "updatePatrolPoints")
	veryLate := s.veryLate && fault.Effect == osmtest.LostRequest
	fault.Before = func(_ context.Context, call osmtest.Call) {
		if s.sawCall(n, call); veryLate {
			s.landVeryLate(call)
		} else if call.PatrolID != 0 && fault.Effect != "" && !s.veryLate && !s.endOfTerm && s.chance(0.15) {
			// Edits at random times seldom meet an open write, and conflicts would be too rare.
			s.after(s.between(1, time.Second), "edit in doubt", func() { s.edit(s.patrol(call.PatrolID)) })
		}
	}
	remove := s.osm.Inject(fault)
	reply, err := s.osm.Transport().RoundTrip(req)
	remove()
	s.changed = s.changed || req.Method == http.MethodPost

	if s.chance(s.rates.osmFault / 2) {
		time.Sleep(s.between(0, 12*time.Second))
	}
	if s.gate(n, "reply "+label, false) == crashed {
		return nil, errCrashed
	}
	if err := req.Context().Err(); err != nil {
		return nil, err
	}
	if slices.Contains(blockSigns, fault.Effect) {
		n.learnOfBlock()
	}
	return reply, err
}

var blockSigns = []osmtest.Effect{osmtest.BlockHeader, osmtest.BlockHeader200, osmtest.BlockPage}

func (s *sim) pickFault(write bool) osmtest.Fault {
	switch {
	case s.lineIsDown():
		// No line, OSM down, and the login page of a Wi-Fi network.
		return osmtest.Fault{Effect: oneOf(s, osmtest.Unreachable, osmtest.BadGateway, osmtest.HTMLPage)}
	case write && s.veryLate && s.chance(0.3):
		return osmtest.Fault{Effect: osmtest.LostRequest}
	case write && s.chance(2*s.rates.osmFault):
		effect := oneOf(s, osmtest.LostRequest, osmtest.LostReply, osmtest.LateWrite, osmtest.LateWrite,
			osmtest.BadGatewayAfterWrite, osmtest.StatusFalse, osmtest.HTMLPage, osmtest.BadRequest)
		if effect == osmtest.LateWrite {
			// The request left within 10 s of its intent, which settles after 60.
			delay := s.between(0, 49*time.Second)
			s.lastLanding = max(s.lastLanding, s.elapsed()+delay+time.Second)
			s.after(delay, "land", func() {
				s.land(func() { s.note("%d late writes land", s.osm.LandWrites()) })
				s.changed = true
			})
		}
		return osmtest.Fault{Effect: effect, Applied: (effect == osmtest.StatusFalse || effect == osmtest.HTMLPage) && s.chance(0.5)}
	case s.chance(s.rates.osmFault):
		effect := oneOf(s, osmtest.Unreachable, osmtest.LostReply, osmtest.BadGateway, osmtest.RateLimited, osmtest.RateLimited, osmtest.TokenDead)
		return osmtest.Fault{Effect: effect, RetryAfter: s.between(time.Second, 40*time.Second)}
	case s.chance(s.rates.block):
		return osmtest.Fault{Effect: oneOf(s, blockSigns...)}
	}
	return osmtest.Fault{}
}
