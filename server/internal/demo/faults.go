package demo

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
)

// breakage is one way to break the fake.
type breakage struct {
	Name, Title string
	// Broken and Mended say what to expect after each.
	Broken, Mended string

	// fault is injected until it is mended or, with a Times of 0, met once.
	fault osmtest.Fault
	// change stands in for a fault. It returns what mends it, if anything can.
	change func(*osmtest.Fake) (mend func())
	remove func()
	on     atomic.Bool
}

// On reports whether the fake is broken in this way now.
func (b *breakage) On() bool { return b.on.Load() }

func breakages() []*breakage {
	return []*breakage{
		{
			Name: "lose-reply", Title: "Lose a reply", fault: osmtest.Fault{Effect: osmtest.LostReply, Endpoint: osmclient.EndpointSetPoints},
			Broken: "The next write is applied, and its reply is lost. The server reads the total back, and counts it once.",
			Mended: "The next write gets its reply.",
		},
		{
			Name: "lose-request", Title: "Lose a request", fault: osmtest.Fault{Effect: osmtest.LostRequest, Endpoint: osmclient.EndpointSetPoints},
			Broken: "The next write never arrives. The server makes sure for 10 s, then writes again. Edit that total meanwhile to get a conflict.",
			Mended: "The next write arrives.",
		},
		{
			Name: "late-write", Title: "Delay a write", fault: osmtest.Fault{Effect: osmtest.LateWrite, Endpoint: osmclient.EndpointSetPoints},
			Broken: "The next write is held until you mend this. After 10 s the server writes again. Award that patrol more, then mend it.",
			Mended: "The held write has landed, and may have erased later awards. The next read of OSM asks the leaders about that.",
		},
		{
			Name: "down", Title: "Take OSM down", fault: osmtest.Fault{Effect: osmtest.BadGateway, Times: osmtest.Always},
			Broken: "Every call gets a 502. Awards are kept, for up to 14 days.",
			Mended: "Calls are answered again. Awards go on shortly.",
		},
		{
			Name: "rate-limit", Title: "Rate-limit", fault: osmtest.Fault{Effect: osmtest.RateLimited, RetryAfter: 15 * time.Second, Times: osmtest.Always},
			Broken: "Every call gets a 429 that asks for a wait of 15 s. Awards are kept.",
			Mended: "Calls are answered again. The server waits out the last 429, then goes on.",
		},
		{
			Name: "revoke", Title: "Revoke the logins", change: revokeLogins,
			Broken: "Both leaders' logins have ended. Their awards are kept.",
			Mended: "A leader's awards go on once that leader signs in again.",
		},
		{
			Name: "refuse", Title: "Refuse a leader", change: refuseLeader,
			Broken: "OSM refuses Other Leader the Scouts. Once the server has read OSM as them, they lose that section's history, settings, boards, passes and links.",
			Mended: "Other Leader has the Scouts back, from the server's next read of OSM as them.",
		},
		{
			Name: "block", Title: "Block the application", fault: osmtest.Fault{Effect: osmtest.BlockHeader, Times: osmtest.Always},
			Broken: "The next call is told that the application is blocked, and the server then makes no more. Awards are kept.",
			Mended: "OSM has lifted the block, and so has the server's operator. Awards go on shortly.",
		},
	}
}

func revokeLogins(fake *osmtest.Fake) (mend func()) {
	for _, user := range fake.Users() {
		fake.Revoke(user.UserID)
	}
	return nil
}

func refuseLeader(fake *osmtest.Fake) (mend func()) {
	fake.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Listed)
	return func() { fake.SetRight(osmtest.OtherLeader, osmtest.Scouts, osmtest.Full) }
}

func (b *breakage) apply(fake *osmtest.Fake) {
	b.mend(fake)
	b.on.Store(true)
	if b.change != nil {
		b.remove = b.change(fake)
		return
	}
	fault := b.fault
	// A write that is held stays a breakage until it has landed.
	if fault.Times != osmtest.Always && fault.Effect != osmtest.LateWrite {
		fault.Before = func(context.Context, osmtest.Call) { b.on.Store(false) }
	}
	b.remove = fake.Inject(fault)
}

func (b *breakage) mend(fake *osmtest.Fake) {
	if b.fault.Effect == osmtest.LateWrite {
		fake.LandWrites()
	}
	if b.remove != nil {
		b.remove()
	}
	b.remove = nil
	b.on.Store(false)
}
