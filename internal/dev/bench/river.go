package main

import (
	"context"
	"log/slog"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
)

// These are the settings of River's own benchmark. They do not affect enqueueing.
const (
	riverWorkers  = 2000
	riverCooldown = 2 * time.Millisecond
	riverPoll     = 20 * time.Millisecond
)

// riverArgs is a payload that River need not encode or decode field by field.
type riverArgs struct{ payload []byte }

func (riverArgs) Kind() string                   { return topic }
func (a riverArgs) MarshalJSON() ([]byte, error) { return a.payload, nil }

type riverQueue struct {
	d      *database
	client *river.Client[pgx.Tx]
	handle func([]byte)
}

func openRiver(ctx context.Context, d *database) (queue, error) {
	return newRiver(ctx, d, func(context.Context, *river.Job[riverArgs]) error { return nil })
}

// newRiver has each job end with work.
func newRiver(ctx context.Context, d *database, work func(context.Context, *river.Job[riverArgs]) error) (queue, error) {
	driver, quiet := riverpgxv5.New(d.Pool), slog.New(slog.DiscardHandler)
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Logger: quiet})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	q, workers := &riverQueue{d: d}, river.NewWorkers()
	river.AddWorker(workers, river.WorkFunc(func(ctx context.Context, job *river.Job[riverArgs]) error {
		q.handle(job.EncodedArgs)
		return work(ctx, job)
	}))
	q.client, err = river.NewClient(driver, &river.Config{
		Logger: quiet, Workers: workers, FetchCooldown: riverCooldown, FetchPollInterval: riverPoll,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: riverWorkers}},
	})
	return q, err
}

func (q *riverQueue) table() string { return "river_job" }

func (q *riverQueue) enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) (err error) {
	if len(payloads) == 1 {
		_, err = q.client.InsertTx(ctx, tx, riverArgs{payloads[0]}, nil)
		return err
	}
	jobs := make([]river.InsertManyParams, len(payloads))
	for i, payload := range payloads {
		jobs[i].Args = riverArgs{payload}
	}
	_, err = q.client.InsertManyTx(ctx, tx, jobs)
	return err
}

func (q *riverQueue) consume(ctx context.Context, handle func([]byte)) error {
	q.handle = handle
	if err := q.client.Start(ctx); err != nil {
		return err
	}
	<-q.client.Stopped()
	return nil
}

func (q *riverQueue) drained(ctx context.Context) (bool, error) {
	return q.d.ask(ctx, `SELECT (SELECT true FROM river_job WHERE state IN ('available', 'running', 'retryable', 'scheduled')
		ORDER BY state LIMIT 1) IS NULL`)
}
