package main

import (
	"context"

	"github.com/patrolsync/patrolsync/outbox"
)

// blocked deals the messages to 100 keys that no other shape uses.
func blocked(n int, m *outbox.Message) {
	dealt(100)(n, m)
	m.Key = "stuck/" + m.Key
}

// beside opens an outbox that holds a crowd of older messages which cannot go out. A worker has
// already looked at them, and has made dead any that were due, so that they block their keys.
func (o ours) beside(crowd int, s shape) opener {
	return func(ctx context.Context, d *database) (queue, error) {
		q, err := o.newQueue(ctx, d)
		if err != nil {
			return nil, err
		}
		q.aside = crowd
		err = inParts(0, crowd, func(payloads [][]byte) error { return q.producer.Enqueue(ctx, s.messages(payloads)...) })
		if err != nil {
			return nil, err
		}
		config := o.config
		config.Topic = topic
		config.Handler = outbox.Each(func(context.Context, outbox.Delivery) error { return outbox.Permanent(errOnPurpose) })
		worker, err := outbox.NewWorker(q.workers[0], config)
		if err != nil {
			return nil, err
		}
		return q, worker.Drain(ctx)
	}
}
