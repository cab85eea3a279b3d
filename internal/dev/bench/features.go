package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe/pgdedupe"
	"github.com/patrolsync/patrolsync/outbox/periodic"
)

// rated is a drain whose keys never reach their rate, so that it measures the cost of counting.
func rated(keys int) ours {
	return ours{config: outbox.Config{KeyRate: outbox.Rate{Messages: 1000, Per: time.Second}}, shape: dealt(keys)}
}

// byFunction produces as a program in another language does.
type byFunction struct{ queue }

func openByFunction(ctx context.Context, d *database) (queue, error) {
	q, err := ours{}.open(ctx, d)
	return byFunction{q}, err
}

func (byFunction) enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) error {
	for _, payload := range payloads {
		if _, err := tx.Exec(ctx, "SELECT outbox_enqueue(topic => $1, payload => $2)", topic, string(payload)); err != nil {
			return err
		}
	}
	return nil
}

// onItsOwn is a trial that is no queue's work.
func onItsOwn(work func(ctx context.Context, d *database, n int) (sample, error)) trial {
	return func(ctx context.Context, l *lab, n int) (sample, error) {
		d, err := l.newDatabase(ctx)
		if err != nil {
			return sample{}, err
		}
		defer d.drop()
		return work(ctx, d, n)
	}
}

// markEach has several callers mark new events, each in a transaction.
func markEach(ctx context.Context, d *database, events int) (sample, error) {
	if err := pgdedupe.Migrate(ctx, d.Pool, pgdedupe.Config{}); err != nil {
		return sample{}, err
	}
	seen, err := pgdedupe.New(ctx, d.Pool, pgdedupe.Config{})
	if err != nil {
		return sample{}, err
	}
	return d.lab.timed(ctx, events, func() error {
		var group errgroup.Group
		for caller := range producers {
			group.Go(func() (err error) {
				for n := caller; n < events && err == nil; n += producers {
					_, err = seen.OnceTx(ctx, topic, fmt.Sprint(n), func(pgx.Tx) error { return nil })
				}
				return err
			})
		}
		return group.Wait()
	})
}

// lateness runs jobs that all fall due together, and gives the most by which a message of their second time was late.
func lateness(ctx context.Context, d *database, jobs int) (sample, error) {
	q, err := ours{}.newQueue(ctx, d)
	if err != nil {
		return sample{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	var group errgroup.Group
	for n := range jobs {
		job, err := periodic.New(q.producer, periodic.Config{Name: fmt.Sprint(n), Cron: "*/2 * * * * *", Message: outbox.Message{Topic: topic, Key: fmt.Sprint(n)}})
		if err != nil {
			return sample{}, err
		}
		group.Go(func() error { return job.Run(ctx) })
	}
	var late []float64
	for err == nil && len(late) < jobs {
		time.Sleep(500 * time.Millisecond)
		rows, _ := d.Query(ctx, `SELECT (array_agg(extract(epoch FROM created_at - occurred_at) * 1000 ORDER BY seq))[2]::float8
			FROM outbox_messages WHERE topic = $1 GROUP BY partition_key HAVING count(*) > 1`, topic)
		late, err = pgx.CollectRows(rows, pgx.RowTo[float64])
	}
	stop()
	return sample{value: slices.Max(append(late, 0))}, errors.Join(err, group.Wait())
}
