package outbox

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"time"
)

// MaxBatchSize is the largest [Config.BatchSize].
const MaxBatchSize = 10_000

// Config sets up a [Worker]. Only Topic and Handler are required.
type Config struct {
	// Topic is the topic to deliver.
	Topic string
	// Handler delivers its messages.
	Handler Handler

	// BatchSize is the most messages in one call of the handler. The default is 100.
	BatchSize int
	// Concurrency is the most calls of the handler at once. The default is 4.
	Concurrency int
	// PerKey gives each call the messages of one key, or one message that has none.
	PerKey bool
	// Ordered delivers each key's messages in the order of their enqueueing. One
	// that is delayed, held or dead keeps back those behind it, and after a key's
	// first failure in a batch its later messages go back unspent, whatever the
	// handler said of them. All workers of a topic should agree on it.
	Ordered bool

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

	// AfterBatch, if set, is called once a batch's outcomes are in the store, or
	// could not be put there. Calls may overlap. Its context is not cancelled by a
	// stop or a lost lease, and ends after Lease.
	AfterBatch func(ctx context.Context, report Report)
	// Observer receives the figures for metrics.
	Observer Observer
	// ID is shown as [Entry.ClaimedBy], and need not be unique. The default is random.
	ID string
	// Logger gets no payload and no header. The default discards.
	Logger *slog.Logger
	// Now is the clock of [DeferUntil], [Pause] and latencies. The default is [time.Now].
	Now func() time.Time
}

// Report tells [Config.AfterBatch] how a batch ended.
type Report struct {
	// Batch is what the handler was given.
	Batch []Delivery
	// Outcomes holds the outcome of each message in Batch.
	Outcomes []Outcome
	// Err is set if the store did not confirm the outcomes. It may still have
	// recorded them, if only its reply was lost.
	Err error
}

// Observer is a set of optional functions, called after each call of the
// handler. Calls may overlap.
type Observer struct {
	// Succeeded counts the messages that the handler delivered.
	Succeeded func(messages int)
	// Failed counts the messages for which it returned an error of any kind.
	Failed func(messages int)
	// BatchLatency is how long it ran.
	BatchLatency func(latency time.Duration)
}

func (o Observer) observe(outcomes []Outcome, latency time.Duration) {
	var succeeded, failed int
	for _, outcome := range outcomes {
		if outcome.Status == StatusAcked {
			succeeded++
		} else if outcome.Spent || outcome.Error != "" {
			failed++
		}
	}
	if o.Succeeded != nil && succeeded > 0 {
		o.Succeeded(succeeded)
	}
	if o.Failed != nil && failed > 0 {
		o.Failed(failed)
	}
	if o.BatchLatency != nil {
		o.BatchLatency(latency)
	}
}

func (c Config) validate() error {
	switch {
	case c.Topic == "":
		return errors.New("the topic is empty")
	case c.Handler == nil:
		return errors.New("the handler is nil")
	case min(c.BatchSize, c.Concurrency, c.MaxAttempts) < 0:
		return errors.New("none of BatchSize, Concurrency and MaxAttempts may be negative")
	case min(c.Lease, c.PollInterval, c.Grace) < 0:
		return errors.New("none of Lease, PollInterval and Grace may be negative")
	case c.Lease > 0 && c.Lease < time.Millisecond:
		return fmt.Errorf("a Lease of %v is too short to renew: it is a time.Duration, not seconds", c.Lease)
	case c.BatchSize > MaxBatchSize:
		return fmt.Errorf("a BatchSize of %d is over the limit of %d", c.BatchSize, MaxBatchSize)
	}
	return errors.Join(checkName("topic", c.Topic), checkName("worker's id", c.ID))
}

func (c Config) withDefaults() Config {
	c.BatchSize = positiveOr(c.BatchSize, 100)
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
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if c.Now == nil {
		c.Now = time.Now
	}
	return c
}
