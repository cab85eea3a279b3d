package driver

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
)

// Store is an [outbox.Store] and an [outbox.Admin] on a [Log]. It is safe for concurrent use.
type Store struct {
	log Log
	// subscription is the one that the operator's calls are about.
	subscription string
	groups       *sync.Map // From an address to its *group.
}

var (
	_ outbox.Store = (*Store)(nil)
	_ outbox.Admin = (*Store)(nil)
)

// New returns a store that keeps everything in log.
func New(log Log) *Store { return &Store{log: log, groups: new(sync.Map)} }

// address names a subscription.
type address struct{ topic, subscription string }

func (a address) check() error {
	if !text.Storable(a.topic) || !text.Storable(a.subscription) || len(a.subscription) > outbox.MaxNameSize {
		return fmt.Errorf("%w: the topic or the subscription holds a NUL, is not UTF-8, or is over %d bytes", outbox.ErrInvalidQuery, outbox.MaxNameSize)
	}
	return nil
}

// A call is a claim or a finish that waits for a commit.
type call struct {
	// A claim has a request, and gets a result.
	request *outbox.ClaimRequest
	result  outbox.Claim
	// tries counts the transactions in which this claim has found only messages that cannot go.
	tries int

	// A finish has a lease and its outcomes, and gets what it has ended.
	lease    outbox.Lease
	outcomes []outbox.Outcome
	ended    *lease

	err  error
	done chan struct{}
}

// errLeaderLeft ends a call whose transaction was cut short by another caller's context.
var errLeaderLeft = errors.New("the caller that led the transaction gave up")

// A group is this process's calls on one subscription. They would wait for each other's
// locks, so one caller at a time leads, and commits all the calls that are ready.
type group struct {
	leader chan struct{}
	// skimming belongs to the leader. It says that little of what was last read from the log went out.
	skimming bool

	mu      sync.Mutex
	waiting []*call
}

// leave takes a call out of the group, and reports whether it was still waiting.
func (g *group) leave(c *call) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	before := len(g.waiting)
	g.waiting = slices.DeleteFunc(g.waiting, func(other *call) bool { return other == c })
	return len(g.waiting) < before
}

func (g *group) takeAll() (calls []*call) {
	g.mu.Lock()
	defer g.mu.Unlock()
	calls, g.waiting = g.waiting, nil
	return calls
}

// submit returns once the call has been committed, by this caller or by another.
func (s *Store) submit(ctx context.Context, at address, c *call) error {
	if err := errors.Join(ctx.Err(), at.check()); err != nil {
		return err
	}
	found, ok := s.groups.Load(at)
	if !ok {
		found, _ = s.groups.LoadOrStore(at, &group{leader: make(chan struct{}, 1)})
	}
	for {
		if err := s.join(ctx, at, found.(*group), c); !errors.Is(err, errLeaderLeft) {
			return err
		}
		c.err, c.result = nil, outbox.Claim{}
	}
}

// join puts a call in the group's next transaction, and leads that if nobody else does.
func (s *Store) join(ctx context.Context, at address, g *group, c *call) error {
	c.done = make(chan struct{})
	g.mu.Lock()
	g.waiting = append(g.waiting, c)
	g.mu.Unlock()

	select {
	case <-c.done:
	case <-ctx.Done():
		g.leave(c)
		return ctx.Err()
	case g.leader <- struct{}{}:
		defer func() { <-g.leader }()
		select {
		case <-c.done:
		default:
			s.lead(ctx, at, g, c)
		}
	}
	return c.err
}

// lead gathers the calls only once it holds the subscription, which gives those that are nearly ready time to join.
func (s *Store) lead(ctx context.Context, at address, g *group, own *call) {
	var calls []*call
	err := s.deliver(ctx, at, func(ctx context.Context, t *change) error {
		calls = g.takeAll()
		var claims, finishes []*call
		for _, c := range calls {
			if c.request != nil {
				claims = append(claims, c)
			} else {
				finishes = append(finishes, c)
			}
		}
		if err := t.finish(ctx, finishes); err != nil || len(claims) == 0 {
			return err
		}
		return t.claim(ctx, claims, &g.skimming)
	})
	if g.leave(own) {
		calls = append(calls, own)
	}
	for _, c := range calls {
		if err != nil && ctx.Err() != nil && c != own {
			c.err = errLeaderLeft
		} else if err != nil {
			c.err = err
		}
		close(c.done)
	}
}

// deliver runs f in a worker's transaction. One that may create the subscription waits for the topic's operators,
// since a cleanup or a discard that has not seen it would delete messages that it goes on to claim.
func (s *Store) deliver(ctx context.Context, at address, f func(context.Context, *change) error) error {
	var exists bool
	err := s.change(ctx, at, Deliver, func(ctx context.Context, t *change) error {
		if exists = t.exists(); !exists {
			return nil
		}
		return f(ctx, t)
	})
	if err != nil || exists {
		return err
	}
	return s.change(ctx, at, Operate, f)
}

// Claim implements [outbox.Store].
func (s *Store) Claim(ctx context.Context, req outbox.ClaimRequest) (outbox.Claim, error) {
	if req.Limit <= 0 || req.TTL <= 0 || req.MaxAttempts <= 0 {
		return outbox.Claim{}, errors.New("a claim needs a positive Limit, TTL and MaxAttempts")
	}
	began := time.Now()
	for tries := 0; ; {
		c := &call{request: &req, tries: tries}
		if err := s.submit(ctx, address{req.Topic, req.Subscription}, c); err != nil {
			return outbox.Claim{}, fmt.Errorf("claim from %s: %w", req.Topic, err)
		}
		// To run into the deadline would look like a database that is down, so it stops half way there.
		if deadline, ok := ctx.Deadline(); !c.result.More || ok && time.Until(deadline) < time.Since(began) {
			return c.result, nil
		}
		tries = c.tries
	}
}

// Finish implements [outbox.Store].
func (s *Store) Finish(ctx context.Context, lease outbox.Lease, outcomes []outbox.Outcome) error {
	if len(outcomes) != len(lease.Entries) {
		return fmt.Errorf("%d outcomes were given for %d messages", len(outcomes), len(lease.Entries))
	}
	for i := range outcomes {
		if status := outcomes[i].Status; !slices.Contains(statuses, status) {
			return fmt.Errorf("an outcome cannot have the status %q", status)
		}
	}
	if len(outcomes) > 0 && !slices.ContainsFunc(outcomes, func(o outbox.Outcome) bool { return !stays(o) }) {
		return errors.New("the outcomes leave every message claimed")
	}
	c := &call{lease: lease, outcomes: outcomes}
	if err := s.submit(ctx, address{lease.Topic, lease.Subscription}, c); err != nil {
		return err
	}
	for i := range c.ended.acked {
		outcomes[i] = outbox.Outcome{Status: outbox.StatusAcked}
	}
	return nil
}

// leaseID returns the id with which a token begins, or 0, which no lease has.
func leaseID(token string) int64 {
	number, _, _ := strings.Cut(token, ".")
	id, _ := strconv.ParseInt(number, 10, 64)
	return id
}

// Renew implements [outbox.Store].
func (s *Store) Renew(ctx context.Context, lease outbox.Lease, ttl time.Duration) error {
	held, err := s.log.Renew(ctx, lease.Topic, lease.Subscription, leaseID(lease.Token), lease.Token, ttl)
	if err == nil && !held {
		return outbox.ErrLeaseLost
	}
	return err
}

// Watch implements [outbox.Store].
func (s *Store) Watch(ctx context.Context, topic string, wake func()) error {
	return s.log.Watch(ctx, topic, wake)
}
