package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

// holdSnapshot keeps vacuum back until release is called, as pg_dump does.
func (d *database) holdSnapshot(ctx context.Context) (release func() error, err error) {
	conn, err := pgx.Connect(ctx, d.url)
	if err != nil {
		return nil, err
	}
	release = func() error { return conn.Close(context.WithoutCancel(ctx)) }
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class"); err != nil {
		return nil, errors.Join(err, release())
	}
	return release, nil
}

func drainHeld(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	if err := fill(ctx, d, q, messages); err != nil {
		return sample{}, err
	}
	release, err := d.holdSnapshot(ctx)
	if err != nil {
		return sample{}, err
	}
	s, err := timedDrain(ctx, d.lab, q, messages)
	return s, errors.Join(err, release())
}

// A pager counts the pages that one connection touches as it enqueues, claims and acks.
type pager struct {
	ours
	// troubled delays every tenth message, and fails another tenth once.
	troubled bool

	pool  *pgxpool.Pool
	store *pgstore.Store
}

// prepare delivers the messages in a hundred rounds behind one snapshot.
func (p pager) prepare(_ context.Context, l *lab, messages int) (trial, func(), error) {
	return func(ctx context.Context) (sample, error) {
		d, err := l.newDatabase(ctx)
		if err != nil {
			return sample{}, err
		}
		defer d.drop()
		ctx, cancel := context.WithTimeout(ctx, patience)
		defer cancel()
		// Waiting for the disk would change no count.
		if p.pool, err = openPool(ctx, d.url+"&synchronous_commit=off", 1); err != nil {
			return sample{}, err
		}
		if p.store, err = newStore(ctx, p.pool); err != nil {
			return sample{}, err
		}
		// Autovacuum could remove nothing, but the pages that it reads would be counted.
		for _, table := range []string{"outbox_messages", "outbox_leases", "outbox_keys", "outbox_turns", "outbox_topics"} {
			if _, err := d.Exec(ctx, "ALTER TABLE "+table+" SET (autovacuum_enabled = off)"); err != nil {
				return sample{}, err
			}
		}
		release, err := d.holdSnapshot(ctx)
		if err != nil {
			return sample{}, err
		}
		s, err := p.measure(ctx, max(1, messages/100))
		return s, errors.Join(err, release())
	}, func() {}, nil
}

func (p *pager) measure(ctx context.Context, size int) (s sample, err error) {
	// step runs some rounds, unless an earlier step has failed.
	step := func(rounds, size int) (perMessage float64) {
		var touched int
		if err == nil {
			touched, err = p.pages(ctx, func() (err error) {
				for i := 0; i < rounds && err == nil; i++ {
					err = p.round(ctx, size)
				}
				return err
			})
		}
		return float64(touched) / float64(rounds*size)
	}
	trickle := max(10, size/10)
	s.pagesFirst = step(1, size)
	s.singleFirst = step(trickle, 1)
	step(89, size)
	s.pagesLast = step(10, size)
	s.singleLast = step(trickle, 1)
	s.value = s.pagesLast / s.pagesFirst
	if err != nil {
		return s, err
	}

	// A look from the start is a claim with no position. A cold start has a new connection too.
	look := func() error {
		store, err := pgstore.New(ctx, p.pool, pgstore.Config{})
		if err == nil {
			_, err = store.Claim(ctx, p.request())
		}
		return err
	}
	touched, err := p.pages(ctx, func() error {
		defer func(start time.Time) { s.look = time.Since(start).Seconds() * 1000 }(time.Now())
		return look()
	})
	s.lookPages = float64(touched)
	p.pool.Reset()
	start := time.Now()
	err = errors.Join(err, look())
	s.cold = time.Since(start).Seconds() * 1000
	return s, err
}

func (p *pager) request() outbox.ClaimRequest {
	return outbox.ClaimRequest{Topic: topic, Limit: claimSize, TTL: 30 * time.Second, MaxAttempts: 10, Ordered: p.keys > 0}
}

// round enqueues n messages, and claims until it has acked them all and finds no more.
func (p *pager) round(ctx context.Context, n int) error {
	err := inParts(0, n, func(payloads [][]byte) error {
		messages := p.messages(payloads)
		for i := 0; p.troubled && i+1 < len(messages); i += 10 {
			messages[i].AvailableAt, messages[i+1].Type = time.Now().Add(50*time.Millisecond), "fails once"
		}
		return p.store.Enqueue(ctx, messages...)
	})
	for acked := 0; err == nil; {
		var claim outbox.Claim
		switch claim, err = p.store.Claim(ctx, p.request()); {
		case err != nil:
		case len(claim.Lease.Entries) > 0:
			outcomes := make([]outbox.Outcome, len(claim.Lease.Entries))
			for i, e := range claim.Lease.Entries {
				if outcomes[i].Status = outbox.StatusAcked; e.Type != "" && e.Attempts == 0 {
					outcomes[i] = outbox.Outcome{Status: outbox.StatusPending, Spent: true, Delay: 20 * time.Millisecond, Error: "failed"}
				} else {
					acked++
				}
			}
			err = p.store.Finish(ctx, claim.Lease, outcomes)
		case acked == n:
			return nil
		case claim.NextDue == 0:
			return fmt.Errorf("%d messages were delivered, of %d", acked, n)
		default:
			time.Sleep(claim.NextDue)
		}
	}
	return err
}

// pages counts what f touches in the outbox's tables and indexes. It needs Postgres 15 or later.
func (p *pager) pages(ctx context.Context, f func() error) (int, error) {
	read := func() (total int, err error) {
		if _, err = p.pool.Exec(ctx, "SELECT pg_stat_force_next_flush()"); err == nil {
			err = p.pool.QueryRow(ctx,
				"SELECT sum(pg_stat_get_blocks_fetched(oid))::bigint FROM pg_class WHERE relnamespace = 'public'::regnamespace").Scan(&total)
		}
		return total, err
	}
	before, err := read()
	if err == nil {
		err = f()
	}
	after, readErr := read()
	return after - before, errors.Join(err, readErr)
}
