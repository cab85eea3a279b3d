package main

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"
)

// subscriptionsScenario counts deliveries. That each message is stored once is checked by onPostgres.
func subscriptionsScenario(messages int) scenario {
	const one, four = "1 subscription", "4 subscriptions"
	return scenario{"subscriptions", "Deliveries to subscriptions, from one copy", perSecond, []contender{
		{name: one, messages: 2 * messages, trial: onPostgres(ours{}.open, drainSubscriptions(1))},
		{name: four, messages: messages, trial: onPostgres(ours{}.open, drainSubscriptions(4))},
	}, []target{atLeast(1, four, one)}}
}

// drainSubscriptions gives each subscription a worker with its own store and pool, as separate services would have.
func drainSubscriptions(count int) workload {
	return func(ctx context.Context, d *database, q queue, messages int) (sample, error) {
		var all subscribers
		for i := range count {
			store, err := openReplica(ctx, d.url)
			if err != nil {
				return sample{}, err
			}
			name := fmt.Sprint("service-", i)
			subscriber := &ourQueue{admin: store.Subscription(name)}
			subscriber.workers, subscriber.config.Subscription = append(subscriber.workers, store), name
			all = append(all, subscriber)
		}
		if err := fill(ctx, d, q, messages); err != nil {
			return sample{}, err
		}
		return timedDrain(ctx, d.lab, all, count*messages)
	}
}

// subscribers are consumers that each get every message.
type subscribers []consumer

func (all subscribers) consume(ctx context.Context, handle func([]byte)) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, c := range all {
		group.Go(func() error { return c.consume(ctx, handle) })
	}
	return group.Wait()
}

func (all subscribers) drained(ctx context.Context) (bool, error) {
	for _, c := range all {
		if done, err := c.drained(ctx); !done || err != nil {
			return false, err
		}
	}
	return true, nil
}
