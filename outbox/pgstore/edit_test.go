package pgstore_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

func single() outbox.ClaimRequest {
	req := ordered()
	req.Limit = 1
	return req
}

// Someone deletes a dead message in psql, and has yet to decide whether to commit.
func TestAnOpenDeleteHoldsUpNoOtherKeyAndCountsWhenItCommits(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.enqueue(keyed("head", "k"), keyed("next", "k"))
	second := single()
	second.Subscription = "second"
	d.finish(d.claim(single()), dead)
	d.finish(d.claim(second), dead)

	const remove = "DELETE FROM outbox_messages WHERE id = 'head'"
	require.NoError(t, d.begin(remove).Rollback())
	tx := d.begin(remove)
	// A later delete commits first, and is read first.
	d.exec(insertion("gone", "") + "DELETE FROM outbox_messages WHERE id = 'gone'")
	d.moveOn(ordered())
	d.moveOn(ordered())
	require.NoError(t, tx.Commit())
	require.Equal(t, []string{"next"}, d.drain(ordered()))
	require.Contains(t, d.drain(second), "next")
	require.Zero(t, d.count("SELECT count(*) FROM outbox_deletions"))
}

func TestALeasedMessageThatIsDeletedNeverComesAgain(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	for _, waited := range []bool{false, true} {
		for _, end := range []func(outbox.Lease){
			func(l outbox.Lease) { d.finish(l, ack) },
			func(l outbox.Lease) { d.finish(l, dead) },
			func(outbox.Lease) { d.advance(2 * time.Hour) },
		} {
			d.exec("DELETE FROM outbox_messages;" + insertion("leased", "k") + insertion("next", "k"))
			if waited {
				d.finish(d.claim(single()), outbox.Outcome{Status: outbox.StatusPending})
			}
			lease := d.claim(single())
			d.exec("DELETE FROM outbox_messages WHERE id = 'leased'")
			require.Empty(t, d.drain(ordered()), "its handler may still be running")
			end(lease)
			require.Equal(t, []string{"next"}, d.drain(ordered()))
			d.requirePending(0)
		}
	}
}

func TestACancelThatCommitsBeforeTheMessageIsDueWins(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.insertMany(4, "id, partition_key, available_at", "n, CASE WHEN n > 2 THEN 'k' END, now() + '1 hour'")
	d.enqueue(keyed("behind", "k"))
	byHand := d.begin("DELETE FROM outbox_messages WHERE id IN ('1', '3')")
	d.moveOn(ordered())
	cancelled, err := d.store.Edit(t.Context(), "t", outbox.ActionCancel, "2", "4")
	require.NoError(t, err)
	require.Equal(t, 2, cancelled)
	require.NoError(t, byHand.Commit())
	d.advance(2 * time.Hour)
	require.Equal(t, []string{"behind"}, d.drain(ordered()))
}

func TestRowSecurityThatHidesMessagesIsAnError(t *testing.T) {
	t.Parallel()
	roles, as := newRoles(t, 1)
	d := open(t, testenv.PostgresDatabase(t, ""))
	d.enqueue(message("a"))
	d.exec("GRANT ALL ON ALL TABLES IN SCHEMA public TO " + roles[0] + "; ALTER TABLE outbox_messages ENABLE ROW LEVEL SECURITY")
	worker := connect(t, as(d.url, roles[0]))
	store, err := pgstore.New(t.Context(), worker.pool, pgstore.Config{})
	require.NoError(t, err)
	const cause = `row-level security policy for table "outbox_messages"`
	_, err = store.Claim(t.Context(), request())
	require.ErrorContains(t, err, cause)
	_, err = store.Stats(t.Context(), "t")
	require.ErrorContains(t, err, cause)
	_, err = store.Topics(t.Context())
	require.ErrorContains(t, err, cause)

	d.exec("ALTER ROLE " + roles[0] + " BYPASSRLS")
	require.Equal(t, []string{"a"}, connect(t, worker.url).restart().drain(request()))
}

func TestWaitsKeepTheirLengthWhenTheClockStepsBack(t *testing.T) {
	t.Parallel()
	// The lengths are in minutes, so that a slow machine cannot run them out.
	d, req := open(t, testenv.PostgresURL(t)), single()
	req.TTL = 3 * time.Minute
	d.enqueue(keyed("leased", "a"), keyed("failed", "b"), keyed("paused", "c"))
	d.claim(req)
	d.finish(d.claim(req), outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: 2 * time.Minute})
	require.NoError(t, d.store.PauseKey(t.Context(), "t", "c", 4*time.Minute))
	require.Empty(t, d.drain(req))
	d.enqueue(message("unread"))

	d.advance(-time.Hour)
	require.Equal(t, []string{"unread"}, d.drain(req))
	d.advance(time.Minute)
	require.Empty(t, d.drain(req))
	for _, id := range []string{"failed", "leased", "paused"} {
		d.advance(time.Minute)
		require.Equal(t, []string{id}, d.drain(req))
	}
}

// It runs alone, since another test's open transaction would keep a cursor from skipping the note.
func TestNoNoteOfADeleteOutlivesItsLastReader(t *testing.T) {
	for name, change := range map[string]func(d database, slow outbox.ClaimRequest){
		"the last reader is removed": func(d database, slow outbox.ClaimRequest) {
			require.NoError(d.t, d.store.Unsubscribe(d.t.Context(), "t", slow.Subscription))
		},
		"a subscription is added": func(d database, slow outbox.ClaimRequest) {
			added := request()
			added.Subscription = "added"
			require.NoError(d.t, d.store.Subscribe(d.t.Context(), outbox.Subscription{Topic: "t", Name: added.Subscription}))
			d.claim(slow)
			d.claim(added)
		},
		"another is removed": func(d database, slow outbox.ClaimRequest) {
			require.NoError(d.t, d.store.Unsubscribe(d.t.Context(), "t", ""))
			require.Equal(d.t, 1, d.count("SELECT count(*) FROM outbox_deletions"))
			d.claim(slow)
		},
	} {
		t.Run(name, func(t *testing.T) {
			d, slow := open(t, testenv.PostgresURL(t)), request()
			slow.Subscription = "slow"
			d.claim(request())
			d.claim(slow)
			d.exec(insertion("gone", "") + "DELETE FROM outbox_messages")
			d.claim(request())
			require.Equal(t, 1, d.count("SELECT count(*) FROM outbox_deletions"))
			change(d, slow)
			require.Zero(t, d.count("SELECT count(*) FROM outbox_deletions"))
		})
	}
}

func TestAFinishThatWaitsForARenewalLeavesNoLease(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.enqueue(message("a"))
	d.finish(d.claim(request()), outbox.Outcome{Status: outbox.StatusPending})
	lease := d.claim(request())
	renewal := d.begin("UPDATE outbox_leases SET expires_at = expires_at + 1 WHERE ended_at = 0")

	finished := make(chan error, 1)
	go func() { finished <- d.store.Finish(t.Context(), lease, []outbox.Outcome{ack}) }()
	var pid int
	require.NoError(t, renewal.QueryRowContext(t.Context(), "SELECT pg_backend_pid()").Scan(&pid))
	require.Eventually(t, func() bool {
		return d.count("SELECT count(*) FROM pg_stat_activity WHERE $1 = ANY (pg_blocking_pids(pid))", pid) > 0
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, renewal.Commit())
	require.NoError(t, <-finished)
	require.Zero(t, d.count("SELECT count(*) FROM outbox_leases WHERE ended_at = 0"))
}
