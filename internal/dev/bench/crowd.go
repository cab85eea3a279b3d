package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// The kinds of row that a claim cannot take, as the key, status and available_at of row n.
const (
	ackedRows   = "NULL, 'acked', now()"
	delayedRows = "NULL, 'pending', now() + interval '1 day'"
	// Each of 100 keys has a dead message at its head.
	blockedRows = "'stuck/' || n % 100, CASE WHEN n <= 100 THEN 'dlq' ELSE 'pending' END, now()"
)

const (
	claimsPerTrial = 100
	claimSize      = 100
)

// beside times claims in a table that holds older rows of one kind, in the same topic.
func beside(rows string, ordered bool) preparer {
	return func(ctx context.Context, l *lab, crowd int) (_ trial, _ func(), err error) {
		d, err := l.newDatabase(ctx)
		if err != nil {
			return nil, nil, err
		}
		ctx, cancel := context.WithCancel(ctx)
		release := func() {
			cancel()
			d.drop()
		}
		defer func() {
			if err != nil {
				release()
			}
		}()
		c := claimer{request: outbox.ClaimRequest{Topic: topic, Limit: claimSize, TTL: time.Minute, MaxAttempts: 10, Ordered: ordered}}
		if c.store, err = openStore(ctx, d.url); err != nil {
			return nil, nil, err
		}
		// Ascending ids, as the store's own are, keep the load short.
		_, err = d.Exec(ctx, `INSERT INTO outbox_messages (id, topic, payload, partition_key, status, available_at)
			SELECT lpad(n::text, 36, '0'), $1, $2, `+rows+` FROM generate_series(1, $3::integer) AS n`, topic, payload(0), crowd)
		if err != nil {
			return nil, nil, err
		}
		if err := errors.Join(d.settle(ctx), c.start(ctx)); err != nil {
			return nil, nil, err
		}
		return c.trial, release, nil
	}
}

// start times how long a store with no position takes to reach a new message, and then to find that there is no other.
func (c *claimer) start(ctx context.Context) error {
	if err := c.store.Enqueue(ctx, outbox.Message{Topic: topic, Key: "new", Payload: payload(0)}); err != nil {
		return err
	}
	start := time.Now()
	claim, err := c.store.Claim(ctx, c.request)
	if c.first = time.Since(start); err != nil {
		return err
	}
	if err := c.store.Finish(ctx, claim.Lease, []outbox.Outcome{{Status: outbox.StatusAcked}}); err != nil {
		return err
	}
	_, err = c.store.Claim(ctx, c.request)
	c.whole = time.Since(start)
	return err
}

type claimer struct {
	store   *pgstore.Store
	request outbox.ClaimRequest
	// first and whole are what start measured.
	first, whole time.Duration
}

func (c claimer) trial(ctx context.Context) (s sample, err error) {
	var settings ours
	if c.request.Ordered {
		settings.keys = claimSize / 10
	}
	acks := slices.Repeat([]outbox.Outcome{{Status: outbox.StatusAcked}}, claimSize)
	took := make([]float64, claimsPerTrial)
	for i := range took {
		err := inParts(0, claimSize, func(payloads [][]byte) error { return c.store.Enqueue(ctx, settings.messages(payloads)...) })
		if err != nil {
			return s, err
		}
		start := time.Now()
		claim, err := c.store.Claim(ctx, c.request)
		if took[i] = time.Since(start).Seconds() * 1000; err != nil {
			return s, err
		}
		if got := len(claim.Lease.Entries); got != claimSize {
			return s, fmt.Errorf("%d messages were claimed, of %d", got, claimSize)
		}
		if err := c.store.Finish(ctx, claim.Lease, acks); err != nil {
			return s, err
		}
	}
	return sample{value: quantile(took, 0.5), first: c.first.Seconds() * 1000, look: c.whole.Seconds() * 1000}, nil
}
