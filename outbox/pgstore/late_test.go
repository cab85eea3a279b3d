package pgstore_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
)

// moveOn delivers two messages, which carries the cursor past all that exists.
func (d database) moveOn(req outbox.ClaimRequest) {
	d.t.Helper()
	d.enqueue(message(""), keyed("", "other"))
	require.Len(d.t, d.drain(req), 2)
}

// requirePending checks that the view, the statistics and retention all count n messages as pending, and no others as open.
func (d database) requirePending(n int) {
	d.t.Helper()
	_, err := d.store.Cleanup(d.t.Context(), "t", outbox.Retention{Acked: time.Microsecond})
	require.NoError(d.t, err)
	stats, err := d.store.Stats(d.t.Context(), "t")
	require.NoError(d.t, err)
	require.Equal(d.t, n, stats.Pending)
	require.Equal(d.t, n, d.count("SELECT count(*) FROM outbox_deliveries WHERE subscription = '' AND status <> 'acked'"))
}

func TestALateCommitComesAtTheNextClaimAndKeepsItsKeysOrder(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	// The transaction that begins first inserts second, and one inserts in a savepoint.
	older := d.begin("SELECT pg_current_xact_id()")
	newer := d.begin("SAVEPOINT s;" + insertion("first", "other") + insertion("no key", ""))
	_, err := older.ExecContext(t.Context(), insertion("second", "other"))
	require.NoError(t, err)
	d.moveOn(ordered())
	require.NoError(t, newer.Commit())
	require.NoError(t, older.Commit())
	d.enqueue(keyed("third", "other"))
	d.requirePending(4)
	require.Equal(t, []string{"first", "second", "third", "no key"}, d.drain(ordered()))
	d.requirePending(0)
}

func TestALateCommitThatWaitsHoldsBackItsKey(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	tx := d.begin(manyRows(1, "id, partition_key, available_at", "'late', 'other', now() + '1 hour'"))
	d.moveOn(ordered())
	require.NoError(t, tx.Commit())
	d.enqueue(keyed("next", "other"))
	require.Empty(t, d.drain(ordered()))
	d.advance(2 * time.Hour)
	require.Equal(t, []string{"late", "next"}, d.drain(ordered()))
}

func TestLateRowsArePagedWhileMoreCommit(t *testing.T) {
	t.Parallel()
	const bulk = 11_000
	d := open(t, testenv.PostgresURL(t))
	// These commit during the paging: one has a lower xid and lower numbers than the bulk load, and one higher.
	before := d.begin(insertion("a 1", "a"))
	load := d.begin(manyRows(bulk, "id, partition_key", "n % 2 || ' ' || (n + 1) / 2, n % 2"))
	after := d.begin(insertion("b 1", "b"))
	d.moveOn(inBulk())
	require.NoError(t, load.Commit())

	step := func() {
		claim, err := d.store.Claim(nearlyOver{t.Context()}, inBulk())
		require.NoError(t, err)
		require.True(t, claim.More, "nothing goes out until all that is late has been read")
	}
	step()
	require.NoError(t, before.Commit())
	d.enqueue(keyed("a 2", "a"), keyed(fmt.Sprint("0 ", bulk/2+1), "0"))
	step()
	require.NoError(t, after.Commit())
	d.enqueue(keyed("b 2", "b"))
	d.requirePending(bulk + 5)

	got := d.restart().drain(inBulk())
	require.Len(t, got, bulk+5)
	requireInOrder(t, got)
}

// requireInOrder takes ids that are each a key and its next version.
func requireInOrder(t *testing.T, got []string) {
	t.Helper()
	last := map[string]int{}
	for _, id := range got {
		key, _, _ := strings.Cut(id, " ")
		last[key]++
		require.Equal(t, fmt.Sprint(key, " ", last[key]), id)
	}
}

// Each producer locks its aggregate's row, as docs/outbox/databases.md advises, and commits at its own pace.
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
	deliveries := make(chan string, 2*producers*each)
	for range 3 {
		connect(t, d.url).restart().runInto(t, outbox.Config{Topic: "t", Ordered: true, BatchSize: 3}, deliveries)
	}
	require.NoError(t, group.Wait())
	got := make([]string, producers*each)
	for i := range got {
		got[i] = receive(t, deliveries)
	}
	requireInOrder(t, got)
}
