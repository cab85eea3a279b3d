package pgstore_test

import (
	"context"
	"database/sql"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// The command line overrides these: -rapid.seed=0 -rapid.checks=2000 searches afresh.
func init() {
	for name, value := range map[string]string{"seed": "1", "checks": "30", "steps": "100", "nofailfile": "true"} {
		if err := flag.Set("rapid."+name, value); err != nil {
			panic(err)
		}
	}
}

// Two replicas take random steps, each with the positions that it has built up, and
// every claim must return just what a model with no positions does.
func TestTheStoreFollowsTheModel(t *testing.T) {
	t.Parallel()
	d := open(t, withSetting(t, testenv.PostgresURL(t), "synchronous_commit", "off"))
	rapid.Check(t, func(t *rapid.T) {
		d.exec("DELETE FROM outbox_messages; DELETE FROM outbox_leases; DELETE FROM outbox_keys; DELETE FROM outbox_turns")
		m := &machine{ctx: t.Context(), d: d, ordered: rapid.Bool().Draw(t, "ordered"), model: model{paused: map[string]time.Duration{}}}
		m.replicas = []*pgstore.Store{d.restart().store, d.restart().store}
		m.store = m.replicas[0]
		defer func() {
			for _, l := range m.late {
				_ = l.tx.Rollback()
			}
		}()
		t.Repeat(map[string]func(*rapid.T){
			"enqueue": m.enqueue, "enqueue more": m.enqueue, "insert by SQL": m.insert,
			"begin a late commit": m.beginLate, "end a late commit": m.endLate,
			"claim": m.claim, "claim more": m.claim, "claim yet more": m.claim, "claim still more": m.claim,
			"finish": m.finish, "finish more": m.finish, "finish yet more": m.finish,
			"renew": m.renew, "wait": m.wait, "operate": m.operate, "operate more": m.operate,
			"change replica": m.changeReplica, "compare": m.compare,
		})
		m.compare(t)
	})
}

// machine does each step to a store and to the model. Time passes in whole
// hours and no span is one, so the real time that a run takes decides nothing.
type machine struct {
	ctx      context.Context
	d        database
	replicas []*pgstore.Store
	store    *pgstore.Store
	ordered  bool

	model  model
	ids    int
	leases []leasePair // the lost and the finished too
	late   []lateCommit
}

type lateCommit struct {
	tx  *sql.Tx
	row *row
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
			next.AvailableAt = time.Now().Add(delay)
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

// plain returns a message that is due at once, and adds it to the model.
func (m *machine) plain(t *rapid.T, prefix string) outbox.Message {
	m.ids++
	next := keyed(prefix+strconv.Itoa(m.ids), oneOf(t, "key", "a", "b", "", "c"))
	next.Priority = oneOf(t, "priority", 0, 0, 1, -1)
	m.model.enqueue(next, 0)
	return next
}

func (m *machine) insert(t *rapid.T) {
	next := m.plain(t, "")
	m.d.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key, priority) VALUES ($1, 't', '{}', $2, $3)", next.ID, next.Key, next.Priority)
}

func (m *machine) beginLate(t *rapid.T) {
	if len(m.late) == 2 {
		t.Skip("enough are open")
	}
	tx, err := m.d.BeginTx(context.Background(), nil)
	require.NoError(t, err)
	// No other step uses such an id, or it would wait for this transaction.
	next := m.plain(t, "late ")
	l := lateCommit{tx, m.model.rows[len(m.model.rows)-1]}
	l.row.uncommitted, m.late = true, append(m.late, l)
	require.NoError(t, m.store.EnqueueSQLTx(m.ctx, tx, next))
}

func (m *machine) endLate(t *rapid.T) {
	if len(m.late) == 0 {
		t.Skip("none is open")
	}
	i := rapid.IntRange(0, len(m.late)-1).Draw(t, "transaction")
	require.NoError(t, m.late[i].tx.Commit())
	m.late[i].row.uncommitted = false
	m.late = slices.Delete(m.late, i, i+1)
}

// changeReplica sometimes crashes the one that it turns to, which loses its positions.
func (m *machine) changeReplica(t *rapid.T) {
	i := oneOf(t, "replica", 0, 1)
	if oneOf(t, "crash", false, false, false, true) {
		m.replicas[i] = m.d.restart().store
	}
	m.store = m.replicas[i]
}

func (m *machine) claim(t *rapid.T) {
	if oneOf(t, "sample", true, true, false) {
		require.NoError(t, m.store.Sample(m.ctx))
	}
	req := outbox.ClaimRequest{
		Topic: "t", Ordered: m.ordered, Limit: oneOf(t, "limit", 1, 2, 3, 10), TTL: oneOf(t, "ttl", shortSpan, longSpan),
		MaxAttempts: oneOf(t, "attempts", 1, 2), PerKey: oneOf(t, "per key", false, false, true), Idle: oneOf(t, "idle", true, false),
	}
	req.Idle = req.Idle || req.PerKey
	got, err := m.store.Claim(m.ctx, req)
	require.NoError(t, err)
	m.store.NextLook(time.Now().Add(time.Hour)) // A look from the start would hide a wrong position.
	var chosen outbox.Message
	if len(got.Lease.Entries) > 0 {
		chosen = got.Lease.Entries[0].Message
	}
	lease, alone := m.model.claim(req, chosen)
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

// wait keeps the triggers from seeing its edit, so that the replicas keep their positions.
func (m *machine) wait(*rapid.T) {
	m.d.exec("SET LOCAL session_replication_role = replica;" + moveTimes(time.Hour))
	for _, store := range m.replicas {
		store.Age(time.Hour)
	}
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
	switch oneOf(t, "operation", "release", "redrive", "redrive all", "discard", "unclaim", "clean up", "replay", "cancel", "pause", "by hand") {
	case "replay":
		got, err = m.store.Edit(m.ctx, "t", outbox.ActionReplay, chosen...)
		want = m.model.revive(func(r *row) bool { return r.status == outbox.StatusAcked && slices.Contains(chosen, r.id) })
	case "cancel":
		got, err = m.store.Edit(m.ctx, "t", outbox.ActionCancel, chosen...)
		want = m.model.remove(func(r *row) bool { return r.status == outbox.StatusPending && slices.Contains(chosen, r.id) })
	case "pause":
		key, delay := oneOf(t, "key", "a", "b"), oneOf(t, "pause", shortSpan, longSpan)
		err = m.store.PauseKey(m.ctx, "t", key, delay)
		m.model.paused[key] = max(m.model.paused[key], m.model.now+delay)
	case "by hand":
		m.d.exec("UPDATE outbox_messages SET status = 'pending', attempt_count = 0, dlq_reason = NULL WHERE status = 'dlq'")
		m.model.revive(dead)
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
		for _, r := range m.model.where(func(*row) bool { return true }) {
			if status == "" || r.status == status {
				want = append(want, fmt.Sprintln(r.id, r.key, r.priority, r.status, r.reason, r.attempts))
			}
		}
		require.Equal(t, want, got, "list %q", status)
	}

	count := map[outbox.Status]int{}
	for _, r := range m.model.where(func(*row) bool { return true }) {
		count[r.status]++
	}
	stats, err := m.store.Stats(m.ctx, "t")
	require.NoError(t, err)
	require.Equal(t,
		[]int{count[outbox.StatusPending], count[outbox.StatusClaimed], count[outbox.StatusHeld], count[outbox.StatusDead]},
		[]int{stats.Pending, stats.Claimed, stats.Held, stats.Dead})
}
