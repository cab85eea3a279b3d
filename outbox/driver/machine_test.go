package driver_test

import (
	"context"
	"crypto/rand"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

var (
	seed   = flag.Int("model.seed", 1, "the seed of TestModel, or 0 for a new one")
	effort = flag.Int("model.effort", 1, "multiplies the runs of TestModel")
)

// TestModel makes random calls on each store, and checks every answer against the model.
func TestModel(t *testing.T) {
	for _, c := range []struct {
		name string
		open func(*testing.T) *backend
		runs int
	}{{"memory", inMemory, 300}, {"sqlite", onSQLite, 40}, {"postgres", onPostgres, 25}} {
		t.Run(c.name, func(t *testing.T) {
			for name, value := range map[string]any{"seed": *seed, "checks": c.runs * *effort, "steps": 80, "nofailfile": true} {
				require.NoError(t, flag.Set("rapid."+name, fmt.Sprint(value)))
			}
			b := c.open(t)
			rapid.Check(t, func(rt *rapid.T) { run(t.Context(), rt, b) })
		})
	}
}

var (
	keys     = []string{"", "a", "b", "c", "d"}
	names    = []string{"", "audit", "mail"}
	outcomes = []outbox.Outcome{
		{Status: outbox.StatusAcked}, {Status: outbox.StatusAcked}, {Status: outbox.StatusAcked},
		{Status: outbox.StatusPending},
		{Status: outbox.StatusPending, Spent: true, Delay: 2 * time.Minute, Error: "it failed"},
		{Status: outbox.StatusPending, Pause: 3 * time.Minute},
		{Status: outbox.StatusHeld, Reason: "login"},
		{Status: outbox.StatusDead, Spent: true, Reason: outbox.ReasonPermanent},
	}
)

// Time passes in whole minutes, so a lease never ends at the very time of a call.
const leaseTTL = 150 * time.Second

// A machine is one topic of a backend, and its model.
type machine struct {
	*backend
	ctx      context.Context
	topic    string
	replicas [2]*driver.Store
	// paged says that the engine's sizes are so small that a claim does not see all that is due.
	paged bool

	keys, names []string
	priorities  []int

	count         int
	messages      []*message
	subscriptions []*subscription
	// lost are leases that have ended, and producers the transactions that have yet to.
	lost      []outbox.Lease
	producers []producer
}

type producer struct {
	tx       *sql.Tx
	messages []*message
}

func one[T any](t *rapid.T, label string, of ...T) T { return rapid.SampledFrom(of).Draw(t, label) }

func run(ctx context.Context, t *rapid.T, b *backend) {
	b.now = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
	m := &machine{backend: b, ctx: ctx, topic: rand.Text(), replicas: [2]*driver.Store{driver.New(b), driver.New(b)}}
	if rows := one(t, "chunk", 0, 2, 3, 7); rows > 0 {
		m.paged = true
		defer driver.SetSizes(rows, one(t, "window", 1, 2))()
	}
	defer func() {
		for _, p := range m.producers {
			_ = p.tx.Rollback()
		}
	}()
	// Each run leaves out some keys, subscriptions and calls, so that it goes deep into the rest.
	m.keys, m.names = one(t, "keys", keys, keys, keys[:1], keys[1:2], keys[:3]), one(t, "names", names[:1], names[1:2], names)
	m.priorities = one(t, "priorities", []int{0}, []int{0, 0, 0, 0, 1, 2, -1}, []int{0, 1, -1}, []int{1}, []int{1, 1, 1, 1, 1, 1, 1, 2, 0})
	b.budget.Store(2000)
	m.subscribe(t)
	actions := map[string]func(*rapid.T){
		"subscribe": m.subscribe, "unsubscribe": m.unsubscribe, "together": m.together, "renew": m.renew, "crash": m.die, "stall": m.stall,
		"operate": m.operate, "pause": m.pause, "clean": m.clean, "inspect": m.inspect, "enqueue more": m.enqueue, "work more": m.work,
	}
	if b.db != nil {
		actions["delete"] = m.deleteByHand
	}
	if b.postgres {
		actions["restore"] = m.restore
	}
	for _, name := range slices.Sorted(maps.Keys(actions)) {
		if !rapid.Bool().Draw(t, "with "+name) {
			delete(actions, name)
		}
	}
	maps.Copy(actions, map[string]func(*rapid.T){
		"": func(*rapid.T) { b.budget.Store(2000) }, "enqueue": m.enqueue, "claim": m.claim, "finish": m.finish, "work": m.work, "wait": m.wait,
	})
	if b.postgres {
		actions["begin"], actions["commit"] = m.begin, m.commit
	}
	t.Repeat(actions)
	m.inspect(t)
	m.drain(t)
}

func (m *machine) replica(t *rapid.T) *driver.Store { return m.replicas[one(t, "replica", 0, 1)] }

func (m *machine) subscription(t *rapid.T) *subscription {
	return m.subscriptions[rapid.IntRange(0, len(m.subscriptions)-1).Draw(t, "subscription")]
}

func (m *machine) admin(s *subscription) outbox.Admin { return m.replicas[0].Subscription(s.Name) }

func (m *machine) wait(t *rapid.T) {
	m.now = m.now.Add(one[time.Duration](t, "minutes", 1, 2, 3) * time.Minute)
}

// subscribe makes a subscription, or sets the order of one that exists.
func (m *machine) subscribe(t *rapid.T) {
	name := one(t, "name", m.names...)
	i := slices.IndexFunc(m.subscriptions, func(s *subscription) bool { return s.Name == name })
	if i < 0 {
		s := &subscription{pauses: map[string]time.Time{}, Subscription: outbox.Subscription{
			Topic: m.topic, Name: name, Types: one(t, "types", nil, nil, []string{"x"}),
			Since: one(t, "since", time.Time{}, time.Time{}, m.now, m.now.Add(-2*time.Minute)),
		}}
		for _, message := range m.messages {
			s.offer(message)
		}
		i, m.subscriptions = len(m.subscriptions), append(m.subscriptions, s)
	}
	s := m.subscriptions[i]
	s.Ordered = one(t, "ordered", false, true)
	require.NoError(t, m.replica(t).Subscribe(m.ctx, s.Subscription))
}

func (m *machine) unsubscribe(t *rapid.T) {
	if len(m.subscriptions) == 1 {
		t.Skip()
	}
	s := m.subscription(t)
	require.NoError(t, m.replica(t).Unsubscribe(m.ctx, m.topic, s.Name))
	for _, l := range s.leases {
		m.lost = append(m.lost, l.Lease)
	}
	m.subscriptions = slices.DeleteFunc(m.subscriptions, func(other *subscription) bool { return other == s })
}

func (m *machine) produce(t *rapid.T, tx *sql.Tx) (messages []*message) {
	for range one(t, "messages", 1, 2, 5) {
		m.count++
		added := &message{number: m.count, stored: m.now, Message: outbox.Message{
			ID: m.topic + "/" + strconv.Itoa(m.count), Topic: m.topic, Key: one(t, "key", m.keys...), Type: one(t, "type", "x", "x", "y", ""),
			Payload:     []byte(`"` + strings.Repeat("p", one(t, "size", 8, 8, 98)) + `"`),
			Priority:    one(t, "priority", m.priorities...),
			AvailableAt: m.now.Add(one(t, "delay", 0, 0, 0, 0, 2*time.Minute)),
			Linger:      one(t, "linger", 0, 0, 0, 0, 3*time.Minute),
		}}
		require.NoError(t, m.insert(m.ctx, tx, added))
		messages = append(messages, added)
	}
	return messages
}

func (m *machine) publish(messages []*message) {
	m.messages = append(m.messages, messages...)
	for _, s := range m.subscriptions {
		for _, message := range messages {
			s.offer(message)
		}
	}
}

func (m *machine) enqueue(t *rapid.T) { m.publish(m.produce(t, nil)) }

func (m *machine) begin(t *rapid.T) {
	if len(m.producers) == 2 {
		t.Skip()
	}
	tx, err := m.db.BeginTx(m.ctx, nil)
	require.NoError(t, err)
	m.producers = append(m.producers, producer{tx: tx})
	m.producers[len(m.producers)-1].messages = m.produce(t, tx)
}

func (m *machine) commit(t *rapid.T) {
	if len(m.producers) == 0 {
		t.Skip()
	}
	m.commitOne(t, rapid.IntRange(0, len(m.producers)-1).Draw(t, "producer"))
}

func (m *machine) commitOne(t *rapid.T, i int) {
	require.NoError(t, m.producers[i].tx.Commit())
	m.publish(m.producers[i].messages)
	m.producers = slices.Delete(m.producers, i, i+1)
}

// restore has the tables find themselves in another cluster.
func (m *machine) restore(t *rapid.T) {
	for len(m.producers) > 0 {
		m.commitOne(t, 0)
	}
	_, err := m.db.ExecContext(m.ctx, "WITH moved AS (UPDATE outbox_origin SET home = 'elsewhere') UPDATE outbox_cursors SET saved_at = $1", m.now)
	require.NoError(t, err)
	// The first write locks out producers, so it must come before the next one begins.
	require.NoError(t, m.admin(m.subscription(t)).PauseKey(m.ctx, m.topic, "a", 0))
}

func (m *machine) someMessage(t *rapid.T) *message {
	if len(m.messages) == 0 {
		t.Skip()
	}
	return m.messages[rapid.IntRange(0, len(m.messages)-1).Draw(t, "message")]
}

func (m *machine) deleteByHand(t *rapid.T) {
	doomed := m.someMessage(t)
	_, err := m.db.ExecContext(m.ctx, "DELETE FROM outbox_messages WHERE id = $1", doomed.ID)
	require.NoError(t, err)
	doomed.deleted = true
}

func (m *machine) request(t *rapid.T, s *subscription) outbox.ClaimRequest {
	return outbox.ClaimRequest{
		Topic: m.topic, Subscription: s.Name, Resuming: true, Owner: "worker", TTL: leaseTTL, MaxAttempts: maxAttempts,
		Limit: one(t, "limit", 1, 2, 3, 20), MaxBytes: one(t, "bytes", 0, 0, 50, 120), PerKey: one(t, "per key", false, false, true),
		Ordered: s.Ordered && one(t, "asks for order", false, true), Idle: one(t, "idle", true, true, false), Suspects: one(t, "suspects", 0, 2),
	}
}

func (m *machine) expire(s *subscription) int {
	for _, l := range s.leases {
		if !l.expires.After(m.now) {
			m.lost = append(m.lost, l.Lease)
		}
	}
	return s.expire(m.now)
}

func (m *machine) claim(t *rapid.T) {
	s := m.subscription(t)
	m.claimWith(t, s, m.request(t, s))
}

// work claims a batch and finishes it.
func (m *machine) work(t *rapid.T) {
	s := m.subscription(t)
	if l := m.claimWith(t, s, m.request(t, s)); l != nil {
		m.finishWith(t, s, l, drawOutcomes(t, l))
	}
}

// stall claims a batch and lets its lease run out.
func (m *machine) stall(t *rapid.T) {
	m.claim(t)
	m.now = m.now.Add(3 * time.Minute)
}

func (m *machine) claimWith(t *rapid.T, s *subscription, req outbox.ClaimRequest) *lease {
	claim, err := m.replica(t).Claim(m.ctx, req)
	require.NoError(t, err)
	m.expire(s)
	if len(claim.Lease.Entries) > 0 {
		if first := s.find(claim.Lease.Entries[0].ID); first != nil {
			s.checkRank(t, req, first, m.now, m.paged)
		}
	}
	if len(claim.Lease.Entries) == 0 && claim.Alone {
		require.NotEmpty(t, s.where(func(d *delivery) bool { return d.status == outbox.StatusPending && d.suspect() }))
	}
	return m.judge(t, s, req, claim)
}

func (m *machine) judge(t *rapid.T, s *subscription, req outbox.ClaimRequest, claim outbox.Claim) *lease {
	require.Equal(t, s.Ordered, claim.Ordered)
	switch {
	case len(claim.Lease.Entries) > 0:
		l := s.checkBatch(t, req, claim, m.now)
		t.Logf("%q got %v", s.Name, l.batch)
		return l
	case claim.Alone:
		require.False(t, req.Idle, "an idle worker can take a suspect")
	default:
		s.checkEmpty(t, claim, m.now)
	}
	return nil
}

func (m *machine) someLease(t *rapid.T) (*subscription, *lease) {
	s := m.subscription(t)
	if len(s.leases) == 0 {
		t.Skip()
	}
	return s, s.leases[rapid.IntRange(0, len(s.leases)-1).Draw(t, "lease")]
}

func drawOutcomes(t *rapid.T, l *lease) []outbox.Outcome {
	drawn := rapid.SliceOfN(rapid.SampledFrom(outcomes), len(l.batch), len(l.batch)).Draw(t, "outcomes")
	for i, d := range l.batch {
		if d.deleted { // Nothing is promised of its outcome.
			drawn[i].Pause = 0
		}
	}
	return drawn
}

func (m *machine) finish(t *rapid.T) {
	s, l := m.someLease(t)
	m.finishWith(t, s, l, drawOutcomes(t, l))
}

func (m *machine) finishWith(t *rapid.T, s *subscription, l *lease, with []outbox.Outcome) {
	require.NoError(t, m.replica(t).Finish(m.ctx, l.Lease, with))
	s.finish(l, with, m.now)
	m.lost = append(m.lost, l.Lease)
}

// together has some finishes and claims share a commit.
func (m *machine) together(t *rapid.T) {
	s, store := m.subscription(t), m.replica(t)
	var calls []func() error
	for _, l := range slices.Clone(s.leases[:min(len(s.leases), one(t, "finishes", 0, 1, 3))]) {
		with := drawOutcomes(t, l)
		calls = append(calls, func() error { return store.Finish(m.ctx, l.Lease, with) })
		s.finish(l, with, m.now)
	}
	requests := make([]outbox.ClaimRequest, one(t, "claims", 1, 2, 3))
	claims := make([]outbox.Claim, len(requests))
	for i := range requests {
		requests[i] = m.request(t, s)
		calls = append(calls, func() (err error) {
			claims[i], err = store.Claim(m.ctx, requests[i])
			return err
		})
	}

	var wg sync.WaitGroup
	errs := make([]error, len(calls))
	m.gate = make(chan struct{})
	for i, call := range calls {
		wg.Go(func() { errs[i] = call() })
		for store.Waiting(m.topic, s.Name) <= i {
			runtime.Gosched()
		}
	}
	close(m.gate)
	wg.Wait()
	require.NoError(t, errors.Join(errs...))

	m.expire(s)
	// An empty claim is judged last, since any of the others may have come before it.
	for _, empty := range []bool{false, true} {
		for i, claim := range claims {
			if empty == (len(claim.Lease.Entries) == 0) {
				m.judge(t, s, requests[i], claim)
			}
		}
	}
}

// renew extends a lease, and checks that one that has ended is fenced out.
func (m *machine) renew(t *rapid.T) {
	_, l := m.someLease(t)
	require.NoError(t, m.replica(t).Renew(m.ctx, l.Lease, leaseTTL))
	l.expires = m.now.Add(leaseTTL)
	if len(m.lost) > 0 {
		lost := m.lost[rapid.IntRange(0, len(m.lost)-1).Draw(t, "lost")]
		require.ErrorIs(t, m.replica(t).Renew(m.ctx, lost, leaseTTL), outbox.ErrLeaseLost)
		require.ErrorIs(t, m.replica(t).Finish(m.ctx, lost, slices.Repeat(outcomes[:1], len(lost.Entries))), outbox.ErrLeaseLost)
	}
}

// die kills a replica as it finishes a batch. Its leases then run out.
func (m *machine) die(t *rapid.T) {
	s, l := m.someLease(t)
	with := drawOutcomes(t, l)
	m.crash.Store(true)
	err := m.replicas[1].Finish(m.ctx, l.Lease, with)
	m.crash.Store(false)
	require.ErrorIs(t, err, errCrash)
	m.replicas[1], m.now = driver.New(m.backend), m.now.Add(3*time.Minute)
	if one(t, "unclaim", false, true) {
		freed, err := m.admin(s).UnclaimStuck(m.ctx, m.topic, 0)
		require.NoError(t, err)
		require.Equal(t, m.expire(s), freed)
	}
}

func (m *machine) pause(t *rapid.T) {
	s, key, delay := m.subscription(t), one(t, "key", keys[1:]...), one(t, "delay", time.Minute, 4*time.Minute)
	require.NoError(t, m.admin(s).PauseKey(m.ctx, m.topic, key, delay))
	s.pause(key, m.now.Add(delay))
}

func (m *machine) operate(t *rapid.T) {
	s, example := m.subscription(t), m.someMessage(t)
	action := one(t, "action", outbox.ActionCancel, outbox.ActionRetry, outbox.ActionReplay, outbox.ActionRelease, outbox.ActionRedrive, outbox.ActionDiscard)
	m.apply(t, s, action, []outbox.Selection{
		{IDs: []string{example.ID, m.someMessage(t).ID, m.someMessage(t).ID}}, {All: true, Key: example.Key}, {All: true, Type: example.Type}, {Since: example.stored},
	}[one(t, "selection", 0, 1, 2, 3)])
}

func (m *machine) apply(t *rapid.T, s *subscription, action outbox.Action, by outbox.Selection) {
	keepsSchedule := action == outbox.ActionRetry && by.IDs == nil && by.Key == "" && by.Type == ""
	selected := s.where(func(d *delivery) bool {
		return d.status == action.From() && (!keepsSchedule || !d.AvailableAt.After(m.now)) && (by.IDs == nil || slices.Contains(by.IDs, d.ID)) &&
			(by.Key == "" || by.Key == d.Key) && (by.Type == "" || by.Type == d.Type) && !d.stored.Before(by.Since)
	})
	count, err := m.admin(s).Apply(m.ctx, m.topic, action, by, nil)
	require.NoError(t, err)
	if action != outbox.ActionRetry { // It counts only those that were waiting.
		require.Equal(t, len(selected), count)
	}
	s.apply(action, selected, m.now)
	m.noteDeletions(t, 0)
}

func (m *machine) clean(t *rapid.T) {
	s := m.subscription(t)
	keep := outbox.Retention{Acked: one(t, "acked", time.Minute, 4*time.Minute), Dead: one(t, "dead", 0, 2*time.Minute)}
	_, err := m.admin(s).Cleanup(m.ctx, m.topic, keep)
	require.NoError(t, err)
	s.apply(outbox.ActionDiscard, s.where(func(d *delivery) bool {
		return keep.Dead > 0 && d.status == outbox.StatusDead && m.now.Sub(d.changed) >= keep.Dead
	}), m.now)
	s.keep = keep.Acked
	var longest time.Duration
	for _, s := range m.subscriptions {
		longest = max(longest, s.keep)
	}
	m.noteDeletions(t, longest)
}

// noteDeletions requires that the store has deleted only what no subscription has, or, if age is set, has had for that long since its ack.
func (m *machine) noteDeletions(t *rapid.T, age time.Duration) {
	stored, err := m.stored(m.ctx, m.topic)
	require.NoError(t, err)
	for _, message := range m.messages {
		if stored[message.ID] {
			continue
		}
		for _, s := range m.subscriptions {
			d := s.find(message.ID)
			require.True(t, d == nil || age > 0 && d.status == outbox.StatusAcked && m.now.Sub(d.changed) >= age, "%v was deleted, and %q needs it", d, s.Name)
		}
		message.deleted = true
	}
}

// inspect compares List, Lookup, Stats and the view with the model.
func (m *machine) inspect(t *rapid.T) {
	describe := func(id string, status outbox.Status, attempts int) string {
		return fmt.Sprint(id, " ", status, " ", attempts)
	}
	ids, query := []string{"none"}, outbox.Query{Limit: one(t, "page", 3, 100), Key: one(t, "key", "", "", "a")}
	query.Status = one(t, "status", "", outbox.StatusPending, outbox.StatusClaimed, outbox.StatusAcked, outbox.StatusHeld, outbox.StatusDead)
	for _, message := range m.messages {
		ids = append(ids, message.ID)
	}
	for _, s := range m.subscriptions {
		var all, matching, found, listed []string
		counts := map[outbox.Status]int{}
		for _, d := range s.where(func(*delivery) bool { return true }) {
			counts[d.status]++
			if all = append(all, describe(d.ID, d.status, d.attempts)); (query.Status == "" || query.Status == d.status) && (query.Key == "" || query.Key == d.Key) {
				matching = append(matching, all[len(all)-1])
			}
		}
		slices.Sort(all)

		entries, err := m.admin(s).Lookup(m.ctx, m.topic, ids...)
		require.NoError(t, err)
		for _, e := range entries {
			found = append(found, describe(e.ID, e.Status, e.Attempts))
		}
		slices.Sort(found)
		require.Equal(t, all, found, "Lookup in %q", s.Name)

		for more := true; more; more = query.Cursor != "" {
			page, err := m.admin(s).List(m.ctx, m.topic, query)
			require.NoError(t, err)
			for _, e := range page.Entries {
				listed = append(listed, describe(e.ID, e.Status, e.Attempts))
			}
			query.Cursor = page.Next
		}
		require.Equal(t, matching, listed, "List in %q", s.Name)

		stats, err := m.admin(s).Stats(m.ctx, m.topic)
		require.NoError(t, err)
		require.Equal(t, []int{counts[outbox.StatusPending], counts[outbox.StatusClaimed], counts[outbox.StatusHeld], counts[outbox.StatusDead]},
			[]int{stats.Pending, stats.Claimed, stats.Held, stats.Dead}, "Stats of %q", s.Name)

		if m.db != nil {
			var view sql.NullString
			require.NoError(t, m.db.QueryRowContext(m.ctx, `SELECT string_agg(id || ' ' || status || ' ' || attempt_count, ',')
				FROM outbox_deliveries WHERE topic = $1 AND subscription = $2`, m.topic, s.Name).Scan(&view))
			require.Equal(t, all, slices.Sorted(strings.FieldsFuncSeq(view.String, func(r rune) bool { return r == ',' })), "the view of %q", s.Name)
		}
	}
}

// drain requires that, once nothing fails any more, all is delivered and retention deletes it.
func (m *machine) drain(t *rapid.T) {
	for len(m.producers) > 0 {
		m.commitOne(t, 0)
	}
	ack := func(s *subscription, l *lease) { m.finishWith(t, s, l, slices.Repeat(outcomes[:1], len(l.batch))) }
	m.now = m.now.Add(time.Hour)
	for _, s := range m.subscriptions {
		m.budget.Store(10_000)
		for len(s.leases) > 0 {
			ack(s, s.leases[0])
		}
		m.apply(t, s, outbox.ActionRedrive, outbox.Selection{All: true})
		m.apply(t, s, outbox.ActionRelease, outbox.Selection{All: true})
		req := m.request(t, s)
		req.Idle = true
		for l := m.claimWith(t, s, req); l != nil; l = m.claimWith(t, s, req) {
			ack(s, l)
		}
		require.Empty(t, s.where((*delivery).open))
	}
	for range 3 {
		m.clean(t)
		m.wait(t)
	}
	m.now = m.now.Add(time.Hour)
	_, err := m.admin(m.subscriptions[0]).Cleanup(m.ctx, m.topic, outbox.Retention{Acked: time.Minute})
	require.NoError(t, err)
	left, err := m.stored(m.ctx, m.topic)
	require.NoError(t, err)
	require.Empty(t, left)
}
