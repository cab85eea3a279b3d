package main

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
)

// A handler that acks in its transaction also inserts a row for each message, so a second delivery would show.
const (
	createEffects = "CREATE TABLE effects (n integer PRIMARY KEY)"
	insertEffect  = "INSERT INTO effects VALUES ($1)"
	insertEffects = "INSERT INTO effects SELECT unnest($1::integer[])"
)

// ackScenario gives each tuned contender as many transactions at once as the pool has connections.
func ackScenario(name, title string, messages int) scenario {
	const each, tuned, batch = "patrolsync, EachTx", "patrolsync, EachTx, tuned", "patrolsync, BatchTx"
	on := func(name string, open opener) contender {
		return contender{name: name, messages: messages, trial: onPostgres(open, drainWithEffects)}
	}
	return scenario{name, title, perSecond, []contender{
		on(nameRiverTuned, openRiverTx),
		on(each, ours{inTx: eachInTx}.open),
		on(tuned, ours{inTx: eachInTx, config: outbox.Config{Concurrency: poolSize}}.open),
		on(batch, ours{inTx: batchInTx}.open),
	}, []target{atLeast(2, each, nameRiverTuned), atLeast(2, tuned, nameRiverTuned), atLeast(2, batch, nameRiverTuned)}}
}

func drainWithEffects(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	if _, err := d.Exec(ctx, createEffects); err != nil {
		return sample{}, err
	}
	s, err := drain(ctx, d, q, messages)
	if err != nil {
		return s, err
	}
	var effects int
	if err = d.QueryRow(ctx, "SELECT count(*) FROM effects").Scan(&effects); err == nil && effects != messages {
		err = fmt.Errorf("%d messages had %d effects", messages, effects)
	}
	return s, err
}

func eachInTx(q *ourQueue, handle func([]byte)) outbox.Handler {
	return q.producer.EachTx(func(ctx context.Context, tx pgx.Tx, d outbox.Delivery) error {
		handle(d.Payload)
		_, err := tx.Exec(ctx, insertEffect, numberOf(d.Payload))
		return err
	})
}

func batchInTx(q *ourQueue, handle func([]byte)) outbox.Handler {
	return q.producer.BatchTx(func(ctx context.Context, tx pgx.Tx, batch []outbox.Delivery) error {
		numbers := make([]int, len(batch))
		for i, d := range batch {
			handle(d.Payload)
			numbers[i] = numberOf(d.Payload)
		}
		_, err := tx.Exec(ctx, insertEffects, numbers)
		return err
	})
}

func openRiverTx(ctx context.Context, d *database) (queue, error) {
	return newRiver(ctx, d, func(ctx context.Context, job *river.Job[riverArgs]) error {
		return pgx.BeginFunc(ctx, d, func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, insertEffect, numberOf(job.EncodedArgs))
			if err == nil {
				_, err = river.JobCompleteTx[*riverpgxv5.Driver](ctx, tx, job)
			}
			return err
		})
	})
}

// cancelScenario times as many cancels beside two numbers of reminders.
func cancelScenario(cancels int) scenario {
	const few, many = "half of the reminders", "a twentieth of ten times as many"
	return scenario{"cancel", "Cancel in a transaction, 8 callers", perSecond, []contender{
		{name: few, messages: cancels, trial: cancelAmong(2 * cancels)},
		{name: many, messages: cancels, trial: cancelAmong(20 * cancels)},
	}, []target{atLeast(flat, many, few)}}
}

// cancelAmong gives each cancel a transaction. A worker has seen the reminders, and goes on running.
func cancelAmong(reminders int) trial {
	return func(ctx context.Context, l *lab, cancels int) (s sample, err error) {
		d, err := l.newDatabase(ctx)
		if err != nil {
			return s, err
		}
		defer d.drop()
		q, err := ours{}.newQueue(ctx, d)
		if err != nil {
			return s, err
		}
		messages := make([]outbox.Message, reminders)
		for i := range messages {
			messages[i] = outbox.Message{ID: strconv.Itoa(i), Topic: topic, Payload: payload(i), AvailableAt: time.Now().Add(24 * time.Hour)}
		}
		worker, err := outbox.NewWorker(q.workers[0], outbox.Config{Topic: topic, Handler: q.handler(func([]byte) {})})
		if err != nil {
			return s, err
		}
		if err := errors.Join(q.producer.Enqueue(ctx, messages...), worker.Drain(ctx), d.settle(ctx)); err != nil {
			return s, err
		}
		running, stop := context.WithCancel(ctx)
		var working errgroup.Group
		working.Go(func() error { return worker.Run(running) })
		s, err = l.timed(ctx, cancels, func() error {
			var callers errgroup.Group
			callers.SetLimit(producers)
			for n := range cancels {
				callers.Go(func() error {
					return pgx.BeginFunc(ctx, d, func(tx pgx.Tx) error {
						_, err := q.producer.CancelTx(ctx, tx, strconv.Itoa(n*(reminders/cancels)))
						return err
					})
				})
			}
			return callers.Wait()
		})
		stop()
		if err := errors.Join(err, working.Wait()); err != nil {
			return s, err
		}
		var left int
		if err = d.QueryRow(ctx, "SELECT count(*) FROM outbox_messages").Scan(&left); err == nil && left != reminders-cancels {
			err = fmt.Errorf("%d reminders are left of %d, after %d cancels", left, reminders, cancels)
		}
		return s, err
	}
}
