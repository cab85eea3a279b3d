package main

import (
	"context"

	"github.com/ThreeDotsLabs/watermill"
	millsql "github.com/ThreeDotsLabs/watermill-sql/v4/pkg/sql"
	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/jackc/pgx/v5"
)

type millQueue struct {
	d          *database
	schema     millsql.DefaultPostgreSQLSchema
	subscriber *millsql.Subscriber
}

// openWatermill fetches and polls as River does here.
func openWatermill(_ context.Context, d *database) (_ queue, err error) {
	q := &millQueue{d: d, schema: millsql.DefaultPostgreSQLSchema{SubscribeBatchSize: riverWorkers}}
	q.subscriber, err = millsql.NewSubscriber(millsql.BeginnerFromPgx(d.Pool), millsql.SubscriberConfig{
		SchemaAdapter: q.schema, OffsetsAdapter: millsql.DefaultPostgreSQLOffsetsAdapter{}, PollInterval: riverPoll,
	}, watermill.NopLogger{})
	if err != nil {
		return nil, err
	}
	return q, q.subscriber.SubscribeInitialize(topic)
}

func (q *millQueue) table() string { return q.schema.MessagesTable(topic) }

func (q *millQueue) enqueue(_ context.Context, tx pgx.Tx, payloads ...[]byte) error {
	publisher, err := millsql.NewPublisher(millsql.TxFromPgx(tx), millsql.PublisherConfig{SchemaAdapter: q.schema}, watermill.NopLogger{})
	if err != nil {
		return err
	}
	messages := make([]*message.Message, len(payloads))
	for i, payload := range payloads {
		messages[i] = message.NewMessage(watermill.NewUUID(), payload)
	}
	return publisher.Publish(topic, messages...)
}

func (q *millQueue) consume(ctx context.Context, handle func([]byte)) error {
	messages, err := q.subscriber.Subscribe(ctx, topic)
	if err != nil {
		return err
	}
	for m := range messages {
		handle(m.Payload)
		m.Ack()
	}
	return q.subscriber.Close()
}

func (q *millQueue) drained(ctx context.Context) (bool, error) {
	return q.d.ask(ctx, `SELECT EXISTS (SELECT FROM `+millsql.DefaultPostgreSQLOffsetsAdapter{}.MessagesOffsetsTable(topic)+`
		WHERE offset_acked = (SELECT "offset" FROM `+q.table()+` ORDER BY transaction_id DESC, "offset" DESC LIMIT 1))`)
}
