package outboxtest

import (
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

func rateCases() []storeCase {
	cases := []storeCase{
		{"a rate's period slides", rateSlides},
		{"retries and lost leases count against a rate, and untried messages do not", whatCounts},
		{"a rate holds for a worker that asks for none, until nobody asks", rateHoldsForAll},
		{"a worker that starts with another rate changes it", rateChanges},
		{"a rate keeps its length when the clock steps back", rateAfterAStepBack},
		{"a key keeps to its rate, and no other waits", keyKeepsToItsRate},
		{"a key keeps to its rate, ordered", func(f *fixture) { f.req.Ordered = true; keyKeepsToItsRate(f) }},
	}
	for i, c := range cases {
		cases[i].run = func(f *fixture) {
			f.req.KeyRate = outbox.Rate{Messages: 2, Per: time.Hour}
			c.run(f)
		}
	}
	return cases
}

func keyKeepsToItsRate(f *fixture) {
	f.add("k/1", "k/2", "k/3", "k/4", "k/5", "other/1", "x", "y", "z")
	f.finish(f.claim("k/1", "k/2", "other/1", "x", "y", "z"), ack)
	f.settle("other/2", ack)
	f.nothingFor(time.Hour)
	f.advance(61 * time.Minute)
	f.finish(f.claim("k/3", "k/4"), ack)
	f.advance(61 * time.Minute)
	f.finish(f.claim("k/5"), ack)
	f.advance(61 * time.Minute)
	require.Zero(f.t, f.claim().NextDue, "nothing is left to remember")
}

func rateSlides(f *fixture) {
	f.settle("k/1", ack)
	f.advance(30 * time.Minute)
	f.add("k/2", "k/3", "k/4")
	claim := f.claim("k/2")
	f.advance(10 * time.Minute) // The message may start as late as this.
	f.finish(claim, ack)
	f.nothingFor(20 * time.Minute)
	f.advance(21 * time.Minute)
	f.finish(f.claim("k/3"), ack)
	f.nothingFor(39 * time.Minute)
	f.advance(40 * time.Minute)
	f.claim("k/4")
}

func whatCounts(f *fixture) {
	f.add("k/1", "k/2", "k/3")
	f.finish(f.claim("k/1", "k/2"), unspent, outbox.Outcome{Status: outbox.StatusPending, Untried: true})
	f.claim("k/1")
	f.advance(leaseTTL + time.Minute)
	f.finish(f.claim("k/1"), ack)
	f.nothingFor(time.Hour)
}

func rateHoldsForAll(f *fixture) {
	f.claim()
	f.req.KeyRate = outbox.Rate{}
	f.add("k/1", "k/2", "k/3", "k/4", "k/5")
	f.finish(f.claim("k/1", "k/2"), ack)
	f.claim()
	f.advance(4 * time.Minute)
	f.claim("k/3", "k/4", "k/5")
}

func rateChanges(f *fixture) {
	f.add("k/1", "k/2", "k/3", "k/4", "k/5")
	f.finish(f.claim("k/1", "k/2"), ack)
	f.req.KeyRate.Messages, f.req.Resuming = 4, true
	f.claim()
	f.req.Resuming = false
	f.finish(f.claim("k/3", "k/4"), ack)
	f.nothingFor(time.Hour)
}

func rateAfterAStepBack(f *fixture) {
	f.add("k/1", "k/2", "k/3")
	f.finish(f.claim("k/1", "k/2"), ack)
	f.advance(-24 * time.Hour)
	f.nothingFor(time.Hour)
	f.advance(61 * time.Minute)
	f.claim("k/3")
}
