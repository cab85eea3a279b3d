package sqlstore_test

import (
	"context"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/outboxtest"
)

// The command line overrides these: -rapid.seed=0 -rapid.checks=2000 searches afresh.
func init() {
	for name, value := range map[string]string{"seed": "1", "checks": "30", "steps": "60", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

func TestEveryStoreFollowsTheModel(t *testing.T) {
	t.Run("memory", rapid.MakeCheck(func(t *rapid.T) {
		now := time.Now()
		clock := func() time.Time { return now }
		followsModel(t, memstore.New(memstore.Config{Now: clock}), clock, func(by time.Duration) { now = now.Add(by) })
	}))
	eachKind(t, func(t *testing.T, newURL func(testing.TB) string) {
		d := open(t, newURL(t))
		rapid.Check(t, func(t *rapid.T) {
			d.exec("DELETE FROM outbox_messages; DELETE FROM outbox_leases")
			followsModel(t, d.store, time.Now, d.advance)
		})
	})
}

func followsModel(t *rapid.T, store outboxtest.Store, clock func() time.Time, advance func(time.Duration)) {
	m := &machine{ctx: t.Context(), store: store, clock: clock, pass: advance, ordered: rapid.Bool().Draw(t, "ordered")}
	t.Repeat(map[string]func(*rapid.T){
		"":        m.compare,
		"enqueue": m.enqueue, "enqueue more": m.enqueue,
		"claim": m.claim, "claim more": m.claim, "claim yet more": m.claim,
		"finish": m.finish, "finish more": m.finish,
		"renew": m.renew, "wait": m.wait, "operate": m.operate, "operate more": m.operate,
	})
}

// machine does each step to a store and to the model. Time passes in whole
// hours and no span is one, so the real time that a run takes decides nothing.
type machine struct {
	ctx     context.Context
	store   outboxtest.Store
	clock   func() time.Time
	pass    func(time.Duration)
	ordered bool

	model  model
	ids    int
	leases []leasePair // the lost and the finished too
}

type leasePair struct {
	real  outbox.Lease
	model *modelLease
}

const (
	shortSpan = 20 * time.Minute
	longSpan  = 80 * time.Minute
)

func oneOf[T any](t *rapid.T, label string, values ...T) T {
	return rapid.SampledFrom(values).Draw(t, label)
}

func (m *machine) oldID(t *rapid.T) string {
	return strconv.Itoa(rapid.IntRange(0, m.ids).Draw(t, "id"))
}

func (m *machine) enqueue(t *rapid.T) {
	var repeated []string
	messages := make([]outbox.Message, rapid.IntRange(1, 4).Draw(t, "messages"))
	for i := range messages {
		m.ids++
		next := message(strconv.Itoa(m.ids))
		if oneOf(t, "repeat", false, false, false, false, true) {
			next.ID = m.oldID(t)
		}
		next.Key, next.Priority = oneOf(t, "key", "a", "b", "", "c"), oneOf(t, "priority", 0, 0, 1, -1)
		next.Linger = oneOf(t, "linger", 0, 0, 0, 0, shortSpan, longSpan)
		delay := oneOf(t, "delay", 0, 0, 0, 0, shortSpan, longSpan)
		if delay > 0 {
			next.AvailableAt = m.clock().Add(delay)
		}
		if messages[i] = next; !m.model.enqueue(next, delay) {
			repeated = append(repeated, next.ID)
		}
	}
	if err := m.store.Enqueue(m.ctx, messages...); repeated == nil {
		require.NoError(t, err)
	} else {
		require.Equal(t, &outbox.DuplicateError{IDs: repeated}, err)
	}
}

func (m *machine) claim(t *rapid.T) {
	req := outbox.ClaimRequest{
		Topic: "t", Ordered: m.ordered, Limit: oneOf(t, "limit", 1, 2, 3, 10), TTL: oneOf(t, "ttl", shortSpan, longSpan),
		MaxAttempts: oneOf(t, "attempts", 1, 2), PerKey: oneOf(t, "per key", false, false, true), Idle: oneOf(t, "idle", true, false),
	}
	got, err := m.store.Claim(m.ctx, req)
	require.NoError(t, err)
	lease, alone := m.model.claim(req)
	var want []string
	for _, r := range lease.rows {
		want = append(want, r.id)
	}
	require.Equal(t, want, ids(got.Lease.Entries))
	require.Equal(t, alone, got.Alone)
	if len(want) > 0 {
		m.leases = append(m.leases, leasePair{got.Lease, lease})
	}
}

// lease picks one of the last few, which may be lost or finished.
func (m *machine) lease(t *rapid.T) (_ leasePair, want error) {
	if len(m.leases) == 0 {
		t.Skip("nothing has been claimed")
	}
	l := m.leases[len(m.leases)-1-rapid.IntRange(0, min(3, len(m.leases)-1)).Draw(t, "lease")]
	if !m.model.holds(l.model) {
		want = outbox.ErrLeaseLost
	}
	return l, want
}

func (m *machine) finish(t *rapid.T) {
	l, want := m.lease(t)
	outcomes := make([]outbox.Outcome, len(l.real.Entries))
	for i := range outcomes {
		outcomes[i] = oneOf(t, "outcome",
			outbox.Outcome{Status: outbox.StatusAcked},
			outbox.Outcome{Status: outbox.StatusDead, Spent: true, Reason: outbox.ReasonPermanent, Error: "hopeless"},
			outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: longSpan, Error: "failed"},
			outbox.Outcome{Status: outbox.StatusPending},
			outbox.Outcome{Status: outbox.StatusHeld, Reason: "x"},
			outbox.Outcome{Status: outbox.StatusHeld, Reason: "y"})
	}
	require.ErrorIs(t, m.store.Finish(m.ctx, l.real, outcomes), want)
	if want == nil {
		m.model.finish(l.model, outcomes)
	}
}

func (m *machine) renew(t *rapid.T) {
	l, want := m.lease(t)
	require.ErrorIs(t, m.store.Renew(m.ctx, l.real, longSpan), want)
	l.model.expires = m.model.now + longSpan
}

func (m *machine) wait(*rapid.T) {
	m.pass(time.Hour)
	m.model.now += time.Hour
}

func (m *machine) operate(t *rapid.T) {
	var (
		got, want int
		err       error
		chosen    = []string{m.oldID(t), m.oldID(t), m.oldID(t)}
		dead      = func(r *row) bool { return r.status == outbox.StatusDead }
		named     = func(r *row) bool { return dead(r) && slices.Contains(chosen, r.id) }
	)
	switch oneOf(t, "operation", "release", "redrive", "redrive all", "discard", "unclaim", "clean up") {
	case "release":
		got, err = m.store.Release(m.ctx, "t", "x")
		want = m.model.revive(func(r *row) bool { return r.status == outbox.StatusHeld && r.reason == "x" })
	case "redrive":
		got, err = m.store.Redrive(m.ctx, "t", chosen...)
		want = m.model.revive(named)
	case "redrive all":
		got, err = m.store.RedriveAll(m.ctx, "t")
		want = m.model.revive(dead)
	case "discard":
		got, err = m.store.Discard(m.ctx, "t", chosen...)
		want = m.model.remove(named)
	case "unclaim":
		age := oneOf(t, "age", 0, time.Hour)
		got, err = m.store.UnclaimStuck(m.ctx, "t", age)
		want = m.model.expire(age)
	case "clean up":
		got, err = m.store.Cleanup(m.ctx, "t", outbox.Retention{Acked: shortSpan, Dead: shortSpan, Held: shortSpan})
		want = m.model.remove(func(r *row) bool {
			return r.status != outbox.StatusPending && r.status != outbox.StatusClaimed && r.changed < m.model.now
		})
	}
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func (m *machine) compare(t *rapid.T) {
	only := oneOf(t, "status", outbox.StatusPending, outbox.StatusClaimed, outbox.StatusAcked, outbox.StatusHeld, outbox.StatusDead)
	for _, status := range []outbox.Status{"", only} {
		page, err := m.store.List(m.ctx, "t", outbox.Query{Status: status, Limit: outbox.MaxPageSize})
		require.NoError(t, err)
		var got, want []string
		for _, e := range page.Entries {
			got = append(got, fmt.Sprintln(e.ID, e.Key, e.Priority, e.Status, e.Reason, e.Attempts))
		}
		for _, r := range m.model.rows {
			if status == "" || r.status == status {
				want = append(want, fmt.Sprintln(r.id, r.key, r.priority, r.status, r.reason, r.attempts))
			}
		}
		require.Equal(t, want, got, "list %q", status)
	}

	count := map[outbox.Status]int{}
	for _, r := range m.model.rows {
		count[r.status]++
	}
	stats, err := m.store.Stats(m.ctx, "t")
	require.NoError(t, err)
	require.Equal(t,
		[]int{count[outbox.StatusPending], count[outbox.StatusClaimed], count[outbox.StatusHeld], count[outbox.StatusDead]},
		[]int{stats.Pending, stats.Claimed, stats.Held, stats.Dead})
}
