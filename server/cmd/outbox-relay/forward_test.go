package main

import (
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
)

func eachDatabase(t *testing.T, test func(*testing.T, string)) {
	t.Parallel()
	testenv.EachDatabase(t, func(t *testing.T, url string) { t.Parallel(); test(t, url) })
}

func requireEachOnce(t *testing.T, n int, got []int) {
	t.Helper()
	require.Equal(t, n, len(got))
	require.True(t, slices.Equal(upTo(n), slices.Sorted(slices.Values(got))), "some came twice, and some never")
}

// startThree returns once each of three relays has claimed a batch, which it keeps while the gate holds its request.
func (r *rig) startThree() (relays []*process) {
	for _, id := range []string{"a", "b", "c"} {
		relays = append(relays, r.start("forward", "--instance-id", id))
		eventually(r.t, "a claim by "+id, func() bool { return r.count("status = 'claimed' AND claimed_by = '"+id+"'") > 0 })
	}
	return relays
}

func TestThreeRelaysDeliverEachRowOnce(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url)
		rows := r.scaled(10_000)
		wait, open := gate(t)
		c := r.newCloud(func(*cloud, []int) int { wait(); return 0 })
		r.insert("forward", rows, "NULL", "0")
		r.startThree()
		open()
		r.await(rows, "status = 'acked'")
		arrived, _ := c.seen()
		requireEachOnce(t, rows, arrived)
	})
}

func TestKilledRelaysLoseNothingAndTheReceiverAppliesEachRowOnce(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.PostgresURL(t), "OUTBOX_LEASE_SECONDS=2")
	wait, open := gate(t)
	c := r.newCloud(func(*cloud, []int) int { wait(); return 0 })
	r.insert("forward", 10_000, "NULL", "0")
	relays := r.startThree()
	eventually(t, "twelve requests", func() bool { arrived, _ := c.seen(); return len(arrived) >= 1200 })
	relays[0].kill()
	open()
	eventually(t, "progress", func() bool { return r.count("status = 'acked'") > 2000 })
	relays[1].kill()
	r.start("forward")

	r.await(10_000, "status = 'acked'")
	arrived, applied := c.seen()
	require.GreaterOrEqual(t, len(arrived), 10_400, "the killed relay's four batches came twice")
	requireEachOnce(t, 10_000, applied)
}

func TestTheTenthFailureIsDeadAndARedriveDeliversIt(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		var (
			mu       sync.Mutex
			times    []time.Time
			attempts []int
			mended   atomic.Bool
		)
		r := newRig(t, url, "OUTBOX_BACKOFF_INITIAL_MS=2")
		c := r.newCloud(func(*cloud, []int) int {
			if mended.Load() {
				return 0
			}
			mu.Lock()
			defer mu.Unlock()
			times, attempts = append(times, time.Now()), append(attempts, r.count("attempt_count = "+string(rune('0'+len(attempts)))))
			return http.StatusInternalServerError
		})
		r.insert("forward", 1, "NULL", "0")
		relay := r.start("forward")
		r.await(1, "status = 'dlq' AND attempt_count = 10")
		mu.Lock()
		defer mu.Unlock()
		require.Equal(t, slices.Repeat([]int{1}, 10), attempts, "the nth request follows n-1 spent attempts")
		for i := range 9 {
			require.GreaterOrEqual(t, times[i+1].Sub(times[i]), 1600*time.Microsecond<<i-time.Millisecond, "2 ms doubled, less a fifth")
		}
		require.Regexp(t, `\nforward +0 +0 +0 +1 +0s +- +20\S+Z\npublish +0`, r.must("status"))
		require.Regexp(t, `\nforward +\S{36} +- +- +10 +20\S+ +attempts_exhausted +the endpoint answered 500`, r.must("dlq"))
		eventually(t, "the metrics", func() bool {
			return containsAll(relay.call("GET", "/metrics", ""), "\noutbox_dlq_total 1\n", "\nsync_send_failure_total 10\n")
		})

		mended.Store(true)
		require.Regexp(t, `\nforward +1\n`, r.must("redrive", "--all"))
		r.await(1, "status = 'acked' AND attempt_count = 0")
		_, applied := c.seen()
		require.Equal(t, []int{1}, applied)
		require.NotContains(t, relay.log(), "s3cret")
	})
}

func TestAnEndpointThatIsDownNeedsNoOperator(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.SQLiteURL(t), "OUTBOX_MAX_ATTEMPTS=2")
	var status, requests atomic.Int32
	status.Store(http.StatusServiceUnavailable)
	r.newCloud(func(*cloud, []int) int { requests.Add(1); return int(status.Load()) })
	r.insert("forward", 5, "NULL", "0")
	relay := r.start("forward")
	relay.awaitReady("^503 .*endpoint")
	eventually(t, "three failures", func() bool { return requests.Load() > 3 })
	status.Store(0)
	r.await(5, "status = 'acked' AND attempt_count = 0")
	relay.awaitReady("^200 ")
}

func TestOneBadMessageAmongAHundredDiesAlone(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url, "OUTBOX_RETENTION=1ms")
		c := r.newCloud(func(_ *cloud, payloads []int) int {
			if slices.Contains(payloads, 37) {
				return http.StatusUnprocessableEntity
			}
			return 0
		})
		r.insert("forward", 100, "NULL", "0")
		r.start("forward")
		r.await(1, "1 = 1") // The others have passed their retention, which spares the dead.
		require.Equal(t, 1, r.count("status = 'dlq' AND CAST(payload AS text) = '37'"))
		_, applied := c.seen()
		requireEachOnce(t, 100, append(applied, 37))

		var id string
		require.NoError(t, r.db.QueryRowContext(t.Context(), "SELECT id FROM outbox_messages").Scan(&id))
		require.Regexp(t, `(?s)\nforward +1\n.*1 of the ids named no dead message`, r.fails("discard", id, "mistyped"))
		require.Equal(t, "No message is dead.\n", r.must("dlq"))
	})
}

func TestAMessageThatKillsItsProcessDiesAlone(t *testing.T) {
	if testing.Short() {
		t.Skip("it waits for six leases to expire")
	}
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url, "OUTBOX_LEASE_SECONDS=2", "OUTBOX_MAX_ATTEMPTS=2")
		poisoned, killed := make(chan struct{}), make(chan struct{}, 1)
		c := r.newCloud(func(_ *cloud, payloads []int) int {
			if !slices.Contains(payloads, 37) {
				return 0
			}
			select {
			case poisoned <- struct{}{}:
				<-killed
			case <-t.Context().Done():
			}
			return http.StatusInternalServerError
		})
		r.insert("forward", 100, "NULL", "0")
		relay, deaths := r.launch("forward"), 0
		eventually(t, "every message to settle", func() bool {
			select {
			case <-poisoned:
				relay.kill()
				killed <- struct{}{}
				relay, deaths = r.launch("forward"), deaths+1
			default:
			}
			return r.count("status IN ('acked', 'dlq')") == 100
		})
		require.Equal(t, 1, r.count("status = 'dlq' AND dlq_reason = 'lease_expired' AND CAST(payload AS text) = '37'"))
		require.InDelta(t, 4, deaths, 2, "twice in its batch, in two smaller groups and once for each attempt, less any lease that a slow machine loses")
		_, applied := c.seen()
		requireEachOnce(t, 100, append(applied, 37))
	})
}

func TestOrderSurvivesThreeReplicasAndFailures(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		const keys = 20
		r := newRig(t, url, "OUTBOX_ORDERED=true", "OUTBOX_BATCH_SIZE=7", "OUTBOX_CONCURRENCY=2", "OUTBOX_LEASE_SECONDS=2",
			"OUTBOX_MAX_ATTEMPTS=100", "OUTBOX_BACKOFF_CAP_SECONDS=1")
		rows := r.scaled(2000)
		wait, open := gate(t)
		var requests atomic.Int32
		c := r.newCloud(func(*cloud, []int) int {
			wait()
			if requests.Add(1)%4 == 0 {
				return http.StatusInternalServerError
			}
			return 0
		})
		r.insert("forward", rows, "'k' || (i % 20)", "i % 3")
		r.startThree()[0].kill()
		open()
		r.await(rows, "status = 'acked'")
		_, applied := c.seen()
		requireEachOnce(t, rows, applied)
		var last [keys]int
		for _, n := range applied {
			require.Greater(t, n, last[n%keys], "on key %d", n%keys)
			last[n%keys] = n
		}
		require.Positive(t, r.count("attempt_count > 0"))
	})
}

func TestHigherPriorityGoesFirst(t *testing.T) {
	eachDatabase(t, func(t *testing.T, url string) {
		r := newRig(t, url, "OUTBOX_CONCURRENCY=1", "OUTBOX_BATCH_SIZE=2", "OUTBOX_TOPIC=readings")
		c := r.newCloud(acceptAll)
		r.insert("readings", 9, "NULL", "i % 3")
		r.start("forward")
		r.await(9, "status = 'acked'")
		arrived, _ := c.seen()
		require.Equal(t, []int{2, 5, 8, 1, 4, 7, 3, 6, 9}, arrived)
	})
}

func TestAStopFinishesTheBatchUnderWay(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.SQLiteURL(t), "OUTBOX_CONCURRENCY=1")
	wait, open := gate(t)
	c := r.newCloud(func(*cloud, []int) int { wait(); return 0 })
	r.insert("forward", 150, "NULL", "0")
	relay := r.start("forward")
	eventually(t, "a request", func() bool { arrived, _ := c.seen(); return len(arrived) > 0 })
	require.NoError(t, relay.cmd.Process.Signal(syscall.SIGTERM))
	eventually(t, "the stop to begin", func() bool { return containsAll(relay.log(), `"event":"stopping"`) })
	require.Contains(t, relay.call("GET", "/api/health", ""), "200 ")
	open()
	eventually(t, "the exit", relay.gone)
	require.Zero(t, relay.cmd.ProcessState.ExitCode())
	require.Equal(t, []int{100, 50}, []int{r.count("status = 'acked'"), r.count("status = 'pending' AND attempt_count = 0")})
}

func TestTheRelaySurvivesARestartOfPostgres(t *testing.T) {
	t.Parallel()
	postgres := testenv.OwnPostgres(t)
	r := newRig(t, postgres.URL, "OUTBOX_LEASE_SECONDS=2")
	wait, open := gate(t)
	c := r.newCloud(func(*cloud, []int) int { wait(); return 0 })
	r.insert("forward", 1000, "NULL", "0")
	relay := r.start("forward")
	r.await(400, "status = 'claimed'")
	postgres.Crash()
	open()
	relay.awaitReady("^503 .*database")
	require.NoError(t, postgres.Start(t.Context()))
	relay.awaitReady("^200 ")
	r.await(1000, "status = 'acked'")
	_, applied := c.seen()
	requireEachOnce(t, 1000, applied)
}

func TestThreeRelaysKeepAKeyToItsRate(t *testing.T) {
	t.Parallel()
	r := newRig(t, testenv.PostgresURL(t), "OUTBOX_KEY_RATE=3 / Hour")
	c := r.newCloud(func(*cloud, []int) int { return 0 })
	for range 3 {
		r.start("forward")
	}
	r.insert("forward", 10, "'busy'", "0")
	r.await(3, "status = 'acked'")
	r.insert("forward", 2, "'quiet'", "0")
	r.await(5, "status = 'acked'")
	arrived, _ := c.seen()
	require.Len(t, arrived, 5)
	require.Regexp(t, `OUTBOX_KEY_RATE.*such as 5/s`, r.fails("forward", "--outbox-key-rate", "5"))
}
