package driver_test

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

var (
	firstSeed = flag.Uint64("interleave.from", 1, "the first seed of TestInterleaving")
	seeds     = flag.Uint64("interleave.seeds", 64, "how many seeds TestInterleaving runs")
	errLocked = errors.New("the transaction would wait for the one that it has interrupted")
)

// TestInterleaving makes random calls on Postgres, and makes further calls between the round trips of their transactions.
// A failure cannot stop it at once, since that may be in the middle of a call of pgx.
func TestInterleaving(t *testing.T) {
	b := onPostgres(t)
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			b.now = time.Date(2100, 1, 1, 0, 0, 0, 0, time.UTC)
			b.budget.Store(5000)
			w := &weave{backend: b, t: t, rand: rand.New(rand.NewPCG(seed, 0)), topic: fmt.Sprint(seed), locks: map[string]bool{}, odds: map[string]int{}}
			defer driver.SetSizes(draw(w, 2, 3, 7, 50), draw(w, 1, 2))()
			for _, name := range []string{"x", "y", "z"} {
				w.followers = append(w.followers, &follower{name: name, ordered: draw(w, true, true, true, false)})
			}
			all := calls{w.produce, w.produce, w.commit, w.work, w.work, w.work, w.work, w.remove, w.clean, w.operate, w.resubscribe, w.wait}
			ranks := draw(w, []int{0}, []int{0, 0, 0, 1}, []int{0, 0, 0, 0, 1, 2, -1}, []int{1, 1, 1, 2, 0})
			w.mix = []mix{
				{all, all, draw(w, 2, 3), draw(w, 6, 30), keys[draw(w, 0, 1):draw(w, 2, 4)], ranks, outcomes},
				{calls{w.produce, w.work}, calls{w.commit}, 1, 30, keys, []int{0, 0, 0, 0, 1}, outcomes[:4]},
				{calls{w.produce, w.remove, w.work, w.work}, calls{w.remove}, 1, 200, keys[:draw(w, 1, 5)], ranks, outcomes[5:]},
				{calls{w.produce, w.work, w.work, w.work, w.work, w.clean, w.operate}, calls{w.work, w.work, w.work, w.resubscribe}, draw(w, 1, 2), 6, keys, ranks, outcomes},
			}[seed%4]
			for w.steps < weaveSteps && !t.Failed() {
				w.step()
			}
			if w.drain(); t.Failed() {
				t.Log(strings.Join(w.story, "\n"))
			}
		})
	}
}

const weaveSteps = 150

type calls []func(*follower)

// A mix leaves out some calls, so that a run goes deep into the rest.
type mix struct {
	// The inner calls interrupt the outer ones, which only the first few followers make.
	outer, inner calls
	// backlog is about how far the producers run ahead.
	few, backlog int
	keys         []string
	priorities   []int
	outcomes     []outbox.Outcome
}

// A weave is one topic, and what its subscriptions are owed.
type weave struct {
	*backend
	t     *testing.T
	rand  *rand.Rand
	topic string

	mix
	// A statement is interrupted once in so many times.
	odds         map[string]int
	depth, steps int
	// locks has the subscriptions whose transactions are open, and "" if one of those is an operator's.
	locks map[string]bool

	followers []*follower
	letters   []*letter
	senders   []*sender
	commits   int
	story     []string
}

type letter struct {
	id, key string
	// commit is its place in the order of commits, or 0 until then.
	commit    int
	cancelled bool
}

// A sender is a producer's open transaction.
type sender struct {
	*sql.Tx
	sent, cancelled []*letter
}

type follower struct {
	name    string
	ordered bool
	leases  []outbox.Lease
	// done has the messages that it is not owed, and is nil while the subscription does not exist. One that is replayed is false.
	done map[string]bool
}

func draw[T any](w *weave, of ...T) T { return of[w.rand.IntN(len(of))] }

func (w *weave) tell(what ...any) {
	w.story = append(w.story, strings.Repeat("    ", w.depth)+strings.TrimSpace(fmt.Sprintln(what...)))
}

func (w *weave) ok(err error) bool {
	return !errors.Is(err, errLocked) && !errors.Is(err, outbox.ErrLeaseLost) && assert.NoError(w.t, err)
}

func (w *weave) step() {
	w.steps, w.now = w.steps+1, w.now.Add(time.Second)
	if w.depth == 0 {
		draw(w, w.outer...)(draw(w, w.followers[:w.few]...))
	} else if f := draw(w, slices.DeleteFunc(slices.Clone(w.followers), func(f *follower) bool { return w.locks[f.name] })...); f.done != nil || w.locks[""] || w.rand.IntN(len(w.inner)) == 0 {
		draw(w, w.inner...)(f)
	}
}

// A wovenLog keeps the locks of [driver.Access] itself, so that a call which would wait fails instead.
type wovenLog struct {
	*weave
	begin func()
}

func (l wovenLog) Transact(ctx context.Context, topic, name string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	if l.begin(); access == driver.Inspect {
		return l.backend.Transact(ctx, topic, name, access, f)
	} else if access == driver.Operate {
		if l.locks[""] {
			return errLocked
		}
		l.locks[""] = true
		defer delete(l.locks, "")
	}
	l.locks[name] = true
	defer delete(l.locks, name)
	trips := 0
	ctx, cancel := context.WithTimeout(context.WithValue(ctx, roundTrips{}, func(statement string) {
		if l.odds[statement] == 0 {
			l.odds[statement] = draw(l.weave, 2, 2, 8, 100, 100)
		}
		if trips++; l.steps < weaveSteps && l.depth+1 < len(l.followers) && l.rand.IntN(l.odds[statement]<<(2*l.depth)) == 0 {
			l.tell("before round trip", trips, "of", name)
			l.depth++
			for range draw(l.weave, 1, 1, 3) {
				l.step()
			}
			l.depth--
		}
	}), 5*time.Minute)
	defer cancel()
	return l.backend.Transact(ctx, topic, name, access, f)
}

func (w *weave) admin(f *follower) outbox.Admin {
	return driver.New(wovenLog{w, func() {}}).Subscription(f.name)
}

// inSender runs f in one of the producers' transactions or a new one, which it may commit.
func (w *weave) inSender(f func(*sender)) {
	if len(w.senders) < 2 {
		tx, err := w.db.BeginTx(w.t.Context(), nil)
		if !w.ok(err) {
			return
		}
		w.senders = append(w.senders, &sender{Tx: tx})
	}
	s := draw(w, w.senders...)
	if f(s); s != w.senders[0] || w.rand.IntN(16) == 0 {
		w.end(s)
	}
}

func (w *weave) produce(f *follower) {
	if len(w.letters)-len(f.done) > w.backlog && w.rand.IntN(4) > 0 {
		w.commit(f)
		return
	}
	w.inSender(func(s *sender) {
		for range draw(w, 1, 1, 2, 4) {
			m, priority := &letter{id: fmt.Sprint(w.topic, "/", len(w.letters)), key: draw(w, w.keys...)}, draw(w, w.priorities...)
			w.tell("insert", m.id, "key", m.key, "priority", priority)
			w.ok(w.insert(w.t.Context(), s.Tx, &message{Message: outbox.Message{ID: m.id, Topic: w.topic, Key: m.key, Priority: priority, Payload: []byte("1")}, stored: w.now}))
			w.letters, s.sent = append(w.letters, m), append(s.sent, m)
		}
	})
}

// some returns a message, and most often one that is in a lease.
func (w *weave) some() *letter {
	if f := draw(w, w.followers[:w.few]...); len(f.leases) > 0 && draw(w, true, true, false) {
		return w.letters[w.index(draw(w, draw(w, f.leases...).Entries...).ID)]
	}
	return draw(w, append([]*letter{{}}, w.letters[max(0, len(w.letters)-20):]...)...)
}

func (w *weave) index(id string) int {
	return slices.IndexFunc(w.letters, func(m *letter) bool { return m.id == id })
}

func (w *weave) remove(*follower) {
	w.inSender(func(s *sender) {
		m := w.some()
		err := s.QueryRowContext(w.t.Context(), "DELETE FROM outbox_messages WHERE id = (SELECT id FROM outbox_messages WHERE id = $1 FOR UPDATE SKIP LOCKED) RETURNING id", m.id).Scan(new(string))
		if !errors.Is(err, sql.ErrNoRows) && w.ok(err) {
			w.tell("delete", m.id)
			s.cancelled = append(s.cancelled, m)
		}
	})
}

func (w *weave) commit(*follower) {
	if len(w.senders) > 0 {
		w.end(draw(w, w.senders...))
	}
}

func (w *weave) end(s *sender) {
	w.ok(s.Commit())
	w.commits, w.senders = w.commits+1, slices.DeleteFunc(w.senders, func(other *sender) bool { return other == s })
	for _, m := range s.sent {
		m.commit = w.commits
		w.tell("commit", m.id)
	}
	for _, m := range s.cancelled {
		m.cancelled = true
		w.tell("commit the delete of", m.id)
	}
}

func (w *weave) wait(*follower) { w.now = w.now.Add(draw(w, time.Minute, time.Minute, time.Hour)) }

// finish takes a lease, and returns the call that ends it and the function that notes its result.
func (w *weave) finish(f *follower, from ...outbox.Outcome) (call func(*driver.Store) error, note func(error)) {
	i := w.rand.IntN(len(f.leases))
	lease, results := f.leases[i], make([]outbox.Outcome, len(f.leases[i].Entries))
	for i := range results {
		results[i] = draw(w, from...)
		w.tell(f.name, "finishes", lease.Entries[i].ID, results[i].Status, results[i].Delay, results[i].Pause)
	}
	return func(s *driver.Store) error { return s.Finish(w.t.Context(), lease, results) }, func(err error) {
		f.leases = slices.Delete(f.leases, i, i+1)
		for i, e := range lease.Entries {
			if w.ok(err) && results[i].Status == outbox.StatusAcked {
				f.done[e.ID] = true
			}
		}
	}
}

// work claims, finishes, or does both in one transaction.
func (w *weave) work(f *follower) {
	if len(f.leases) <= w.rand.IntN(2) {
		w.claim(f, driver.New(wovenLog{w, func() {}}), func() {})
		return
	}
	call, note := w.finish(f, draw(w, outcomes[:1], w.outcomes)...)
	if draw(w, true, false, false) {
		note(call(driver.New(wovenLog{w, func() {}})))
		return
	}
	var store *driver.Store
	finished, stage := make(chan error), 0
	next := func() {
		if stage++; stage == 1 {
			go func() { finished <- call(store) }()
			for store.Waiting(w.topic, f.name) < 2 {
				runtime.Gosched()
			}
		} else if stage == 2 {
			note(<-finished)
		}
	}
	store = driver.New(wovenLog{w, next})
	w.claim(f, store, next)
}

func (w *weave) claim(f *follower, store *driver.Store, then func()) bool {
	req := outbox.ClaimRequest{Topic: w.topic, Subscription: f.name, Limit: draw(w, 1, 1, 2, 5), TTL: time.Hour, MaxAttempts: 3, Ordered: f.ordered, Idle: true}
	w.tell(f.name, "claims", req.Limit, "ordered", f.ordered)
	got, err := store.Claim(w.t.Context(), req)
	if then(); !w.ok(err) {
		return false
	}
	w.begun(f)
	ids := idsIn(got.Lease)
	w.tell(f.name, "gets", ids)
	for i, id := range ids {
		assert.False(w.t, f.done[id], "%s got %s again", f.name, id)
		m := w.letters[w.index(id)]
		for _, elder := range w.letters[:w.index(id)] {
			if _, had := f.done[elder.id]; f.ordered && m.key != "" && elder.key == m.key && elder.commit != 0 && elder.commit <= m.commit && !had && !elder.cancelled {
				assert.Contains(w.t, ids[:i], elder.id, "%s got %s out of order", f.name, id)
			}
		}
	}
	if ids != nil {
		f.leases = append(f.leases, got.Lease)
	}
	return ids != nil
}

// gone returns the messages that the store has deleted.
func (w *weave) gone() (ids []string) {
	stored, err := w.stored(w.t.Context(), w.topic)
	for _, m := range w.letters {
		if w.ok(err) && m.commit != 0 && !m.cancelled && !stored[m.id] {
			ids = append(ids, m.id)
		}
	}
	return ids
}

func (w *weave) begun(f *follower) {
	if f.done == nil {
		f.done = map[string]bool{}
		for _, id := range w.gone() {
			f.done[id] = true
		}
	}
}

func (w *weave) checkKept() {
	for _, id := range w.gone() {
		for _, f := range w.followers {
			assert.True(w.t, f.done == nil || f.done[id], "%s was deleted, and %s is owed it", id, f.name)
		}
	}
}

func (w *weave) clean(f *follower) {
	if f.done != nil {
		w.tell(f.name, "cleans")
		_, err := w.admin(f).Cleanup(w.t.Context(), w.topic, outbox.Retention{Acked: time.Microsecond})
		w.ok(err)
		w.checkKept()
	}
}

func (w *weave) operate(f *follower) {
	if f.done == nil {
		return
	}
	action := draw(w, outbox.ActionCancel, outbox.ActionDiscard, outbox.ActionReplay, outbox.ActionRedrive, outbox.ActionRelease, outbox.ActionRetry)
	page, err := w.admin(f).List(w.t.Context(), w.topic, outbox.Query{Status: action.From(), OmitPayload: true})
	if !w.ok(err) || len(page.Entries) == 0 {
		return
	}
	id := draw(w, page.Entries...).ID
	w.tell(f.name, action, id)
	if n, err := w.admin(f).Edit(w.t.Context(), w.topic, action, id); w.ok(err) && n > 0 {
		if deletes := action == outbox.ActionCancel || action == outbox.ActionDiscard; deletes || action == outbox.ActionReplay {
			f.done[id] = deletes
			w.checkKept()
		}
	}
}

func (w *weave) resubscribe(f *follower) {
	if ordered := draw(w, true, true, false); f.done == nil || draw(w, true, false) {
		w.tell(f.name, "subscribes, ordered", ordered)
		if w.ok(w.admin(f).Subscribe(w.t.Context(), outbox.Subscription{Topic: w.topic, Name: f.name, Ordered: ordered})) {
			f.ordered = ordered
			w.begun(f)
		}
	} else if w.tell(f.name, "unsubscribes"); w.ok(w.admin(f).Unsubscribe(w.t.Context(), w.topic, f.name)) {
		f.done, f.leases = nil, nil
	}
}

// drain acks all that is left, with no interruptions.
func (w *weave) drain() {
	w.tell("drain")
	for w.steps = weaveSteps; len(w.senders) > 0; {
		w.commit(nil)
	}
	w.now = w.now.Add(10 * time.Minute)
	store := driver.New(w.backend)
	for _, f := range w.followers {
		if f.done == nil {
			continue
		}
		for _, action := range []outbox.Action{outbox.ActionRedrive, outbox.ActionRelease} {
			_, err := w.admin(f).Apply(w.t.Context(), w.topic, action, outbox.Selection{All: true}, nil)
			w.ok(err)
		}
		for !w.t.Failed() && (len(f.leases) > 0 || w.claim(f, store, func() {})) {
			call, note := w.finish(f, outcomes[0])
			note(call(store))
		}
		for _, m := range w.letters {
			assert.True(w.t, w.t.Failed() || m.cancelled || f.done[m.id], "%s never got %s", f.name, m.id)
		}
	}
	var orphans int
	w.ok(w.db.QueryRowContext(w.t.Context(), `SELECT count(*) FROM outbox_waiting JOIN outbox_subscriptions ON id = subscription
		WHERE topic = $1 AND seq NOT IN (SELECT seq FROM outbox_messages WHERE topic = $1)`, w.topic).Scan(&orphans))
	assert.Zero(w.t, orphans, "rows have outlived their messages")
}
