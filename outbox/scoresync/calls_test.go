package scoresync_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
)

func always(effect osmtest.Effect, endpoint osmclient.Endpoint) osmtest.Fault {
	return osmtest.Fault{Effect: effect, Endpoint: endpoint, Times: osmtest.Always}
}

// tap makes 30 separate awards, over the six patrols.
func tap(r *replica, every time.Duration) {
	for i := range int64(30) {
		r.award(leader, eagles+i%6, 1)
		time.Sleep(every)
	}
}

func TestASubmissionIsRetriedAsOne(t *testing.T) {
	for name, c := range map[string]struct {
		fault       osmtest.Fault
		callsPerTry int
	}{
		"outage":        {always(osmtest.BadGateway, ""), 1},
		"unsent writes": {always(osmtest.Unreachable, osmclient.EndpointSetPoints), 7},
		"dead tokens":   {always(osmtest.TokenDead, osmclient.EndpointSetPoints), 4},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				w.osm.Inject(c.fault)
				var updates []scoresync.Update
				for i := range int64(60) {
					updates = append(updates, update(eagles+i%6, 1))
				}
				w.start().submit(submission(leader, "k", updates...))
				time.Sleep(15 * time.Second)
				require.Equal(t, 3*c.callsPerTry, w.osm.Count())
			})
		})
	}
}

func TestSeparateAwardsShareTheirRetries(t *testing.T) {
	for name, c := range map[string]struct {
		fault osmtest.Fault
		most  int
	}{
		// A healthy OSM gets 60 calls for these awards.
		"outage":        {always(osmtest.BadGateway, ""), 60},
		"unsent writes": {always(osmtest.Unreachable, osmclient.EndpointSetPoints), 120},
	} {
		t.Run(name, func(t *testing.T) {
			inMemory(t, func(t *testing.T, w *world) {
				w.cfg.InteractiveWait = time.Millisecond
				mend := w.osm.Inject(c.fault)
				tap(w.start(), 500*time.Millisecond)
				time.Sleep(5 * time.Minute)
				require.LessOrEqual(t, w.osm.Count(), c.most)
				mend()
				w.settlesAt(eagles, 5)
			})
		})
	}
}

func TestAwardsBehindAnOpenWriteShareTheirLooks(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.cfg.InteractiveWait = time.Millisecond
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { w.osm.Inject(always(osmtest.BadGateway, "")) }})
		r := w.start()
		for range 30 {
			r.award(leader, eagles, 1)
			time.Sleep(7 * time.Second)
		}
		w.osm.ResetCalls()
		time.Sleep(time.Hour)
		require.LessOrEqual(t, w.osm.Count(), 70, "about one a minute")
	})
}

func TestAnAwardOutlivesItsCachedTerm(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		term := w.osm.Sections()[0].Terms[0]
		term.ID++
		w.osm.SetTerms(scouts, term)
		w.osm.Inject(osmtest.Fault{Effect: osmtest.BadRequest, Endpoint: osmclient.EndpointPatrols})
		time.Sleep(time.Second)
		require.Zero(t, w.start().award(leader, eagles, 5).Unapplied)
	})
}

func TestAwardsSyncWhileOnlyProfilesFail(t *testing.T) {
	inMemory(t, func(_ *testing.T, w *world) {
		time.Sleep(25 * time.Hour)
		w.osm.Inject(always(osmtest.BadGateway, osmclient.EndpointProfile))
		w.start().award(leader, eagles, 5)
		w.settlesAt(eagles, 5)
	})
}

func TestALeaderWhoOnlyLooksDecidesAWrite(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		r := w.start()
		w.breakWrite(osmtest.Fault{Effect: osmtest.LostReply, After: func(context.Context, osmtest.Call) { w.osm.Revoke(leader) }})
		require.Equal(t, 1, r.award(leader, eagles, 5).Unapplied)
		time.Sleep(10 * time.Minute)
		r.shown(eagles)
		w.settlesAt(eagles, 5)
	})
}

func TestAWriteThatMetABlockSaysSo(t *testing.T) {
	inMemory(t, func(t *testing.T, w *world) {
		w.breakWrite(osmtest.Fault{Effect: osmtest.BlockHeader200})
		require.Equal(t, scoresync.Wait{Reason: scoresync.ReasonServiceBlocked}, w.start().award(leader, eagles, 5).Wait)
	})
}
