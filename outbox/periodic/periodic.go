// Package periodic enqueues a message at the times of a cron expression. Each
// time gives one message, however many replicas run the job.
//
// After downtime, the first time that was missed gives its message late, and the
// others are skipped. A message's OccurredAt is the time that it stands for.
//
// When the clocks go forward, the times that they skip give one message at the moment of the change.
// When they go back, a time that they repeat gives a message on its first occurrence only.
// An expression that matches every hour, such as "*/15 * * * *", keeps its pace through both.
//
// A job keeps its next time as a delayed message, called a tick, in a topic of its own:
// "periodic." and its name. So the store's clock decides when a time has come. A job that
// you stop for good leaves a tick there, which does nothing and can be cancelled.
package periodic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/internal/backoff"
	"github.com/patrolsync/patrolsync/outbox"
)

const (
	// keepTicks is how long a tick is kept after its time.
	keepTicks = 24 * time.Hour
	// retry is the wait after the store has failed.
	retry = 5 * time.Second
)

// Store is what a job needs of a store. Every store of the outbox is one.
type Store interface {
	outbox.Store
	outbox.Enqueuer
	outbox.Admin
}

// Config sets up a [Job]. Name, Cron and the message's Topic are required.
type Config struct {
	// Name identifies the job in the store. Replicas that give the same name share the job.
	Name string
	// Cron is the minute, hour, day, month and weekday, as in "30 2 * * mon-fri", or a word such
	// as "@daily". A sixth field in front is the second. If both the day and the weekday are given, either will do.
	// The day "L" is the month's last, and "15W" is the working day nearest the 15th. The weekday "fri#2" is the
	// month's second Friday, and "fri#L" is its last.
	Cron string
	// Zone is the time zone of Cron, such as "Europe/London". The default is UTC.
	Zone string
	// Message is what is enqueued each time. The job sets its ID, OccurredAt and AvailableAt. The default payload is {}.
	Message outbox.Message
	// Logger hears of failures of the store. The default is [slog.Default].
	Logger *slog.Logger
}

// Job enqueues one periodic message.
type Job struct {
	store    Store
	schedule schedule
	// asked is the schedule as it was written, for the headers of a tick.
	asked   map[string]string
	message outbox.Message
	// topic holds the ticks, and begins every id.
	topic  string
	worker *outbox.Worker
	log    *slog.Logger
}

// New returns a job that does nothing until [Job.Run].
func New(store Store, cfg Config) (*Job, error) {
	j, err := newJob(store, cfg)
	if err != nil {
		return nil, fmt.Errorf("periodic job %q: %w", cfg.Name, err)
	}
	return j, nil
}

func newJob(store Store, cfg Config) (j *Job, err error) {
	j = &Job{store: store, message: cfg.Message.Clone(), topic: "periodic." + cfg.Name, log: cfg.Logger}
	if j.log == nil {
		j.log = slog.Default()
	}
	if len(j.message.Payload) == 0 && !j.message.Binary() {
		j.message.Payload = []byte("{}")
	}
	switch {
	case cfg.Name == "":
		return nil, errors.New("the name is empty")
	case j.message.ID != "" || !j.message.OccurredAt.IsZero() || !j.message.AvailableAt.IsZero():
		return nil, errors.New("the message must leave its ID, OccurredAt and AvailableAt to the job")
	}
	if j.schedule, err = parse(cfg.Cron, cfg.Zone); err != nil {
		return nil, err
	}
	j.asked = map[string]string{"cron": cfg.Cron, "zone": cfg.Zone}
	now := time.Now()
	if err := errors.Join(j.message.Validate(), j.tick(j.id("after", now), now).Validate()); err != nil {
		return nil, err
	}
	j.worker, err = outbox.NewWorker(store, outbox.Config{
		Topic: j.topic, Handler: outbox.Each(j.fire), Concurrency: 1, Logger: j.log, PollInterval: retry,
		MaxAttempts: math.MaxInt32, Backoff: func(int) time.Duration { return retry }, Retention: outbox.Retention{Acked: keepTicks},
	})
	return j, err
}

// Run keeps the schedule until ctx ends, and then returns nil. It rides out failures of the store.
func (j *Job) Run(ctx context.Context) error {
	ctx, stop := context.WithCancel(ctx)
	var wg sync.WaitGroup
	defer wg.Wait()
	defer stop()
	wg.Go(func() { j.keepTicking(ctx) })
	return j.worker.Run(ctx)
}

// Health is [outbox.Worker.Health] for the job's worker.
func (j *Job) Health() error { return j.worker.Health() }

// keepTicking stores a tick for a time long past, which fire answers with one for the next time. That starts a new job. It
// does so again after each time, to restart a job whose tick was cancelled, or was taken by a replica with another schedule.
// The tick names the schedule, since in a rolling deploy a replica with the old one may answer it.
func (j *Job) keepTicking(ctx context.Context) {
	tick := j.tick("", time.Time{})
	tick.Headers = j.asked
	for ctx.Err() == nil {
		wait := time.Until(j.schedule.next(time.Now()))
		if err := j.enqueue(ctx, tick); err != nil && ctx.Err() == nil {
			j.log.WarnContext(ctx, "cannot store the job's next time", "component", "periodic", "event", "tick_failed", "topic", j.topic, "error", err)
			wait = retry
		}
		_ = backoff.Sleep(ctx, wait)
	}
}

// fire enqueues the message for a tick's time, together with the next tick. A time can have several ticks, and a tick can
// be delivered twice. So that next tick is the proof that the time is done, even once retention has deleted the message.
func (j *Job) fire(ctx context.Context, d outbox.Delivery) error {
	var at time.Time
	if err := json.Unmarshal(d.Payload, &at); err != nil {
		return outbox.Permanent(fmt.Errorf("the message is no tick: %w", err))
	}
	// A tick that was stored after its time comes from keepTicking, or follows downtime.
	if d.EnqueuedAt.After(at) {
		asked, err := parse(d.Headers["cron"], d.Headers["zone"])
		if err != nil {
			asked = j.schedule
		}
		next := asked.next(d.EnqueuedAt)
		return j.enqueue(ctx, j.tick(j.id("at", next), next))
	}
	if !j.schedule.has(at) {
		return nil // The schedule has been changed.
	}
	following := j.tick(j.id("after", at), j.schedule.next(at))
	if done, err := j.store.Lookup(ctx, j.topic, following.ID); err != nil || len(done) > 0 {
		return err
	}
	m := j.message
	m.ID, m.OccurredAt, m.AvailableAt = j.id("for", at), at, at // An operator's retry can bring a tick early.
	return j.enqueue(ctx, m, following)
}

func (j *Job) id(kind string, t time.Time) string {
	return j.topic + "/" + kind + "/" + t.UTC().Format(time.RFC3339)
}

// tick gives all ticks one key, so that no two are handled at once.
func (j *Job) tick(id string, at time.Time) outbox.Message {
	return outbox.Message{ID: id, Topic: j.topic, Key: "tick", AvailableAt: at, Payload: fmt.Appendf(nil, "%q", at.UTC().Format(time.RFC3339))}
}

func (j *Job) enqueue(ctx context.Context, messages ...outbox.Message) error {
	if err := j.store.Enqueue(ctx, messages...); !errors.Is(err, outbox.ErrDuplicate) {
		return err
	}
	return nil
}
