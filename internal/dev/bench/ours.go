package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// shortBackoff keeps the wait for the last retry a small part of a trial.
const shortBackoff = 10 * time.Millisecond

var errOnPurpose = errors.New("failed on purpose")

// ours is how a run departs from the outbox's defaults.
type ours struct {
	config   outbox.Config
	shape    shape
	replicas int
	// delay is how long the handler takes over a batch.
	delay time.Duration
	// failing has every tenth message fail its first attempt.
	failing bool
	// inTx, if set, makes a handler that acks in its transaction.
	inTx func(q *ourQueue, handle func([]byte)) outbox.Handler
}

type ourQueue struct {
	ours
	// producer is a store apart, so that a worker hears of a message only from the database.
	producer *pgstore.Store
	workers  []outbox.Store
	admin    outbox.Admin
	// aside is how many messages are meant to stay undelivered.
	aside int
	// unfinished counts the batches that the handler has had and whose outcomes are not yet stored.
	unfinished atomic.Int64
}

// openReplica returns a store whose pool closes when ctx ends.
func openReplica(ctx context.Context, url string) (*pgstore.Store, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprint(url, "&pool_max_conns=", poolSize))
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, pool.Close)
	return pgstore.New(ctx, pool, pgstore.Config{})
}

func (o ours) open(ctx context.Context, d *database) (queue, error) { return o.newQueue(ctx, d) }

// newQueue gives the first worker the pool that the other contenders get, whose connections are open.
func (o ours) newQueue(ctx context.Context, d *database) (*ourQueue, error) {
	if err := pgstore.Migrate(ctx, d.Pool, pgstore.Config{}); err != nil {
		return nil, err
	}
	first, err := pgstore.New(ctx, d.Pool, pgstore.Config{})
	q := &ourQueue{ours: o, workers: []outbox.Store{first}, admin: first}
	for err == nil && len(q.workers) < o.replicas {
		var replica *pgstore.Store
		replica, err = openReplica(ctx, d.url)
		q.workers = append(q.workers, replica)
	}
	if err == nil {
		q.producer, err = pgstore.New(ctx, d.Pool, pgstore.Config{})
	}
	return q, err
}

func (o ours) openSQLite(ctx context.Context, db *sql.DB, messages int) (consumer, error) {
	if err := sqlitestore.Migrate(ctx, db); err != nil {
		return nil, err
	}
	store, err := sqlitestore.New(ctx, db)
	if err != nil {
		return nil, err
	}
	err = inParts(0, messages, func(payloads [][]byte) error { return store.Enqueue(ctx, o.shape.messages(payloads)...) })
	return &ourQueue{ours: o, workers: []outbox.Store{store}, admin: store}, err
}

func (q *ourQueue) table() string { return "outbox_messages" }

func (q *ourQueue) enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) error {
	return q.producer.EnqueueTx(ctx, tx, q.shape.messages(payloads)...)
}

func (q *ourQueue) handler(handle func([]byte)) outbox.HandlerFunc {
	var inTx outbox.Handler
	if q.inTx != nil {
		inTx = q.inTx(q, handle)
	}
	return func(ctx context.Context, batch []outbox.Delivery) error {
		if q.unfinished.Add(1); inTx != nil {
			return inTx.Handle(ctx, batch)
		}
		failed := outbox.Results{}
		for i := range batch {
			if d := &batch[i]; q.failing && d.Attempt == 1 && numberOf(d.Payload)%10 == 0 {
				failed[d.ID] = errOnPurpose
			} else {
				handle(d.Payload)
			}
		}
		time.Sleep(q.delay)
		if len(failed) > 0 {
			return failed
		}
		return nil
	}
}

// consume ends by asking the database whether it agrees with drained. The clock has stopped by then.
func (q *ourQueue) consume(ctx context.Context, handle func([]byte)) error {
	config := q.config
	config.Topic, config.Handler = topic, q.handler(handle)
	config.AfterBatch = func(context.Context, outbox.Report) { q.unfinished.Add(-1) }
	if q.failing {
		config.Backoff = func(int) time.Duration { return shortBackoff }
	}
	group, running := errgroup.WithContext(ctx)
	for _, store := range q.workers {
		group.Go(func() error {
			worker, err := outbox.NewWorker(store, config)
			if err != nil {
				return err
			}
			return worker.Run(running)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	left, err := q.unacked(context.WithoutCancel(ctx))
	if err == nil && left != 0 {
		err = fmt.Errorf("%d messages are not acked", left)
	}
	return err
}

func (q *ourQueue) drained(context.Context) (bool, error) { return q.unfinished.Load() == 0, nil }

func (q *ourQueue) unacked(ctx context.Context) (int, error) {
	stats, err := q.admin.Stats(ctx, topic)
	return stats.Pending + stats.Claimed + stats.Held + stats.Dead - q.aside, err
}
