package publishtest

import (
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
	"github.com/patrolsync/patrolsync/outbox/publish"
)

const (
	topic       = "publish"
	maxAttempts = 2
	// toMissing is the type of the messages that go to [Fixture.Missing].
	toMissing = "to_missing"
	patience  = time.Minute
)

// run is one case of the suite. Its store and worker are on a clock that jumps
// past every delay, so that only the broker's client waits in real time.
type run struct {
	Fixture
	t      *testing.T
	link   *Link
	hours  atomic.Int64
	store  *memstore.Store
	worker *outbox.Worker
}

func newRun(t *testing.T, link *Link, fixture Fixture) *run {
	r := &run{Fixture: fixture, t: t, link: link}
	r.store = memstore.New(memstore.Config{Now: r.now})
	return r
}

func (r *run) now() time.Time { return time.Date(2026, 1, 1, int(r.hours.Load()), 0, 0, 0, time.UTC) }

func (r *run) start(ordered bool, messages ...outbox.Message) {
	publisher, err := publish.New(r.Broker, publish.Config{Destination: r.Destination, Route: func(m outbox.Message) string {
		if m.Type == toMissing {
			return r.Missing
		}
		return ""
	}})
	require.NoError(r.t, err)
	r.worker, err = outbox.NewWorker(r.store, outbox.Config{Topic: topic, Handler: publisher, Ordered: ordered, MaxAttempts: maxAttempts, Now: r.now})
	require.NoError(r.t, err)
	r.enqueue(messages...)
}

func (r *run) enqueue(messages ...outbox.Message) {
	for _, m := range messages {
		m.Topic = topic
		require.NoError(r.t, r.store.Enqueue(r.t.Context(), m))
	}
}

// round tries each message that is waiting.
func (r *run) round() {
	r.hours.Add(1)
	require.NoError(r.t, r.worker.Drain(r.t.Context()))
}

func (r *run) entries() []outbox.Entry { return outboxtest.Enqueued(r.t, r.store, topic) }

func (r *run) until(what string, condition func() bool) {
	r.t.Helper()
	for deadline := time.Now().Add(patience); !condition(); time.Sleep(25 * time.Millisecond) {
		if time.Now().After(deadline) {
			for _, e := range r.entries() {
				r.t.Log(e.ID, e.Status, e.ErrorCode, e.LastError)
			}
			r.t.Fatalf("waited %v for %s", patience, what)
		}
	}
}

// await runs rounds until the messages have these statuses. Only a dead one may have spent an attempt.
func (r *run) await(statuses string) {
	r.t.Helper()
	r.until("the statuses "+statuses, func() bool {
		r.round()
		var got []string
		for _, e := range r.entries() {
			got = append(got, string(e.Status))
			require.True(r.t, e.Attempts == 0 || e.ErrorCode == "rejected", "%s spent an attempt: %s", e.ID, e.LastError)
		}
		return strings.Join(got, " ") == statuses
	})
}

func (r *run) awaitAllAcked() {
	r.t.Helper()
	r.await(strings.TrimSpace(strings.Repeat("acked ", len(r.entries()))))
}

// firstArrivals returns the ids in Destination, as a consumer that drops duplicates sees them.
func (r *run) firstArrivals() (ids []int) {
	for _, m := range r.Read(r.Destination) {
		id, err := strconv.Atoi(m.Attributes["event_id"])
		require.NoError(r.t, err)
		if !slices.Contains(ids, id) {
			ids = append(ids, id)
		}
	}
	return ids
}

// requireInOrder checks that the messages numbered below n have arrived, each key's in order.
func (r *run) requireInOrder(n int) {
	r.t.Helper()
	arrived := r.firstArrivals()
	require.Len(r.t, arrived, n)
	for key := range keys {
		require.IsIncreasing(r.t, slices.DeleteFunc(slices.Clone(arrived), func(id int) bool { return id%keys != key }))
	}
}

// withStatus returns the ids of the messages that have the status.
func (r *run) withStatus(status outbox.Status) (ids []string) {
	for _, e := range r.entries() {
		if e.Status == status {
			ids = append(ids, e.ID)
		}
	}
	return ids
}

// requireAckedOnce checks that the destinations have each message that is acked, once, and no other.
func (r *run) requireAckedOnce(destinations ...string) {
	r.t.Helper()
	var stored []string
	for _, destination := range destinations {
		for _, m := range r.Read(destination) {
			stored = append(stored, m.Attributes["event_id"])
		}
	}
	require.ElementsMatch(r.t, r.withStatus(outbox.StatusAcked), stored, "list A is what is acked, and list B what the broker has")
}
