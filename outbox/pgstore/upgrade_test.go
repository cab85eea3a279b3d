package pgstore_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/internal/dev/services"
	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

var upgradeRows = flag.Int("upgrade-rows", 5000, "how many rows the table has in the test of the upgrade")

// oldRelay is the first release's relay.
func oldRelay(ctx context.Context, t *testing.T, url string, args ...string) *exec.Cmd {
	t.Helper()
	cmd := exec.CommandContext(ctx, testenv.Released(t, "outbox-relay"), args...)
	cmd.Env = []string{"DATABASE_URL=" + url, "OUTBOX_TOPIC=t"}
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	return cmd
}

// runOldRelay forwards to got, in order, until the test ends.
func runOldRelay(t *testing.T, url string, got func(id string)) {
	t.Helper()
	endpoint := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body struct {
			Events []struct {
				ID string `json:"event_id"`
			} `json:"events"`
		}
		_ = json.NewDecoder(r.Body).Decode(&body) // The test would miss the events.
		for _, e := range body.Events {
			got(e.ID)
		}
	}))
	t.Cleanup(endpoint.Close)
	relay := oldRelay(t.Context(), t, url, "forward")
	relay.Env = append(relay.Env, "CLOUD_INGESTION_URL="+endpoint.URL, "OPS_ADDR=127.0.0.1:0", "OUTBOX_ORDERED=true",
		"OUTBOX_BATCH_SIZE=3", "SYNC_INTERVAL_MS=20")
	relay.Stderr = t.Output()
	require.NoError(t, relay.Start())
	t.Cleanup(func() { _ = relay.Wait() })
}

// stalledDump starts a real pg_dump, which holds its locks until finish reads its output.
func stalledDump(t *testing.T, url string) (finish func()) {
	t.Helper()
	dump := exec.CommandContext(t.Context(), services.PostgresTool("pg_dump"), url)
	output, err := dump.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, dump.Start())
	_, err = output.Read(make([]byte, 1))
	require.NoError(t, err)
	return func() {
		_, err := io.Copy(io.Discard, output)
		require.NoError(t, err)
		require.NoError(t, dump.Wait())
	}
}

func TestUpgradeBesideTheFirstReleaseDuringADump(t *testing.T) {
	t.Parallel()
	ctx, d := t.Context(), connect(t, withSetting(t, testenv.PostgresDatabase(t, ""), "synchronous_commit", "off"))
	dumpURL := withSetting(t, d.url, "synchronous_commit", "")
	output, err := oldRelay(ctx, t, d.url, "migrate").CombinedOutput()
	require.NoError(t, err, "%s", output)
	_, err = d.pool.Exec(ctx, `INSERT INTO outbox_messages (id, topic, payload, partition_key, status, attempt_count, last_error)
		SELECT lpad(n::text, 36, '0'), 'history', to_json(repeat('x', 200)), n % 1000, (ARRAY['acked', 'pending', 'dlq'])[1 + n % 3], n % 5, n
		FROM generate_series(1, $1::integer) AS n`, *upgradeRows)
	require.NoError(t, err)
	history := func() (sum string) {
		require.NoError(t, d.pool.QueryRow(ctx, `SELECT sum(hashtext((id, payload, partition_key, event_type, tenant_id, headers, priority, occurred_at,
			available_at, status, attempt_count, last_error, last_error_code, dlq_reason, claimed_by, acked_at)::text))::text
			FROM outbox_messages WHERE topic = 'history'`).Scan(&sum))
		return sum
	}
	before := history()

	var byOld, sent atomic.Int64
	got := make(chan string, 1<<20)
	runOldRelay(t, d.url, func(id string) {
		byOld.Add(1)
		got <- id
	})
	producer := newPool(t, d.url)
	var (
		producing errgroup.Group
		stop      atomic.Bool
		longest   time.Duration
	)
	producing.Go(func() (err error) {
		for n := 0; err == nil && !stop.Load(); n++ {
			began := time.Now()
			_, err = producer.Exec(ctx, "INSERT INTO outbox_messages (id, topic, payload, partition_key) VALUES ($1, 't', '1', $2)",
				fmt.Sprint(n%4, " ", n/4+1), fmt.Sprint(n%4))
			longest = max(longest, time.Since(began))
			sent.Add(1)
			time.Sleep(5 * time.Millisecond)
		}
		return err
	})
	eventually := func(condition func() bool) { require.Eventually(t, condition, 2*patience, 10*time.Millisecond) }
	oldWorks := func() {
		target := byOld.Load() + 20
		eventually(func() bool { return byOld.Load() >= target })
	}
	oldWorks()

	finishDump, migrated := stalledDump(t, dumpURL), make(chan error, 1)
	go func() { migrated <- pgstore.Migrate(ctx, d.pool, pgstore.Config{}) }()
	eventually(func() bool {
		return d.count("SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND wait_event = 'PgSleep'") > 0
	})
	oldWorks()
	require.Empty(t, migrated)
	finishDump()
	require.NoError(t, <-migrated)
	oldWorks()

	d = d.restart()
	d.runInto(t, outbox.Config{Topic: "t", ID: "new", Ordered: true, BatchSize: 3, PollInterval: 20 * time.Millisecond}, got)
	eventually(func() bool { return int64(len(got))-byOld.Load() >= 20 })
	oldWorks()
	stop.Store(true)
	require.NoError(t, producing.Wait())
	t.Logf("on %d rows, the slowest of %d inserts took %v", *upgradeRows, sent.Load(), longest)
	if *upgradeRows >= 1_000_000 { // The usual run shares its machine, so its times mean nothing.
		require.Less(t, longest, time.Second)
	}
	requireInOrder(t, got, int(sent.Load()))
	require.Equal(t, before, history())

	output, err = oldRelay(ctx, t, d.url, "migrate").CombinedOutput()
	require.Error(t, err)
	require.Contains(t, string(output), "newer", "an old process keeps running, but cannot restart")
}

// A transaction that has only read the messages lets the step take one lock and wait for the next, with producers behind it.
func TestAWaitingUpgradeLetsProducersThrough(t *testing.T) {
	t.Parallel()
	d := openFirstVersion(t, testenv.PostgresURL(t))
	report, migrated := d.holdSnapshot(), make(chan error, 1)
	go func() { migrated <- pgstore.Migrate(t.Context(), d.pool, pgstore.Config{}) }()
	require.Eventually(t, func() bool {
		return d.count("SELECT count(*) FROM pg_locks WHERE relation = 'outbox_messages'::regclass AND NOT granted") > 0
	}, patience, 10*time.Millisecond)
	d.enqueue(message("a"))
	require.NoError(t, report.Rollback())
	require.NoError(t, receive(t, migrated))
	require.Equal(t, []string{"a"}, d.restart().drain(request()))
}

func TestALeaseFromBeforeTheUpgradeKeepsItsKey(t *testing.T) {
	t.Parallel()
	old, req := openFirstVersion(t, testenv.PostgresURL(t)), request()
	old.enqueue(keyed("a", "k"), keyed("b", "k"), keyed("c", "k"))
	req.Limit = 1
	lease := old.claim(req)
	require.Empty(t, old.claim(req).Entries, "it parks the rest")
	d := open(t, old.url)
	d.enqueue(keyed("d", "k"))
	d.moveOn(request())
	old.finish(lease, ack)
	require.Equal(t, []string{"b", "c", "d"}, d.drain(request()))
}

func TestTheFirstReleaseNeitherTakesNorPassesABinaryMessage(t *testing.T) {
	t.Parallel()
	d := open(t, testenv.PostgresURL(t))
	binary := func(m outbox.Message) outbox.Message {
		m.ContentType = "application/avro"
		return m
	}
	d.enqueue(binary(message("1")), keyed("2", "k"), binary(keyed("3", "k")), keyed("4", "k"), message("5"))
	for _, want := range [][]string{{"2", "5"}, nil} {
		claim, err := d.store.ClaimAsFirstRelease(t.Context(), ordered())
		require.NoError(t, err)
		require.Equal(t, want, ids(claim.Lease.Entries))
		if want != nil {
			d.finish(claim.Lease, ack)
		}
	}
	require.Equal(t, []string{"1", "3", "4"}, d.drain(ordered()))
}
