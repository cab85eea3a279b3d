package main

import (
	"context"
	"database/sql"
	"fmt"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

// slowHandler stands for a destination across a network.
const slowHandler = 50 * time.Millisecond

// ours is how a run departs from the outbox's defaults.
type ours struct {
	batch int
	// keys, if set, deals the messages round that many keys, and orders them.
	keys     int
	replicas int
	// delay is how long the handler takes over a batch.
	delay time.Duration
}

// workerStore is what a drain needs of a store on either database.
type workerStore interface {
	outbox.Store
	outbox.Admin
}

type ourQueue struct {
	ours
	// producer is a store apart, so that a worker hears of a message only from the database.
	producer *pgstore.Store
	workers  []workerStore
}

// openPool returns a pool that closes when ctx ends.
func openPool(ctx context.Context, url string, size int) (*pgxpool.Pool, error) {
	pool, err := pgxpool.New(ctx, fmt.Sprint(url, "&pool_max_conns=", size))
	if err == nil {
		context.AfterFunc(ctx, pool.Close)
	}
	return pool, err
}

func openStore(ctx context.Context, url string) (*pgstore.Store, error) {
	pool, err := openPool(ctx, url, poolSize)
	if err != nil {
		return nil, err
	}
	return newStore(ctx, pool)
}

func newStore(ctx context.Context, pool *pgxpool.Pool) (*pgstore.Store, error) {
	if err := pgstore.Migrate(ctx, pool, pgstore.Config{}); err != nil {
		return nil, err
	}
	return pgstore.New(ctx, pool, pgstore.Config{})
}

// open gives the first worker the pool that the other contenders get, whose connections are open.
func (o ours) open(ctx context.Context, d *database) (queue, error) {
	first, err := newStore(ctx, d.Pool)
	q := &ourQueue{ours: o, workers: []workerStore{first}}
	for err == nil && len(q.workers) < o.replicas {
		var replica *pgstore.Store
		replica, err = openStore(ctx, d.url)
		q.workers = append(q.workers, replica)
	}
	if err == nil {
		q.producer, err = newStore(ctx, d.Pool)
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
	err = inParts(0, messages, func(payloads [][]byte) error { return store.Enqueue(ctx, o.messages(payloads)...) })
	return &ourQueue{ours: o, workers: []workerStore{store}}, err
}

func (o ours) messages(payloads [][]byte) []outbox.Message {
	messages := make([]outbox.Message, len(payloads))
	for i, payload := range payloads {
		messages[i] = outbox.Message{Topic: topic, Payload: payload}
		if o.keys > 0 {
			messages[i].Key = "key/" + strconv.Itoa(numberOf(payload)%o.keys)
		}
	}
	return messages
}

func (q *ourQueue) table() string { return "outbox_messages" }

func (q *ourQueue) enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) error {
	return q.producer.EnqueueTx(ctx, tx, q.messages(payloads)...)
}

func (q *ourQueue) consume(ctx context.Context, handle func([]byte)) error {
	handler := outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
		for _, d := range batch {
			handle(d.Payload)
		}
		time.Sleep(q.delay)
		return nil
	})
	group, ctx := errgroup.WithContext(ctx)
	for _, store := range q.workers {
		group.Go(func() error {
			worker, err := outbox.NewWorker(store, outbox.Config{Topic: topic, Handler: handler, BatchSize: q.batch, Ordered: q.keys > 0})
			if err != nil {
				return err
			}
			return worker.Run(ctx)
		})
	}
	return group.Wait()
}

func (q *ourQueue) drained(ctx context.Context) (bool, error) {
	stats, err := q.workers[0].Stats(ctx, topic)
	return stats.Pending+stats.Claimed+stats.Held+stats.Dead == 0, err
}
