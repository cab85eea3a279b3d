package publish

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/split"
)

// EventType stands for each message's type in [Config.Destination].
const EventType = "{event_type}"

const (
	longestWait = 10 * time.Second
	// lanesAtOnce bounds the calls of the broker that one batch has under way.
	lanesAtOnce = 16
)

// Config sets up a [Publisher]. It needs Destination or Route.
type Config struct {
	// Destination is the topic or stream. With [EventType] in it, as in
	// "shop.{event_type}", each event type has its own.
	Destination string
	// Route, if set, picks a message's destination. Where it returns "", Destination applies.
	Route func(outbox.Message) string
	// Ordered gives the broker each message's key as an ordering key. Set it
	// together with [outbox.Config.Ordered].
	Ordered bool
	// Timeout bounds each call of the broker. After one that runs out of time, the
	// calls carry fewer messages until they are quick again. The default is 10 s.
	Timeout time.Duration
	// Backoff spaces the tries during an outage. The default grows from 250 ms to 10 s.
	Backoff outbox.Backoff
	// Logger gets a line for each message published, with no payload and no
	// header. The default discards.
	Logger *slog.Logger
}

// Publisher is an [outbox.Handler]. It is safe for concurrent use.
type Publisher struct {
	broker Broker
	cfg    Config
	// outages counts the batches that have met an outage since the last success.
	outages atomic.Int32
	limit   split.Limit
}

// New returns a handler that sends to broker.
func New(broker Broker, cfg Config) (*Publisher, error) {
	if broker == nil || cfg.Destination == "" && cfg.Route == nil {
		return nil, errors.New("publish: a broker is required, and a Destination or a Route")
	}
	cfg.Timeout = cmp.Or(max(cfg.Timeout, 0), 10*time.Second)
	if cfg.Backoff == nil {
		cfg.Backoff = outbox.Exponential{Initial: 250 * time.Millisecond, Cap: longestWait}.Delay
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("component", "publish")
	return &Publisher{broker: broker, cfg: cfg}, nil
}

// Handle implements [outbox.Handler].
func (p *Publisher) Handle(ctx context.Context, batch []outbox.Delivery) error {
	c := &call{Publisher: p, destinations: make(map[string]string, len(batch)), results: outbox.Results{}}
	var group errgroup.Group
	group.SetLimit(lanesAtOnce)
	for _, lane := range c.lanes(batch) {
		group.Go(func() error {
			results := split.Send(lane, c.fit, func(part []outbox.Delivery) error { return c.publish(ctx, part) })
			c.mu.Lock()
			defer c.mu.Unlock()
			maps.Copy(c.results, results)
			return nil
		})
	}
	_ = group.Wait() // The errors are in the results.
	return split.Err(c.results)
}

// call is the work on one batch.
type call struct {
	*Publisher
	destinations map[string]string

	mu      sync.Mutex
	results outbox.Results
	outage  error
}

// lanes groups the messages that must be sent one after another: those of an
// ordering key, or else those of a destination.
func (c *call) lanes(batch []outbox.Delivery) (lanes [][]outbox.Delivery) {
	type name struct{ key, destination string }
	index := map[name]int{}
	for _, d := range batch {
		c.destinations[d.ID] = c.destination(d.Message)
		lane := name{key: c.orderingKey(d)}
		if lane.key == "" {
			lane.destination = c.destinations[d.ID]
		}
		if _, ok := index[lane]; !ok {
			index[lane], lanes = len(lanes), append(lanes, nil)
		}
		lanes[index[lane]] = append(lanes[index[lane]], d)
	}
	return lanes
}

func (p *Publisher) orderingKey(d outbox.Delivery) string {
	if p.cfg.Ordered {
		return valid(d.Key)
	}
	return ""
}

// destination returns "" for a message that has none.
func (p *Publisher) destination(m outbox.Message) string {
	if p.cfg.Route != nil {
		if destination := p.cfg.Route(m); destination != "" {
			return destination
		}
	}
	if m.Type == "" && strings.Contains(p.cfg.Destination, EventType) {
		return ""
	}
	return strings.ReplaceAll(p.cfg.Destination, EventType, m.Type)
}

// fit counts the messages of a lane's next part, which all have one destination.
func (c *call) fit(left []outbox.Delivery) int {
	n := c.limit.Fit(left)
	for i, d := range left[:n] {
		if c.destinations[d.ID] != c.destinations[left[0].ID] {
			return i
		}
	}
	return n
}

// publish makes one call of the broker, and gives its error the form that split.Send takes.
func (c *call) publish(ctx context.Context, run []outbox.Delivery) error {
	c.mu.Lock()
	outage := c.outage
	c.mu.Unlock()
	if outage != nil {
		return outage
	}
	batch := Batch{Destination: c.destinations[run[0].ID], OrderingKey: c.orderingKey(run[0])}
	if batch.Destination == "" {
		return split.RefusedError{Cause: outbox.WithCode("no_destination", fmt.Errorf("the event type %q has no destination", run[0].Type))}
	}
	for _, d := range run {
		batch.Messages = append(batch.Messages, Message{ID: valid(d.ID), Key: valid(d.Key), Body: d.Payload, Attributes: attributes(d)})
	}
	start := time.Now()
	err := c.tryBroker(ctx, batch)
	if took := time.Since(start); err == nil {
		c.limit.Delivered(run, took, c.cfg.Timeout)
	} else if took >= c.cfg.Timeout || errors.Is(ctx.Err(), context.DeadlineExceeded) {
		c.limit.TimedOut(run)
	}
	c.log(ctx, batch, err)
	// No message is to blame for a destination that all of them share.
	shared := errors.Is(err, ErrDestination) && c.cfg.Route == nil && batch.Destination == c.cfg.Destination
	switch {
	case err == nil:
		c.outages.Store(0)
		return nil
	case errors.Is(ctx.Err(), context.Canceled), errors.Is(err, errPanicked):
		return err // But a deadline, such as the worker's HandlerTimeout, is a broker that is slow or silent.
	case shared: // It counts as an outage.
	case errors.Is(err, ErrRejected):
		return split.RefusedError{Cause: outbox.WithCode("rejected", err)}
	case errors.Is(err, ErrDestination):
		return outbox.Defer(longestWait, outbox.WithCode("bad_destination", err))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage == nil {
		c.outage = outbox.Pause(c.cfg.Backoff(int(c.outages.Add(1))), outbox.WithCode("broker_unavailable", err))
	}
	return c.outage
}

var errPanicked = outbox.WithCode(outbox.CodePanic, errors.New("the broker panicked"))

// tryBroker recovers, since the worker cannot do so for a lane's goroutine.
func (p *Publisher) tryBroker(ctx context.Context, batch Batch) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = fmt.Errorf("%w: %v", errPanicked, value)
		}
	}()
	ctx, cancel := context.WithTimeout(ctx, p.cfg.Timeout)
	defer cancel()
	return p.broker.Publish(ctx, batch)
}
