package periodic_test

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/patrolsync/patrolsync/internal/dev/testenv"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/memstore"
	"github.com/patrolsync/patrolsync/outbox/periodic"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

var quiet = slog.New(slog.DiscardHandler)

// start runs a job or a worker until stop is called or the test ends.
func start(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var wg sync.WaitGroup
	wg.Go(func() { assert.NoError(t, run(ctx)) })
	stop = func() { cancel(); wg.Wait() }
	t.Cleanup(stop)
	return stop
}

func startJob(t *testing.T, store periodic.Store, cron, zone string) (stop func()) {
	job, err := periodic.New(store, periodic.Config{Name: "report", Cron: cron, Zone: zone, Message: outbox.Message{Topic: "jobs"}, Logger: quiet})
	require.NoError(t, err)
	return start(t, job.Run)
}

// consume deletes each message almost as soon as it has it, so that its id cannot be what prevents a second.
func consume(t *testing.T, store outbox.Store, poll time.Duration) <-chan outbox.Delivery {
	got := make(chan outbox.Delivery, 1000)
	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "jobs", PollInterval: poll, Logger: quiet,
		Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error { got <- d; return nil }),
		AfterBatch: func(ctx context.Context, _ outbox.Report) {
			time.Sleep(2 * time.Millisecond)
			_, _ = store.(outbox.Admin).Cleanup(ctx, "jobs", outbox.Retention{Acked: time.Millisecond})
		},
	})
	require.NoError(t, err)
	start(t, worker.Run)
	return got
}

// rig is a store in a synctest bubble, whose clock starts at midnight.
type rig struct {
	*memstore.Store
	t                *testing.T
	got              <-chan outbox.Delivery
	down, losingAcks atomic.Bool
}

func bubble(t *testing.T, test func(*testing.T, *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{Store: memstore.New(memstore.Config{}), t: t}
		r.got = consume(t, r.Store, time.Hour)
		test(t, r)
	})
}

func (r *rig) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	if r.down.Load() {
		return errors.New("the store is down")
	}
	return r.Store.Enqueue(ctx, messages...)
}

func (r *rig) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	if r.losingAcks.Load() {
		return outbox.ErrLeaseLost
	}
	return r.Store.Finish(ctx, lease, outcomes)
}

// after lets time pass, and requires messages for these times meanwhile.
func (r *rig) after(d time.Duration, want ...string) {
	r.t.Helper()
	time.Sleep(d)
	synctest.Wait()
	var times []string
	for len(r.got) > 0 {
		times = append(times, (<-r.got).OccurredAt.UTC().Format("15:04"))
	}
	require.Equal(r.t, want, times)
}

func TestEachTimeFiresOnceWithThreeReplicas(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		for range 3 {
			startJob(t, r, "*/20 * * * *", "")
		}
		r.after(19 * time.Minute)
		r.after(time.Minute, "00:20")
		r.after(time.Hour, "00:40", "01:00", "01:20")
	})
}

func TestATickThatIsDeliveredAgainFiresOnce(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		startJob(t, r, "@hourly", "")
		r.after(time.Minute)
		r.losingAcks.Store(true)
		r.after(65*time.Minute, "01:00")
		r.losingAcks.Store(false)
		r.after(time.Hour, "02:00")
	})
}

func TestATickThatIsRetriedFiresOnTime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		startJob(t, r, "@hourly", "")
		r.after(time.Minute)
		retried, err := r.Apply(t.Context(), "periodic.report", outbox.ActionRetry, outbox.Selection{Key: "tick"}, nil)
		require.NoError(t, err)
		require.Equal(t, 1, retried)
		r.after(58 * time.Minute)
		r.after(time.Minute, "01:00")
		r.after(time.Hour, "02:00")
	})
}

func TestAfterDowntimeTheFirstMissedTimeFires(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		stop := startJob(t, r, "@hourly", "")
		r.after(90*time.Minute, "01:00")
		stop()
		r.after(72 * time.Hour)
		startJob(t, r, "@hourly", "")
		r.after(time.Second, "02:00")
		r.after(2*time.Hour, "02:00", "03:00")
	})
}

func TestAStoreThatIsDownOnlyDelaysATime(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		r.down.Store(true)
		startJob(t, r, "@hourly", "")
		r.after(time.Minute)
		r.down.Store(false)
		r.after(time.Minute)
		r.down.Store(true)
		r.after(3 * time.Hour)
		r.down.Store(false)
		r.after(time.Minute, "01:00")
		r.after(time.Hour, "04:00")
	})
}

func TestAChangedScheduleReplacesTheOld(t *testing.T) {
	bubble(t, func(t *testing.T, r *rig) {
		stop := startJob(t, r, "0 2 * * *", "")
		r.after(time.Hour)
		stop()
		startJob(t, r, "0 3 * * *", "")
		r.after(5*time.Hour, "03:00")
	})
}

// outrun is the store of a replica that gets no message until the others have gone.
type outrun struct {
	*rig
	alone atomic.Bool
}

func (o *outrun) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if !o.alone.Load() {
		return outbox.Claim{}, nil
	}
	return o.rig.Claim(ctx, req)
}

func TestARollingDeployMissesNoTimeOfTheNewSchedule(t *testing.T) {
	for _, c := range []struct{ cron, zone, want string }{
		{"0 3 * * *", "", "03:00"}, {"0 1 * * *", "", "01:00"}, {"0 2 * * *", "Europe/Paris", "01:00"},
	} {
		bubble(t, func(t *testing.T, r *rig) {
			stopOld, store := startJob(t, r, "0 2 * * *", ""), &outrun{rig: r}
			startJob(t, store, c.cron, c.zone)
			r.after(time.Minute)
			stopOld()
			store.alone.Store(true)
			r.after(5*time.Hour, c.want)
		})
	}
}

func TestAReplicaWhoseClockIsWrongFiresByTheStores(t *testing.T) {
	for _, skew := range []time.Duration{-72 * time.Hour, 72 * time.Hour} {
		synctest.Test(t, func(t *testing.T) {
			store := memstore.New(memstore.Config{Now: func() time.Time { return time.Now().Add(skew) }})
			r := &rig{Store: store, t: t, got: consume(t, store, time.Hour)}
			startJob(t, r, "@hourly", "")
			r.after(3*time.Hour, "01:00", "02:00", "03:00")
		})
	}
}

func TestReplicasShareAJobOnEachDatabase(t *testing.T) {
	testenv.EachDatabase(t, func(t *testing.T, url string) {
		t.Parallel()
		var store *sqlstore.Store
		for range 3 {
			db := testenv.Open(t, url)
			require.NoError(t, sqlstore.Migrate(t.Context(), db))
			var err error
			store, err = sqlstore.New(t.Context(), db)
			require.NoError(t, err)
			startJob(t, store, "* * * * * *", "")
		}
		got, seen := consume(t, store, 50*time.Millisecond), map[string]bool{}
		for range 3 {
			d := <-got
			require.False(t, seen[d.ID], "%s came twice", d.ID)
			seen[d.ID] = true
			require.JSONEq(t, "{}", string(d.Payload))
			require.False(t, d.EnqueuedAt.Before(d.OccurredAt))
		}
	})
}

func TestABadJobIsRefused(t *testing.T) {
	for want, change := range map[string]func(*periodic.Config){
		"name is empty":           func(c *periodic.Config) { c.Name = "" },
		"not a cron expression":   func(c *periodic.Config) { c.Cron = "61 * * * *" },
		"never comes true":        func(c *periodic.Config) { c.Cron = "0 0 30 2 *" },
		"replicas could agree on": func(c *periodic.Config) { c.Cron = "@every 5m" },
		"belongs in Zone":         func(c *periodic.Config) { c.Cron = "TZ=Asia/Tokyo 0 2 * * *" },
		"such as Europe/London":   func(c *periodic.Config) { c.Zone = "Narnia" },
		"topic":                   func(c *periodic.Config) { c.Message.Topic = "" },
		"leave its ID":            func(c *periodic.Config) { c.Message.ID = "fixed" },
	} {
		cfg := periodic.Config{Name: "report", Cron: "@daily", Message: outbox.Message{Topic: "jobs"}}
		change(&cfg)
		_, err := periodic.New(memstore.New(memstore.Config{}), cfg)
		require.ErrorContains(t, err, want)
	}
}
