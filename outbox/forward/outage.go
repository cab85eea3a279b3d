package forward

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/split"
)

// downError says that the endpoint is down, whatever is sent: there is no connection
// to it, or it has said so. Wait is its Retry-After, or 0.
type downError struct {
	error
	wait time.Duration
}

func (e downError) Unwrap() error { return e.error }

// doubtError is a failure that is usually an outage, and that a message can also
// cause: a timeout, a connection that breaks, or the answer of a gateway.
type doubtError struct{ error }

func (e doubtError) Unwrap() error { return e.error }

// call is the work on one batch.
type call struct {
	*Sender
	// failedAlone says that the last request held one message, and ended in doubt.
	failedAlone bool
	// outage, once set, is the result of all that is left.
	outage error
}

// send posts a part, and gives its error the form that split.Send takes. It answers a
// failure that is in doubt with smaller parts, and takes two messages in a row that
// fail alone for an outage.
func (c *call) send(ctx context.Context, part []outbox.Delivery) error {
	if c.outage != nil {
		return c.outage
	} else if ctx.Err() != nil {
		return outbox.ErrNotTried
	}
	start, second := time.Now(), c.failedAlone
	err := c.post(ctx, part)
	c.failedAlone = false
	if _, accepted := errors.AsType[outbox.Results](err); accepted {
		c.limit.Delivered(part, time.Since(start), c.cfg.Timeout)
		c.progress.Delivered()
		c.suspects.accepted(part)
		return err
	}
	down, isDown := errors.AsType[downError](err)
	_, inDoubt := errors.AsType[doubtError](err)
	switch {
	case errors.Is(ctx.Err(), context.Canceled), !isDown && !inDoubt:
		return err
	case down.wait > 0:
		return c.progress.Pause(down.wait, err)
	case isDown:
		return c.progress.Outage(split.Backoff, err)
	}

	c.limit.TimedOut(part)
	// After the worker's HandlerTimeout, nothing says that the request had enough time.
	outOfTime := ctx.Err() != nil
	if len(part) > 1 && !outOfTime {
		return split.ErrShrunk
	}
	guilty := len(part) == 1 && c.suspects.failed(part[0].ID) && !outOfTime
	if c.failedAlone = true; second || outOfTime {
		c.outage = c.progress.Outage(split.Backoff, err)
	}
	switch {
	case guilty:
		return outbox.Results{part[0].ID: err}
	case c.outage != nil:
		return c.outage
	}
	return outbox.Results{part[0].ID: c.progress.Defer(part[0], err)}
}

const (
	// freeFailures is how often a message may fail alone, each time after others have
	// got through, before that is taken for more than a link that comes and goes.
	freeFailures = 2
	// mostSuspects bounds the memory of messages that died, or that another process delivered.
	mostSuspects = 10_000
)

// suspects remembers the messages that have failed alone, in doubt. Only a message that
// keeps doing so while others get through is to blame, and spends attempts.
type suspects struct {
	mu sync.Mutex
	// clock counts the requests that were accepted or failed alone.
	clock, lastAccepted int
	byID                map[string]suspect
}

type suspect struct{ failedAt, failures int }

func (s *suspects) accepted(part []outbox.Delivery) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock++
	s.lastAccepted = s.clock
	for _, d := range part {
		delete(s.byID, d.ID)
	}
}

// failed records that a message has failed alone, and reports whether it is to blame.
func (s *suspects) failed(id string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byID == nil || len(s.byID) >= mostSuspects {
		s.byID = map[string]suspect{}
	}
	m := s.byID[id]
	othersPassed := s.lastAccepted > m.failedAt
	if othersPassed {
		m.failures++
	}
	s.clock++
	s.byID[id] = suspect{failedAt: s.clock, failures: m.failures}
	return othersPassed && m.failures > freeFailures
}

// putLast returns the batch with the suspects at its end, so that two of them cannot
// keep the rest from ever being tried. Where order matters, their keys move with them.
func (s *suspects) putLast(batch []outbox.Delivery) []outbox.Delivery {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byID) == 0 {
		return batch
	}
	type group struct{ key, id string }
	groupOf := func(d outbox.Delivery) group {
		if keepsOrder(d) {
			return group{key: d.Key}
		}
		return group{id: d.ID}
	}
	failedAt := map[group]int{}
	for _, d := range batch {
		failedAt[groupOf(d)] = max(failedAt[groupOf(d)], s.byID[d.ID].failedAt)
	}
	return slices.SortedStableFunc(slices.Values(batch), func(a, b outbox.Delivery) int {
		return cmp.Compare(failedAt[groupOf(a)], failedAt[groupOf(b)])
	})
}

func keepsOrder(d outbox.Delivery) bool { return !d.AnyOrder && d.Key != "" }
