package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

const (
	topic = "bench"
	// producers is how many callers enqueue at once.
	producers = 8
	// bulkPart is how many messages one call of a bulk enqueue gets.
	bulkPart = 10_000
)

// A consumer delivers a backlog.
type consumer interface {
	// consume calls handle with each payload, and acks it, until ctx ends.
	consume(ctx context.Context, handle func(payload []byte)) error
	// drained reports whether the database holds an ack for every message. It is asked once handle has had them all.
	drained(ctx context.Context) (bool, error)
}

// A queue is a contender on Postgres.
type queue interface {
	consumer
	enqueue(ctx context.Context, tx pgx.Tx, payloads ...[]byte) error
	// table holds a row for each message.
	table() string
}

type (
	// An opener makes a queue, and closes it when ctx ends.
	opener   func(ctx context.Context, d *database) (queue, error)
	workload func(ctx context.Context, d *database, q queue, messages int) (sample, error)
)

// onPostgres gives each trial a new database, and checks that it stored what it was asked to.
func onPostgres(open opener, work workload) trial {
	return func(ctx context.Context, l *lab, messages int) (s sample, err error) {
		d, err := l.newDatabase(ctx)
		if err != nil {
			return s, err
		}
		defer d.drop()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		q, err := open(ctx, d)
		if err != nil {
			return s, err
		}
		var before, after int
		count := "SELECT count(*) FROM " + q.table()
		if err := d.QueryRow(ctx, count).Scan(&before); err != nil {
			return s, err
		}
		if s, err = work(ctx, d, q, messages); err != nil {
			return s, err
		}
		if err = d.QueryRow(ctx, count).Scan(&after); err == nil && after-before != messages {
			err = fmt.Errorf("%d messages were stored, of %d", after-before, messages)
		}
		return s, err
	}
}

// timed measures the rate and the processor time of f.
func (l *lab) timed(ctx context.Context, messages int, f func() error) (sample, error) {
	runtime.GC()
	before, err := l.cpu(ctx)
	if err != nil {
		return sample{}, err
	}
	start := time.Now()
	if err := f(); err != nil {
		return sample{}, err
	}
	elapsed := time.Since(start)
	after, err := l.cpu(ctx)
	return sample{value: float64(messages) / elapsed.Seconds(), cpu: float64((after - before).Microseconds()) / float64(messages)}, err
}

// load enqueues the messages numbered from first up to end, in one transaction.
func load(ctx context.Context, d *database, q queue, first, end int) error {
	return pgx.BeginFunc(ctx, d, func(tx pgx.Tx) error {
		return inParts(first, end, func(payloads [][]byte) error { return q.enqueue(ctx, tx, payloads...) })
	})
}

func inParts(first, end int, f func(payloads [][]byte) error) error {
	for ; first < end; first += bulkPart {
		payloads := make([][]byte, min(bulkPart, end-first))
		for i := range payloads {
			payloads[i] = payload(first + i)
		}
		if err := f(payloads); err != nil {
			return err
		}
	}
	return nil
}

// produce has several callers enqueue the messages from first up to end, with size of them in each transaction.
func produce(ctx context.Context, d *database, q queue, first, end, size int) error {
	var group errgroup.Group
	for caller := range producers {
		group.Go(func() (err error) {
			for n := first + caller*size; n < end && err == nil; n += producers * size {
				err = load(ctx, d, q, n, min(n+size, end))
			}
			return err
		})
	}
	return group.Wait()
}

// enqueueEach gives each message a transaction: BEGIN, the contender's call, COMMIT.
func enqueueEach(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	warm := messages / 10
	if err := produce(ctx, d, q, 0, warm, 1); err != nil {
		return sample{}, err
	}
	return d.lab.timed(ctx, messages-warm, func() error { return produce(ctx, d, q, warm, messages, 1) })
}

// together times producers and a running consumer until the last ack, and counts the WAL that they write.
func together(ctx context.Context, d *database, q queue, messages int) (s sample, err error) {
	var start string
	if err := d.QueryRow(ctx, "SELECT pg_current_wal_insert_lsn()::text").Scan(&start); err != nil {
		return s, err
	}
	run := startConsuming(ctx, q, messages, func([]byte) {})
	defer func() { err = errors.Join(err, run.stop()) }()
	s, err = d.lab.timed(ctx, messages, func() error {
		if err := produce(ctx, d, q, 0, messages, 10); err != nil {
			return err
		}
		return run.wait()
	})
	if err != nil {
		return s, err
	}
	err = d.QueryRow(ctx, "SELECT (pg_current_wal_insert_lsn() - $1::pg_lsn)::float8 / $2", start, messages).Scan(&s.wal)
	return s, err
}

func enqueueBulk(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	return d.lab.timed(ctx, messages, func() error { return load(ctx, d, q, 0, messages) })
}

func fill(ctx context.Context, d *database, q queue, messages int) error {
	if err := load(ctx, d, q, 0, messages); err != nil {
		return err
	}
	return d.settle(ctx)
}

func drain(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	if err := fill(ctx, d, q, messages); err != nil {
		return sample{}, err
	}
	return timedDrain(ctx, d.lab, q, messages)
}

// drainHeld keeps vacuum back during the drain, as pg_dump does.
func drainHeld(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	if err := fill(ctx, d, q, messages); err != nil {
		return sample{}, err
	}
	conn, err := pgx.Connect(ctx, d.url)
	if err != nil {
		return sample{}, err
	}
	defer conn.Close(ctx)
	if _, err := conn.Exec(ctx, "BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM pg_class"); err != nil {
		return sample{}, err
	}
	return timedDrain(ctx, d.lab, q, messages)
}

// drainApart keeps only the rate, for a consumer whose processor time and heap are another process's.
func drainApart(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	s, err := drain(ctx, d, q, messages)
	return sample{value: s.value}, err
}

// watchHeap samples the live heap until peak is called, which returns the most that it saw, in MiB.
func watchHeap() (peak func() float64) {
	runtime.GC()
	runtime.GC() // The second empties the pools that the load filled.
	result := make(chan uint64)
	go func() {
		live, most := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for {
			metrics.Read(live)
			most = max(most, live[0].Value.Uint64())
			select {
			case result <- most:
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	return func() float64 { return float64(<-result) / (1 << 20) }
}

// timedDrain times a consumer from its start until its last ack is in the database.
func timedDrain(ctx context.Context, l *lab, c consumer, messages int) (sample, error) {
	var run *consumption
	peak := watchHeap()
	s, err := l.timed(ctx, messages, func() error {
		run = startConsuming(ctx, c, messages, func([]byte) {})
		return run.wait()
	})
	if s.heap = peak(); run != nil {
		err = errors.Join(err, run.stop())
	}
	return s, err
}

// latency sends messages 5 to 15 ms apart, and times each from just before its COMMIT.
func latency(ctx context.Context, d *database, q queue, messages int) (s sample, err error) {
	start, sent, handled := time.Now(), make([]time.Duration, messages), make([]time.Duration, messages)
	run := startConsuming(ctx, q, messages, func(payload []byte) { handled[numberOf(payload)] = time.Since(start) })
	defer func() { err = errors.Join(err, run.stop()) }()
	gaps := rand.New(rand.NewPCG(1, 2))
	for n := range messages {
		time.Sleep(5*time.Millisecond + time.Duration(gaps.Int64N(int64(10*time.Millisecond))))
		err := pgx.BeginFunc(ctx, d, func(tx pgx.Tx) error {
			defer func() { sent[n] = time.Since(start) }()
			return q.enqueue(ctx, tx, payload(n))
		})
		if err != nil {
			return s, err
		}
	}
	if err := run.wait(); err != nil {
		return s, err
	}
	var waits []float64
	for n := messages / 10; n < messages; n++ { // The first tenth warms the connections.
		waits = append(waits, (handled[n]-sent[n]).Seconds()*1000)
	}
	return sample{value: quantile(waits, 0.99), p50: quantile(waits, 0.5)}, nil
}

// consumption is a running consumer that expects a number of messages.
type consumption struct {
	consumer consumer
	ctx      context.Context
	cancel   context.CancelFunc
	group    *errgroup.Group
	left     atomic.Int64
	all      chan struct{}
}

func startConsuming(ctx context.Context, c consumer, messages int, handle func([]byte)) *consumption {
	r := &consumption{consumer: c, all: make(chan struct{})}
	r.left.Store(int64(messages))
	ctx, r.cancel = context.WithCancel(ctx)
	r.group, r.ctx = errgroup.WithContext(ctx)
	r.group.Go(func() error {
		return c.consume(r.ctx, func(payload []byte) {
			if handle(payload); r.left.Add(-1) == 0 {
				close(r.all)
			}
		})
	})
	return r
}

// wait asks the database only once the handler has seen everything, so that asking slows nobody.
func (r *consumption) wait() error {
	select {
	case <-r.all:
	case <-r.ctx.Done():
		return context.Cause(r.ctx)
	}
	for {
		if done, err := r.consumer.drained(r.ctx); done || err != nil {
			return err
		}
		time.Sleep(2 * time.Millisecond)
	}
}

func (r *consumption) stop() error {
	r.cancel()
	if err := r.group.Wait(); err != nil && !errors.Is(err, context.Canceled) {
		return err
	}
	if extra := -r.left.Load(); extra > 0 {
		return fmt.Errorf("%d messages were delivered twice", extra)
	}
	return nil
}

func (d *database) ask(ctx context.Context, query string) (yes bool, err error) {
	err = d.QueryRow(ctx, query).Scan(&yes)
	return yes, err
}
