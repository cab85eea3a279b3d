package pgstore_test

import (
	"context"
	"fmt"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// moveOn delivers enough to carry every position past all that exists, and puts off the look from the start.
func (d database) moveOn(req outbox.ClaimRequest) {
	d.t.Helper()
	for range 3 {
		d.enqueue(message(""), keyed("", "other"))
		require.NoError(d.t, d.store.Sample(d.t.Context()))
		require.Len(d.t, d.drain(req), 2)
		d.store.NextLook(time.Now().Add(time.Hour))
	}
}

func TestALateCommitComesAtTheNextClaimAndKeepsItsKeysOrder(t *testing.T) {
	t.Parallel()
	d, req := open(t, testenv.PostgresURL(t)), ordered()
	d.moveOn(req)
	tx, err := d.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	delayed := message("late and delayed")
	delayed.AvailableAt = time.Now().Add(time.Millisecond)
	require.NoError(t, d.store.EnqueueSQLTx(t.Context(), tx, keyed("late", "other"), message("late with no key"), delayed))
	d.moveOn(req)
	require.NoError(t, tx.Commit())
	d.enqueue(keyed("next", "other"))
	require.Equal(t, []string{"late", "next", "late with no key", "late and delayed"}, d.drain(req))
}

// No scan of new messages reaches a delayed one, so only its key's floor can keep the next behind it.
func TestALateCommitThatWaitsHoldsBackItsKey(t *testing.T) {
	t.Parallel()
	d, late := open(t, testenv.PostgresURL(t)), keyed("late", "other")
	tx, err := d.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	late.AvailableAt = time.Now().Add(time.Hour)
	require.NoError(t, d.store.EnqueueSQLTx(t.Context(), tx, late))
	d.moveOn(ordered())
	require.NoError(t, tx.Commit())
	d.enqueue(keyed("next", "other"))
	require.Empty(t, d.drain(ordered()))
	d.advance(2 * time.Hour)
	require.Equal(t, []string{"late", "next"}, d.drain(ordered()))
}

func TestAPreparedTransactionIsNotHidden(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.OwnPostgres(t, "max_prepared_transactions=1", "fsync=off").URL)
	d.moveOn(request())
	conn, err := d.Conn(t.Context())
	require.NoError(t, err)
	defer conn.Close()
	for _, step := range []string{"BEGIN; INSERT INTO outbox_messages (id, topic, payload) VALUES ('late', 't', '1')", "PREPARE TRANSACTION 'p'"} {
		_, err = conn.ExecContext(t.Context(), step)
		require.NoError(t, err)
		d.moveOn(request())
	}
	d.exec("COMMIT PREPARED 'p'")
	require.Equal(t, []string{"late"}, d.drain(request()))
}

func TestAnEditByHandComesAtTheNextClaim(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]string{
		"a status":    "UPDATE outbox_messages SET status = 'pending' WHERE id = 'a'",
		"a truncate":  "TRUNCATE outbox_messages RESTART IDENTITY; INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ('a', 't', '1', 'other')",
		"a restart":   "DELETE FROM outbox_messages; ALTER TABLE outbox_messages ALTER seq RESTART; INSERT INTO outbox_messages (id, topic, payload) VALUES ('a', 't', '1')",
		"a timer":     "UPDATE outbox_messages SET status = 'pending', gate = 'timed', due_at = '2000-01-01' WHERE id = 'a'",
		"old release": "UPDATE outbox_messages SET status = 'pending', gate = 'ready' WHERE id = 'a'",
	} {
		t.Run(name, func(t *testing.T) {
			d := open(t, testenv.PostgresURL(t))
			d.exec("INSERT INTO outbox_messages (id, topic, payload, status) VALUES ('a', 't', '1', 'dlq')")
			d.moveOn(ordered())
			d.exec(edit)
			require.Equal(t, []string{"a"}, d.drain(ordered()))
		})
	}
}

func TestALookFromTheStartFindsWhatNothingAnnounced(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	d.moveOn(ordered())
	d.exec(`INSERT INTO outbox_messages (seq, id, topic, payload, partition_key) OVERRIDING SYSTEM VALUE
		VALUES (1, 'a', 't', '1', NULL), (2, 'b', 't', '1', 'other')`)
	require.Empty(t, d.drain(ordered()), "the positions are past them")
	d.store.NextLook(time.Now())
	require.Equal(t, []string{"a", "b"}, d.drain(ordered()))
}

func TestAfterATimeoutClaimsGoAPartOfTheWayEach(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresDatabase(t, ""))
	for i := range 3 {
		d.enqueue(message(fmt.Sprint(i)), keyed(fmt.Sprint("k", i), "k"))
		d.exec("SELECT setval('outbox_messages_seq_seq', $1)", (i+1)*2_000_000)
	}
	tx, err := d.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = tx.ExecContext(t.Context(), "LOCK outbox_turns")
	require.NoError(t, err)
	require.NoError(t, d.store.Sample(t.Context()))
	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	_, err = d.store.Claim(ctx, request())
	require.ErrorIs(t, err, context.DeadlineExceeded)
	// The statement outlives its client, and must not take the messages once it has the lock.
	d.exec("SELECT pg_terminate_backend(pid) FROM pg_locks WHERE relation = 'outbox_turns'::regclass AND NOT granted")
	require.NoError(t, tx.Rollback())

	lease := d.claim(request())
	require.Equal(t, []string{"0", "k0", "k1", "k2"}, ids(lease.Entries), "the other two lie beyond the span")
	d.finish(lease, ack)
	require.Equal(t, []string{"1", "2"}, d.drain(request()))
}

// tool runs a program that comes with Postgres, and returns its output.
func tool(t *testing.T, input, name string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), services.PostgresTool(name), args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), t.Output()
	output, err := cmd.Output()
	require.NoError(t, err)
	return string(output)
}

func TestARestoreUnderARunningStoreHidesNothing(t *testing.T) {
	t.Parallel()
	d, req := open(t, testenv.PostgresDatabase(t, "")), ordered()
	d.enqueue(keyed("a1", "a"), message("retried"))
	req.Limit, req.TTL = 1, time.Minute
	claimed := d.claim(req)
	d.finish(d.claim(req), outbox.Outcome{Status: outbox.StatusPending})
	d.enqueue(keyed("a2", "a"), keyed("b1", "b"))
	dump := tool(t, "", "pg_dump", "--clean", d.url)
	d.finish(claimed, ack)
	require.Len(t, d.drain(ordered()), 3)
	d.moveOn(ordered())

	tool(t, dump, "psql", "--quiet", "--set=ON_ERROR_STOP=1", d.url)
	d.enqueue(keyed("b2", "b"))
	require.Equal(t, []string{"retried", "b1", "b2"}, d.drain(ordered()), "the key a is in a restored lease")
	d.moveOn(ordered())
	d.exec("UPDATE outbox_leases SET expires_at = '2000-01-01'")
	require.Equal(t, []string{"a1", "a2"}, d.drain(ordered()))
}

func TestACrashOfTheDatabaseHidesNothing(t *testing.T) {
	t.Parallel()
	server := testenv.OwnPostgres(t, "wal_writer_delay=10s")
	d := open(t, server.URL)
	d.enqueue(keyed("a", "k"))
	// The crash loses these acks and the numbers that follow them, as a failover to a lagging standby would.
	lossy := connect(t, withSetting(t, server.URL, "synchronous_commit", "off")).restart()
	require.Len(t, lossy.drain(ordered()), 1)
	lossy.moveOn(ordered())
	server.Crash()
	require.NoError(t, server.Start(t.Context()))
	lossy.pool.Reset()

	d = connect(t, server.URL).restart()
	d.enqueue(keyed("b", "k"))
	require.Contains(t, lossy.drain(ordered()), "b")
	require.Zero(t, d.count("SELECT count(*) FROM outbox_messages WHERE status = 'pending'"))
}

// Each producer locks its aggregate's row, as docs/postgres.md advises, and commits at its own pace.
func TestOverlappingProducersAndReplicasKeepEachKeysOrder(t *testing.T) {
	t.Parallel()
	const keys, producers, each = 5, 4, 100
	d := open(t, withSetting(t, testenv.PostgresURL(t), "synchronous_commit", "off"))
	d.exec(fmt.Sprintf("CREATE TABLE aggregates AS SELECT generate_series(0, %d) AS id, 0 AS version", keys-1))
	var group errgroup.Group
	for p := range producers {
		group.Go(func() (err error) {
			for i := 0; i < each && err == nil; i++ {
				err = pgx.BeginFunc(t.Context(), d.pool, func(tx pgx.Tx) error {
					key, version := (p+i)%keys, 0
					if err := tx.QueryRow(t.Context(), "UPDATE aggregates SET version = version + 1 WHERE id = $1 RETURNING version", key).Scan(&version); err != nil {
						return err
					}
					defer time.Sleep(time.Duration(i%10/9) * 30 * time.Millisecond)
					return d.store.EnqueueTx(t.Context(), tx, keyed(fmt.Sprint(key, " ", version), fmt.Sprint(key)))
				})
			}
			return err
		})
	}
	got := make(chan string, producers*each)
	for range 2 {
		connect(t, d.url).restart().runInto(t, outbox.Config{Topic: "t", Ordered: true, BatchSize: 3}, got)
	}
	require.NoError(t, group.Wait())
	requireInOrder(t, got, producers*each)
}

// requireInOrder reads n ids, each a key and its next version.
func requireInOrder(t *testing.T, got <-chan string, n int) {
	t.Helper()
	last := map[string]int{}
	for range n {
		id := receive(t, got)
		key, _, _ := strings.Cut(id, " ")
		last[key]++
		require.Equal(t, fmt.Sprint(key, " ", last[key]), id)
	}
}
