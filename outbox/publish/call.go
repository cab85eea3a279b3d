package publish

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/split"
)

// lanesAtOnce bounds the calls of the broker that one batch has under way.
const lanesAtOnce = 16

var errPanicked = outbox.WithCode(outbox.CodePanic, errors.New("the broker panicked"))

// call is the work on one batch.
type call struct {
	*Publisher
	// routes has the destination of each message, by id.
	routes map[string]string

	mu      sync.Mutex
	results outbox.Results
	outage  error
}

func (c *call) run(ctx context.Context, batch []outbox.Delivery) outbox.Results {
	var group errgroup.Group
	group.SetLimit(lanesAtOnce)
	for _, messages := range c.lanes(batch) {
		group.Go(func() error {
			l := lane{call: c}
			results := split.Send(messages, c.fit, func(part []outbox.Delivery) error { return l.publish(ctx, part) })
			c.mu.Lock()
			defer c.mu.Unlock()
			maps.Copy(c.results, results)
			return nil
		})
	}
	_ = group.Wait() // The errors are in the results.
	return c.results
}

// lanes groups the messages that must be sent one after another: those of an
// ordering key, or else those of a destination.
func (c *call) lanes(batch []outbox.Delivery) (lanes [][]outbox.Delivery) {
	type name struct{ key, destination string }
	index := map[name]int{}
	for _, d := range batch {
		c.routes[d.ID] = c.destination(d.Message)
		lane := name{key: c.orderingKey(d)}
		if lane.key == "" {
			lane.destination = c.routes[d.ID]
		}
		if _, ok := index[lane]; !ok {
			index[lane], lanes = len(lanes), append(lanes, nil)
		}
		lanes[index[lane]] = append(lanes[index[lane]], d)
	}
	return lanes
}

// fit counts the messages of a lane's next part, which all have one destination.
func (c *call) fit(left []outbox.Delivery) int {
	n := c.limit.Fit(left)
	for i, d := range left[:n] {
		if c.routes[d.ID] != c.routes[left[0].ID] {
			return i
		}
	}
	return n
}

// lane sends parts of a batch one after another.
type lane struct {
	*call
	// timedOut ends the lane, since each further part might take as long.
	timedOut bool
}

// publish makes one call of the broker, and gives its error the form that split.Send takes.
func (l *lane) publish(ctx context.Context, part []outbox.Delivery) error {
	l.mu.Lock()
	outage := l.outage
	l.mu.Unlock()
	batch := Batch{Destination: l.routes[part[0].ID], OrderingKey: l.orderingKey(part[0])}
	switch {
	case outage != nil:
		return outage
	case l.timedOut:
		return outbox.ErrNotTried
	case batch.Destination == "":
		return split.RefusedError{Cause: outbox.WithCode("no_destination", fmt.Errorf("the event type %q has no destination", part[0].Type))}
	}
	if err := l.destinations.Enter(batch.Destination); err != nil {
		return l.judge(ctx, part, slices.Repeat(Results{err}, len(part)))
	}
	for _, d := range part {
		batch.Messages = append(batch.Messages, Message{
			ID: valid(d.ID), Subscription: d.Subscription, Replays: d.Replays, Key: valid(d.Key), Body: d.Payload, Attributes: attributes(d),
		})
	}
	start := time.Now()
	err := l.tryBroker(ctx, batch)
	if took := time.Since(start); err == nil {
		l.limit.Delivered(part, took, l.cfg.Timeout)
	} else if l.timedOut = took >= l.cfg.Timeout || errors.Is(ctx.Err(), context.DeadlineExceeded); l.timedOut {
		l.limit.TimedOut(part)
	}
	answers, each := errors.AsType[Results](err)
	if !each {
		answers = slices.Repeat(Results{err}, len(part))
	}
	answers = answers[:min(len(answers), len(part))]
	l.destinations.Leave(batch.Destination, destinationFailure(answers))
	l.log(ctx, batch, answers)
	if !each && len(part) > 1 && errors.Is(err, ErrRejected) && !errors.Is(err, ErrDestination) {
		return split.RefusedError{Cause: err}
	}
	return l.judge(ctx, part, answers)
}

// destinationFailure returns the error of a destination that has taken none of a call's messages.
func destinationFailure(answers Results) error {
	i := slices.IndexFunc(answers, func(err error) bool { return errors.Is(err, ErrDestination) && !errors.Is(err, ErrRejected) })
	if i < 0 || slices.Contains(answers, nil) {
		return nil
	}
	return answers[i]
}

// judge gives each message of a part the outcome that the broker's answer calls for.
func (c *call) judge(ctx context.Context, part []outbox.Delivery, answers Results) outbox.Results {
	delivered := slices.Contains(answers, nil)
	if delivered {
		c.progress.Delivered()
	}
	// No message is to blame for a destination that all of them share, and if it
	// takes none, it is as good as down.
	shared := !delivered && c.cfg.Route == nil && c.routes[part[0].ID] == c.cfg.Destination
	results := outbox.Results{}
	for _, d := range part[len(answers):] {
		results[d.ID] = outbox.ErrNotTried
	}
	for i, err := range answers {
		switch d := part[i]; {
		case err == nil:
		case errors.Is(ctx.Err(), context.Canceled), errors.Is(err, errPanicked):
			results[d.ID] = err // But a deadline, such as the worker's HandlerTimeout, is a broker that is slow or silent.
		case errors.Is(err, ErrDestination) && shared:
			results[d.ID] = c.pause(err)
		case errors.Is(err, ErrRejected):
			results[d.ID] = outbox.Permanent(outbox.WithCode("rejected", err))
		case errors.Is(err, ErrDestination):
			results[d.ID] = c.progress.Defer(d, outbox.WithCode("bad_destination", err))
		case errors.Is(err, ErrDeferred):
			results[d.ID] = c.progress.Defer(d, outbox.WithCode("broker_deferred", err))
		default:
			results[d.ID] = c.pause(err)
		}
	}
	return results
}

// pause returns the batch's outage, which err begins if there is none yet.
func (c *call) pause(err error) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.outage == nil {
		c.outage = c.progress.Outage(c.cfg.Backoff, outbox.WithCode("broker_unavailable", err))
	}
	return c.outage
}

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
