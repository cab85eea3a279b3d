package outbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"
)

// MaxBatchSize is the largest [Config.BatchSize].
const MaxBatchSize = 10_000

// Config sets up a [Worker]. Only Topic and Handler are required.
type Config struct {
	// Topic is the topic to deliver.
	Topic string
	// Subscription names the consumer that this worker belongs to. Workers with one name share the
	// messages, and each name gets them all. The default is the topic's default subscription.
	Subscription string
	// Since and Types are those of the [Subscription], if this worker is the one to create it. A worker
	// whose Types are set and differ from its subscription's is refused.
	Since time.Time
	Types []string
	// Handler delivers its messages.
	Handler Handler
	// Middleware wraps the handler, the first outermost.
	Middleware []Middleware
	// HandlerTimeout ends the context of each call of the handler. The default is none, and
	// [Worker.Health] then reports a call that has run for two leases.
	HandlerTimeout time.Duration

	// BatchSize is the most messages in one call of the handler. The default is 100.
	BatchSize int
	// BatchBytes is the most bytes of payloads and headers in one call, so a worker
	// holds at most four times Concurrency times this in memory. The default is 8 MiB.
	BatchBytes int
	// Concurrency is the most calls of the handler at once. The default is 4. While calls are
	// quicker than a few claims, the worker claims as many batches again, and gives back any that waits over 100 ms.
	Concurrency int
	// PerKey gives each call the messages of one key, or one message that has none.
	// Keys of one priority take turns.
	PerKey bool
	// Ordered delivers each key's messages in the order of their enqueueing. One
	// that is delayed, held or dead keeps back those behind it, and after a key's
	// first failure in a batch its later messages go back unspent, whatever the
	// handler said of them. It holds for every worker of the subscription from
	// then on, until [Admin.Subscribe] turns it off.
	Ordered bool
	// KeyRate is the most messages of one key that start in any period, across all the subscription's workers.
	// Retries count too. Other keys do not wait, and messages with no key have no limit. The rate of the worker
	// that started last holds for all, until none has asked for one for three minutes. The default is no limit.
	// A message counts until one period after its batch ends, so the limit also holds as a receiver sees it.
	KeyRate Rate

	// MaxAttempts is how many failures make a message dead. The default is 10.
	MaxAttempts int
	// Backoff spaces the attempts. The default is that of a zero [Exponential].
	Backoff Backoff
	// Lease is the longest that a crash delays a message. It is renewed while the
	// handler runs, so it does not bound that. The default is 30 s.
	Lease time.Duration
	// PollInterval is how often an idle worker looks for messages that did not
	// wake it, such as those inserted by plain SQL. The default is 1 s.
	PollInterval time.Duration
	// Grace is how long a stopping worker lets its handlers run. The default is 10 s.
	Grace time.Duration
	// Retention has the worker delete the topic's old messages, for which the store
	// must be an [Admin]. The default keeps them for ever.
	Retention Retention

	// AfterBatch, if set, is called once a batch's outcomes are in the store, or
	// could not be put there. Calls may overlap. Its context is not cancelled by a
	// stop or a lost lease, and ends after Lease. A batch in which [Each] takes over a
	// second for one message may be reported in two parts.
	AfterBatch func(ctx context.Context, report Report)
	// Observer receives the figures for metrics.
	Observer Observer
	// ID is shown as [Entry.ClaimedBy], and need not be unique. The default is random.
	ID string
	// Logger gets no payload and no header. The default passes warnings and errors to [slog.Default].
	Logger *slog.Logger
	// Now is the clock of [DeferUntil], [Pause] and latencies. The default is [time.Now].
	Now func() time.Time
}

// Report tells [Config.AfterBatch] how a batch ended.
type Report struct {
	// Batch is what the handler was given.
	Batch []Delivery
	// Outcomes holds the outcome of each message in Batch. It is [StatusClaimed] for one that a stopping worker has left running.
	Outcomes []Outcome
	// Err is set if the store did not confirm the outcomes. It may still have
	// recorded them, if only its reply was lost.
	Err error
}

func (c Config) validate() error {
	switch {
	case c.Topic == "":
		return errors.New("the topic is empty")
	case c.Handler == nil:
		return errors.New("the handler is nil")
	case min(c.BatchSize, c.BatchBytes, c.Concurrency, c.MaxAttempts) < 0:
		return errors.New("none of BatchSize, BatchBytes, Concurrency and MaxAttempts may be negative")
	case min(c.Lease, c.PollInterval, c.Grace, c.HandlerTimeout, c.Retention.Acked, c.Retention.Dead, c.Retention.Held) < 0:
		return errors.New("none of Lease, PollInterval, Grace, HandlerTimeout and Retention may be negative")
	case c.HandlerTimeout > 0 && c.HandlerTimeout < time.Millisecond:
		return fmt.Errorf("a HandlerTimeout of %v is too short: it is a time.Duration, not seconds", c.HandlerTimeout)
	case c.Retention.shortest() > 0 && c.Retention.shortest() < time.Millisecond:
		return fmt.Errorf("a Retention of %v is too short: it is a time.Duration, not days", c.Retention.shortest())
	case slices.ContainsFunc(c.Middleware, func(m Middleware) bool { return m == nil }):
		return errors.New("a middleware is nil")
	case c.Lease > 0 && c.Lease < time.Millisecond:
		return fmt.Errorf("a Lease of %v is too short to renew: it is a time.Duration, not seconds", c.Lease)
	case c.BatchSize > MaxBatchSize:
		return fmt.Errorf("a BatchSize of %d is over the limit of %d", c.BatchSize, MaxBatchSize)
	case c.KeyRate != (Rate{}) && c.KeyRate.check() != nil:
		return fmt.Errorf("the KeyRate is wrong: %w", c.KeyRate.check())
	}
	return errors.Join(Subscription{Topic: c.Topic, Name: c.Subscription, Since: c.Since, Types: c.Types}.Validate(), checkName("worker's id", c.ID))
}

func (c Config) withDefaults() Config {
	c.BatchSize = positiveOr(c.BatchSize, 100)
	c.BatchBytes = positiveOr(c.BatchBytes, 8<<20)
	c.Concurrency = positiveOr(c.Concurrency, 4)
	c.MaxAttempts = positiveOr(c.MaxAttempts, 10)
	c.Lease = positiveOr(c.Lease, 30*time.Second)
	c.PollInterval = positiveOr(c.PollInterval, time.Second)
	c.Grace = positiveOr(c.Grace, 10*time.Second)
	if c.Backoff == nil {
		c.Backoff = Exponential{}.Delay
	}
	if c.ID == "" {
		c.ID = rand.Text()
	}
	if c.Logger == nil {
		c.Logger = slog.New(warnings{slog.Default().Handler()})
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}

// warnings is a log's handler that drops what is less than a warning.
type warnings struct{ slog.Handler }

func (w warnings) Enabled(ctx context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && w.Handler.Enabled(ctx, level)
}

func (w warnings) WithAttrs(attrs []slog.Attr) slog.Handler {
	return warnings{w.Handler.WithAttrs(attrs)}
}
func (w warnings) WithGroup(name string) slog.Handler { return warnings{w.Handler.WithGroup(name)} }
