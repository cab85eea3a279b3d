package scoresync_test

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/patrolsync/patrolsync/credentials"
	"github.com/patrolsync/patrolsync/internal/dev/backendtest"
	"github.com/patrolsync/patrolsync/osmclient"
	"github.com/patrolsync/patrolsync/osmclient/osmtest"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/scoresync"
	"github.com/patrolsync/patrolsync/patrolcache"
	"github.com/patrolsync/patrolsync/ratelimit"
)

const (
	leader, otherLeader = osmtest.Leader, osmtest.OtherLeader
	scouts              = osmtest.Scouts
	eagles, foxes, owls = osmtest.Eagles, osmtest.Foxes, osmtest.Owls
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// world is a fake OSM and the storage that replicas share.
type world struct {
	backendtest.Backends
	t   *testing.T
	osm *osmtest.Fake
	// cfg is what the next replica starts with.
	cfg  scoresync.Config
	keys atomic.Int64
	// offered and accepted sum all points before and after they are stored.
	offered, accepted atomic.Int64
}

func newWorld(t *testing.T, b backendtest.Backends) *world {
	w := &world{Backends: b, t: t, osm: b.NewOSM(t), cfg: scoresync.Config{Ledger: b.Ledger, Outbox: b.Outbox}}
	if !b.Virtual {
		// The databases keep real time, so the waits are as short as a loaded machine allows.
		w.cfg.Timeout, w.cfg.Settle, w.cfg.InteractiveWait = 3*time.Second, 4*time.Second, 20*time.Second
		w.cfg.Worker.Backoff = outbox.Exponential{Initial: 50 * time.Millisecond}.Delay
	}
	return w
}

func eachBackend(t *testing.T, test func(*testing.T, *world)) {
	t.Parallel()
	backendtest.Each(t, func(t *testing.T, b backendtest.Backends) { test(t, newWorld(t, b)) })
}

// inMemory has the default settings, under virtual time.
func inMemory(t *testing.T, test func(*testing.T, *world)) {
	backendtest.Memory(t, func(t *testing.T, b backendtest.Backends) { test(t, newWorld(t, b)) })
}

type replica struct {
	*scoresync.Service
	w      *world
	guard  *ratelimit.Guard
	logins *credentials.Manager
	cache  *patrolcache.Cache
	stop   func()
}

func (w *world) start() *replica {
	r := w.newReplica()
	r.stop = w.background(func(ctx context.Context) { assert.NoError(w.t, r.Run(ctx)) })
	return r
}

func (w *world) newReplica() *replica {
	r := &replica{w: w}
	parts := w.Replica(w.t, w.osm, func(ctx context.Context, userID int64) error { return r.Resume(ctx, userID) })
	r.guard, r.logins = parts.OSM, parts.Credentials
	var err error
	r.cache, err = patrolcache.New(parts)
	require.NoError(w.t, err)

	cfg := w.cfg
	cfg.Ledger = countingLedger{cfg.Ledger, &w.accepted}
	cfg.OSM, cfg.Credentials, cfg.Cache = r.guard, r.logins, r.cache
	r.Service, err = scoresync.New(cfg)
	require.NoError(w.t, err)
	return r
}

type countingLedger struct {
	scoresync.Ledger
	accepted *atomic.Int64
}

func (l countingLedger) Accept(ctx context.Context, batch scoresync.Batch, awards []scoresync.Award, messages []outbox.Message) (scoresync.Batch, error) {
	stored, err := l.Ledger.Accept(ctx, batch, awards, messages)
	if stored.ID == batch.ID {
		for _, a := range awards {
			l.accepted.Add(a.Points)
		}
	}
	return stored, err
}

func (w *world) background(run func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	stop = func() {
		cancel()
		running.Wait()
	}
	w.t.Cleanup(stop)
	return stop
}

// watch checks, for the rest of the test, that the section's shown total counts
// each accepted award once. The test must award only positive points, all of
// which end applied, and edit nothing in OSM.
func (w *world) watch(r *replica) {
	total := func() (sum int64) {
		scores, err := r.Scores(context.Background(), patrolcache.Request{UserID: otherLeader, SectionID: scouts})
		assert.NoError(w.t, err)
		for _, s := range scores.Patrols {
			sum += s.Score + s.PendingDelta
		}
		return sum
	}
	require.Zero(w.t, w.offered.Load(), "a watch must start before the first award")
	start := total()
	check := func() {
		least := w.accepted.Load()
		shown := total() - start
		if most := w.offered.Load(); shown < least || shown > most {
			w.t.Errorf("the shown total has gained %d points, but between %d and %d were accepted", shown, least, most)
		}
	}
	w.background(func(ctx context.Context) {
		for ctx.Err() == nil && !w.t.Failed() {
			check()
			time.Sleep(w.pace())
		}
	})
}

func (w *world) pace() time.Duration {
	if w.Virtual {
		return 100 * time.Millisecond
	}
	return 10 * time.Millisecond
}

func (w *world) until(what string, done func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(12000 * w.pace()); !done(); time.Sleep(w.pace()) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting until %s; the history is %+v", what, w.history())
		}
	}
}

// settlesAt waits until every award is applied, and checks a patrol's total.
func (w *world) settlesAt(patrolID, total int64) {
	w.t.Helper()
	w.until("every award is applied", func() bool { return w.count(scoresync.StatusApplied) == w.count() })
	require.Equal(w.t, total, w.osm.Total(scouts, patrolID))
}

func (w *world) count(statuses ...scoresync.Status) int {
	n, err := w.Ledger.Count(w.t.Context(), scoresync.Filter{Statuses: statuses})
	require.NoError(w.t, err)
	return n
}

// history is the section's awards, newest first, as a leader sees them.
func (w *world) history() []scoresync.Award {
	page, err := w.newReplica().History(w.t.Context(), scoresync.HistoryRequest{UserID: leader, SectionID: scouts})
	require.NoError(w.t, err)
	return page.Awards
}

func (w *world) breakWrite(fault osmtest.Fault) {
	fault.Endpoint = osmclient.EndpointSetPoints
	w.osm.Inject(fault)
}

func (w *world) hookCommits(hook func(change scoresync.Change, commit func() error) error) {
	w.cfg.Ledger = commitHook{w.Ledger, hook}
}

func (w *world) writes() (writes []osmtest.Call) {
	for _, call := range w.osm.Calls() {
		if call.Endpoint == osmclient.EndpointSetPoints {
			writes = append(writes, call)
		}
	}
	return writes
}

func (w *world) totalsSent() (totals []int64) {
	for _, call := range w.writes() {
		totals = append(totals, call.Total)
	}
	return totals
}

func update(patrolID, points int64) scoresync.Update {
	return scoresync.Update{PatrolID: patrolID, Points: points}
}

func submission(userID int64, key string, updates ...scoresync.Update) scoresync.Submission {
	return scoresync.Submission{UserID: userID, SectionID: scouts, Key: key, Updates: updates}
}

func (r *replica) submit(sub scoresync.Submission) scoresync.Receipt {
	var points int64
	for _, u := range sub.Updates {
		points += u.Points
	}
	r.w.offered.Add(points)
	receipt, err := r.Submit(r.w.t.Context(), sub)
	assert.NoError(r.w.t, err)
	return receipt
}

func (r *replica) award(userID, patrolID, points int64) scoresync.Receipt {
	return r.submit(submission(userID, fmt.Sprint(r.w.keys.Add(1)), update(patrolID, points)))
}

func (r *replica) queue(userID, patrolID, points int64) scoresync.Receipt {
	sub := submission(userID, fmt.Sprint(r.w.keys.Add(1)), update(patrolID, points))
	sub.Background = true
	return r.submit(sub)
}

func (r *replica) shown(patrolID int64) scoresync.Score {
	scores, err := r.Scores(r.w.t.Context(), patrolcache.Request{UserID: otherLeader, SectionID: scouts})
	require.NoError(r.w.t, err)
	for _, s := range scores.Patrols {
		if s.PatrolID == patrolID {
			return s
		}
	}
	return scoresync.Score{}
}

func (r *replica) signIn(userID int64) {
	assert.NoError(r.w.t, r.logins.SignIn(r.w.t.Context(), r.w.osm.Token(userID), r.w.osm.Profile(userID)))
}

func (w *world) deadMessages() int {
	stats, err := w.Outbox.Stats(w.t.Context(), scoresync.Topic)
	require.NoError(w.t, err)
	return stats.Dead
}
