package driver_test

import (
	"context"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// An overlap is a store on Postgres, the one database on which something can commit between a transaction's statements.
type overlap struct {
	*backend
	t     *testing.T
	store *driver.Store
}

func newOverlap(t *testing.T) overlap {
	b := onPostgres(t)
	return overlap{b, t, driver.New(b.Log)}
}

func (o overlap) exec(statement string) {
	o.t.Helper()
	_, err := o.db.ExecContext(o.t.Context(), statement)
	require.NoError(o.t, err)
}

func orderedClaim(subscription string, limit int) outbox.ClaimRequest {
	return outbox.ClaimRequest{Topic: "t", Subscription: subscription, Limit: limit, TTL: time.Hour, MaxAttempts: 3, Ordered: true}
}

func (o overlap) claim(subscription string, limit int) outbox.Lease {
	o.t.Helper()
	got, err := o.store.Claim(o.t.Context(), orderedClaim(subscription, limit))
	require.NoError(o.t, err)
	return got.Lease
}

func (o overlap) finish(lease outbox.Lease, status outbox.Status) {
	o.t.Helper()
	require.NoError(o.t, o.store.Finish(o.t.Context(), lease, slices.Repeat([]outbox.Outcome{{Status: status}}, len(lease.Entries))))
}

func idsIn(lease outbox.Lease) (ids []string) {
	for _, e := range lease.Entries {
		ids = append(ids, e.ID)
	}
	return ids
}

// A statement is a read that a test can interrupt.
type statement int

const (
	findBySeq statement = iota
	findUnread
	readDeletions
)

// interruptedLog calls meanwhile before a statement.
type interruptedLog struct {
	driver.Log
	before    statement
	meanwhile func()
}

type interruptedTx struct {
	driver.Tx
	log interruptedLog
}

// interrupted returns a store that calls meanwhile once, before the first such statement.
func interrupted(log driver.Log, before statement, meanwhile func()) *driver.Store {
	return driver.New(interruptedLog{log, before, sync.OnceFunc(meanwhile)})
}

func (l interruptedLog) Transact(ctx context.Context, topic, name string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	return l.Log.Transact(ctx, topic, name, access, func(ctx context.Context, tx driver.Tx) error { return f(ctx, interruptedTx{tx, l}) })
}

func (t interruptedTx) Find(ctx context.Context, c *driver.Cursor, f driver.Filter) ([]driver.Record, error) {
	if t.log.before == findBySeq && f.Seqs != nil || t.log.before == findUnread && f.Unread {
		t.log.meanwhile()
	}
	return t.Tx.Find(ctx, c, f)
}

func (t interruptedTx) Deletions(ctx context.Context, c *driver.Cursor) ([]int64, error) {
	if t.log.before == readDeletions {
		t.log.meanwhile()
	}
	return t.Tx.Deletions(ctx, c)
}

// The urgent message brings the other within retention's reach.
func TestRetentionKeepsAMessageThatAnotherSubscriptionClaimsMeanwhile(t *testing.T) {
	o := newOverlap(t)
	o.exec("INSERT INTO outbox_messages (id, topic, payload, priority) SELECT n, 't', '1', n / 50 FROM generate_series(1, 50) n")
	o.finish(o.claim("", 50), outbox.StatusAcked)
	o.finish(o.claim("slow", 1), outbox.StatusAcked)

	var lease outbox.Lease
	_, err := interrupted(o.Log, findBySeq, func() { lease = o.claim("slow", 1) }).Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Microsecond})
	require.NoError(t, err)
	o.finish(lease, outbox.StatusPending)
	require.Equal(t, []string{"1"}, idsIn(o.claim("slow", 1)))
}

// The subscription may begin before the cleanup or after it, but cannot get a message and then lose it.
func TestASubscriptionThatBeginsDuringACleanupKeepsWhatItClaims(t *testing.T) {
	o := newOverlap(t)
	o.exec("INSERT INTO outbox_messages (topic, payload) VALUES ('t', '1')")
	o.finish(o.claim("", 1), outbox.StatusAcked)

	var (
		first    outbox.Claim
		claimErr error
		claimed  = make(chan struct{})
	)
	_, err := interrupted(o.Log, findBySeq, func() {
		go func() {
			defer close(claimed)
			first, claimErr = o.store.Claim(t.Context(), orderedClaim("new", 1))
		}()
		o.untilBlockedOr(claimed)
	}).Cleanup(t.Context(), "t", outbox.Retention{Acked: time.Microsecond})
	<-claimed
	require.NoError(t, err)
	require.NoError(t, claimErr)
	if len(first.Lease.Entries) > 0 {
		o.finish(first.Lease, outbox.StatusPending)
	}
	require.Equal(t, idsIn(first.Lease), idsIn(o.claim("new", 1)))
}

// untilBlockedOr returns once done is closed, or a session waits for one that has read this test's messages.
func (o overlap) untilBlockedOr(done <-chan struct{}) {
	for blocked := false; !blocked; {
		select {
		case <-done:
			return
		default:
		}
		require.NoError(o.t, o.db.QueryRowContext(o.t.Context(), `
			WITH locks AS MATERIALIZED (SELECT * FROM pg_locks WHERE database = (SELECT oid FROM pg_database WHERE datname = current_database()))
			SELECT EXISTS (SELECT FROM locks waiting, locks held
				WHERE NOT waiting.granted AND held.relation = 'outbox_messages'::regclass AND held.pid = ANY (pg_blocking_pids(waiting.pid)))`).Scan(&blocked))
	}
}

// One transaction gives the message its first row, and then reads the note of its deletion with an earlier one.
func TestAMessageThatIsDeletedAsItDiesFreesItsKey(t *testing.T) {
	o := newOverlap(t)
	o.exec("INSERT INTO outbox_messages (id, topic, payload, partition_key) SELECT unnest('{dying, next, earlier}'::text[]), 't', '1', 'k'")
	lease := o.claim("", 1)
	o.exec("DELETE FROM outbox_messages WHERE id = 'earlier'")

	o.now, o.gate = time.Now(), make(chan struct{})
	o.budget.Store(10)
	store := interrupted(o.backend, readDeletions, func() { o.exec("DELETE FROM outbox_messages WHERE id = 'dying'") })
	var (
		calls errgroup.Group
		next  outbox.Claim
	)
	calls.Go(func() error { return store.Finish(t.Context(), lease, []outbox.Outcome{{Status: outbox.StatusDead}}) })
	calls.Go(func() (err error) {
		next, err = store.Claim(t.Context(), orderedClaim("", 1))
		return err
	})
	require.Eventually(t, func() bool { return store.Waiting("t", "") == 2 }, time.Minute, time.Millisecond)
	close(o.gate)
	require.NoError(t, calls.Wait())
	require.Equal(t, []string{"next"}, append(idsIn(next.Lease), idsIn(o.claim("", 1))...))
}

// The cursor has passed the transaction's first message, and its second lies between the cursor and an urgent one of their key.
func TestATransactionThatCommitsDuringAClaimKeepsItsOrder(t *testing.T) {
	const insert = "INSERT INTO outbox_messages (id, topic, payload, partition_key, priority) "
	o := newOverlap(t)
	tx, err := o.db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	defer func() { _ = tx.Rollback() }()
	_, err = tx.ExecContext(t.Context(), insert+"VALUES ('first', 't', '1', 'k', 0)")
	require.NoError(t, err)
	o.exec(insert + "SELECT n, 't', '1', NULL, 0 FROM generate_series(1, 50) n")
	o.finish(o.claim("", 1), outbox.StatusAcked)
	_, err = tx.ExecContext(t.Context(), insert+"VALUES ('second', 't', '1', 'k', 0)")
	require.NoError(t, err)
	o.exec(insert + "VALUES ('urgent', 't', '1', 'k', 1)")

	o.store = interrupted(o.Log, findUnread, func() { require.NoError(t, tx.Commit()) })
	var got []string
	for lease := o.claim("", 10); len(lease.Entries) > 0; lease = o.claim("", 10) {
		got = append(got, idsIn(lease)...)
		o.finish(lease, outbox.StatusAcked)
	}
	require.Equal(t, []string{"first", "second"}, slices.DeleteFunc(got, func(id string) bool { return id != "first" && id != "second" }))
}
