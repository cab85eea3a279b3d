package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime"
	"runtime/metrics"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

const (
	topic = "bench"
	// patience bounds one trial.
	patience = 10 * time.Minute
	// bulkPart is how many messages one call of a bulk enqueue gets.
	bulkPart = 10_000
)

// filler makes a payload 200 bytes long.
var filler = strings.Repeat("x", 200-len(`{"n":"0000000000","data":""}`))

func payload(n int) []byte { return fmt.Appendf(nil, `{"n":"%010d","data":"%s"}`, n, filler) }

// numberOf allows for the spaces that jsonb adds.
func numberOf(payload []byte) int {
	n, _ := strconv.Atoi(string(payload[bytes.IndexAny(payload, "0123456789"):][:10])) // payload wrote it.
	return n
}

// A consumer delivers a backlog.
type consumer interface {
	// consume calls handle with each payload, and acks it, until ctx ends.
	consume(ctx context.Context, handle func(payload []byte)) error
	// drained reports whether the database holds an ack for every message.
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
	preparer = func(ctx context.Context, l *lab, messages int) (trial, func(), error)
)

// onPostgres gives each trial a new database, and checks that it stored what it was asked to.
func onPostgres(open opener, work workload) preparer {
	return func(_ context.Context, l *lab, messages int) (trial, func(), error) {
		return func(ctx context.Context) (s sample, err error) {
			d, err := l.newDatabase(ctx)
			if err != nil {
				return s, err
			}
			defer d.drop()
			ctx, cancel := context.WithTimeout(ctx, patience)
			defer cancel()
			q, err := open(ctx, d)
			if err != nil {
				return s, err
			}
			if s, err = work(ctx, d, q, messages); err != nil {
				return s, err
			}
			var stored int
			if err = d.QueryRow(ctx, "SELECT count(*) FROM "+q.table()).Scan(&stored); err == nil && stored != messages {
				err = fmt.Errorf("%d messages were stored, of %d", stored, messages)
			}
			return s, err
		}, func() {}, nil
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

// enqueueEach gives each message a transaction: BEGIN, the contender's call, COMMIT.
func enqueueEach(callers int) workload {
	return func(ctx context.Context, d *database, q queue, messages int) (sample, error) {
		send := func(first, end int) error {
			var group errgroup.Group
			for caller := range callers {
				group.Go(func() (err error) {
					for n := first + caller; n < end && err == nil; n += callers {
						err = load(ctx, d, q, n, n+1)
					}
					return err
				})
			}
			return group.Wait()
		}
		warm := messages / 10
		if err := send(0, warm); err != nil {
			return sample{}, err
		}
		return d.lab.timed(ctx, messages-warm, func() error { return send(warm, messages) })
	}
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

// drainWeighed also watches the live heap, of which the harness holds a constant part.
func drainWeighed(ctx context.Context, d *database, q queue, messages int) (sample, error) {
	if err := fill(ctx, d, q, messages); err != nil {
		return sample{}, err
	}
	runtime.GC()
	runtime.GC() // The second empties the pools that the load filled.
	done, peak := make(chan struct{}), make(chan uint64)
	go func() {
		live, most := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for {
			metrics.Read(live)
			most = max(most, live[0].Value.Uint64())
			select {
			case <-done:
				peak <- most
				return
			case <-time.After(20 * time.Millisecond):
			}
		}
	}()
	s, err := timedDrain(ctx, d.lab, q, messages)
	close(done)
	s.heap = float64(<-peak) / (1 << 20)
	return s, err
}

// timedDrain times a consumer from its start until its last ack is in the database.
func timedDrain(ctx context.Context, l *lab, c consumer, messages int) (sample, error) {
	var (
		run     *consumption
		handled atomic.Int64
		every   = int64(max(1, messages/timelinePoints))
		reached = make([]time.Duration, int64(messages)/every+1)
	)
	s, err := l.timed(ctx, messages, func() error {
		start := time.Now()
		run = startConsuming(ctx, c, messages, func([]byte) {
			if n := handled.Add(1); n%every == 0 && n <= int64(messages) {
				reached[n/every] = time.Since(start)
			}
		})
		return run.wait()
	})
	if run != nil {
		err = errors.Join(err, run.stop())
	}
	for i := 1; i < len(reached) && err == nil; i++ {
		s.timeline = append(s.timeline, point{reached[i].Seconds(), float64(every) / max(time.Microsecond, reached[i]-reached[i-1]).Seconds()})
	}
	return s, err
}

// latency sends messages 10 to 30 ms apart, and times each from just before its COMMIT.
func latency(ctx context.Context, d *database, q queue, messages int) (s sample, err error) {
	start, sent, handled := time.Now(), make([]time.Duration, messages), make([]time.Duration, messages)
	run := startConsuming(ctx, q, messages, func(payload []byte) { handled[numberOf(payload)] = time.Since(start) })
	defer func() { err = errors.Join(err, run.stop()) }()
	gaps := rand.New(rand.NewPCG(1, 2))
	for n := range messages {
		time.Sleep(10*time.Millisecond + time.Duration(gaps.Int64N(int64(20*time.Millisecond))))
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
