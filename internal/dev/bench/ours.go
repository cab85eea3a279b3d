package main

import (
	"context"
	"database/sql"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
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

type ourQueue struct {
	ours
	// producer is a store apart, so that a worker hears of a message only from the database.
	producer *sqlstore.Store
	workers  []*sqlstore.Store
}

func openStore(ctx context.Context, url string) (*sqlstore.Store, error) {
	db, err := sqlstore.Open(ctx, url)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = db.Close() })
	return newStore(ctx, db)
}

func newStore(ctx context.Context, db *sql.DB) (*sqlstore.Store, error) {
	if err := sqlstore.Migrate(ctx, db); err != nil {
		return nil, err
	}
	return sqlstore.New(ctx, db)
}

func (o ours) open(ctx context.Context, d *database) (queue, error) {
	stores := make([]*sqlstore.Store, 1+max(1, o.replicas))
	for i := range stores {
		var err error
		if stores[i], err = openStore(ctx, d.url); err != nil {
			return nil, err
		}
	}
	return &ourQueue{ours: o, producer: stores[0], workers: stores[1:]}, nil
}

func (o ours) openSQLite(ctx context.Context, db *sql.DB, messages int) (consumer, error) {
	store, err := newStore(ctx, db)
	if err != nil {
		return nil, err
	}
	err = inParts(0, messages, func(payloads [][]byte) error { return store.Enqueue(ctx, o.messages(payloads)...) })
	return &ourQueue{ours: o, producer: store, workers: []*sqlstore.Store{store}}, err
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
	stats, err := q.producer.Stats(ctx, topic)
	return stats.Pending+stats.Claimed+stats.Held+stats.Dead == 0, err
}
