package outboxtest

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/outbox"
)

// Store is all that a complete backend implements.
type Store interface {
	outbox.Store
	outbox.Enqueuer
	outbox.Admin
}

// NewStore returns an empty store, and a function that makes time pass for it:
// by moving its clock on, or back if the time is negative. The real time that a
// test takes may pass too.
type NewStore func(t *testing.T) (store Store, advance func(time.Duration))

// TestStore checks that a store keeps the outbox's guarantees. It cannot see a
// store's transactions or the cost of a claim, which need tests of their own.
func TestStore(t *testing.T, newStore NewStore) {
	t.Helper()
	cases := slices.Concat(enqueueCases(), binaryCases(), claimCases(), boundsCases(), orderCases(), pauseCases(), rateCases(), turnCases(),
		leaseCases(), suspectCases(), adminCases(), editCases(), subscriptionCases(), longActionCases(), clockCases(), workerCases())
	for _, c := range cases {
		t.Run(c.name, func(t *testing.T) {
			f := &fixture{t: t, topic: "topic-" + rand.Text()}
			f.store, f.advance = newStore(t)
			f.req = outbox.ClaimRequest{Topic: f.topic, Owner: "worker", Limit: 100, TTL: leaseTTL, MaxAttempts: 3, Idle: true}
			c.run(f)
		})
	}
}

const (
	leaseTTL = time.Hour
	// patience bounds the wait for something that should happen at once.
	patience = 30 * time.Second
	// slack is the most real time that may pass between two steps.
	slack = time.Minute
)

type storeCase struct {
	name string
	run  func(*fixture)
}

type fixture struct {
	t       *testing.T
	store   Store
	advance func(time.Duration)
	topic   string
	req     outbox.ClaimRequest
}

var (
	ack     = outbox.Outcome{Status: outbox.StatusAcked}
	stays   = outbox.Outcome{Status: outbox.StatusClaimed}
	unspent = outbox.Outcome{Status: outbox.StatusPending}
	retry   = outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: 10 * time.Minute, Error: "it failed", Code: "boom"}
	hold    = outbox.Outcome{Status: outbox.StatusHeld, Reason: "login:7", Error: "signed out"}
	kill    = outbox.Outcome{Status: outbox.StatusDead, Spent: true, Reason: outbox.ReasonPermanent, Error: "it is hopeless"}
)

// message makes a message from its id. One such as "a/1" has the key "a".
func (f *fixture) message(id string) outbox.Message {
	m := outbox.Message{ID: id, Topic: f.topic, Payload: []byte(`{}`)}
	if key, _, ok := strings.Cut(id, "/"); ok {
		m.Key = key
	}
	return m
}

func (f *fixture) add(ids ...string) {
	f.t.Helper()
	f.addWith(func(*outbox.Message) {}, ids...)
}

func (f *fixture) addWith(change func(*outbox.Message), ids ...string) {
	f.t.Helper()
	messages := make([]outbox.Message, len(ids))
	for i, id := range ids {
		messages[i] = f.message(id)
		change(&messages[i])
	}
	require.NoError(f.t, f.store.Enqueue(f.t.Context(), messages...))
}

func priority(p int) func(*outbox.Message)         { return func(m *outbox.Message) { m.Priority = p } }
func linger(d time.Duration) func(*outbox.Message) { return func(m *outbox.Message) { m.Linger = d } }

func numbered(prefix string, n int) []string {
	ids := make([]string, n)
	for i := range ids {
		ids[i] = fmt.Sprint(prefix, i)
	}
	return ids
}

func idsOf(entries []outbox.Entry) (ids []string) {
	for _, e := range entries {
		ids = append(ids, e.ID)
	}
	return ids
}

// claim requires that the next claim gives exactly these messages, in this order.
func (f *fixture) claim(want ...string) outbox.Claim {
	f.t.Helper()
	claim, err := f.store.Claim(f.t.Context(), f.req)
	require.NoError(f.t, err)
	require.Equal(f.t, want, idsOf(claim.Lease.Entries))
	return claim
}

// finish repeats the last outcome for the rest of the batch.
func (f *fixture) finish(claim outbox.Claim, outcomes ...outbox.Outcome) {
	f.t.Helper()
	for len(outcomes) < len(claim.Lease.Entries) {
		outcomes = append(outcomes, outcomes[len(outcomes)-1])
	}
	require.NoError(f.t, f.store.Finish(f.t.Context(), claim.Lease, outcomes))
}

// settle enqueues a message and gives it an outcome.
func (f *fixture) settle(id string, outcome outbox.Outcome) {
	f.t.Helper()
	f.add(id)
	f.finish(f.claim(id), outcome)
}

func (f *fixture) entry(id string) outbox.Entry {
	f.t.Helper()
	entries, err := f.admin().Lookup(f.t.Context(), f.topic, id)
	require.NoError(f.t, err)
	require.Contains(f.t, entries, id)
	return entries[id]
}

func (f *fixture) state(id string, status outbox.Status, attempts int) outbox.Entry {
	f.t.Helper()
	e := f.entry(id)
	require.Equal(f.t, status, e.Status, "the status of %s", id)
	require.Equal(f.t, attempts, e.Attempts, "the attempts of %s", id)
	return e
}

// count takes the results of an operator's call.
func (f *fixture) count(n int, err error) int {
	f.t.Helper()
	require.NoError(f.t, err)
	return n
}

// now is the store's time, as the default of OccurredAt shows it.
func (f *fixture) now() time.Time {
	f.t.Helper()
	clock := f.on("clock")
	id := rand.Text()
	clock.add(id)
	return clock.entry(id).OccurredAt
}

// on returns the same store under another topic.
func (f *fixture) on(topic string) *fixture {
	other := *f
	other.topic, other.req.Topic, other.req.Subscription = topic, topic, ""
	return &other
}

func await[T any](t *testing.T, c <-chan T, what string) (value T) {
	t.Helper()
	select {
	case value = <-c:
	case <-time.After(patience):
		require.FailNow(t, "timed out waiting for "+what)
	}
	return value
}
