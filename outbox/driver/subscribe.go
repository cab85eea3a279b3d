package driver

import (
	"context"
	"fmt"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
)

// Subscription implements [outbox.Admin].
func (s *Store) Subscription(name string) outbox.Admin {
	return &Store{log: s.log, subscription: name, groups: s.groups}
}

func sortedTypes(types []string) []string { return slices.Compact(slices.Sorted(slices.Values(types))) }

// create sets up a subscription that does not exist. It starts before the topic's first message.
func (t *change) create(settings outbox.Subscription) {
	if t.Types, t.moved = sortedTypes(settings.Types), true; !settings.Since.IsZero() {
		t.Since = settings.Since.UnixMicro()
	}
	t.Ordered = settings.Ordered
}

func (t *change) setOrdered(ordered bool) {
	if t.Ordered != ordered {
		t.Ordered = ordered
		t.startReview()
	}
}

// admit creates the subscription for its first claim, and returns the claims that agree with it.
// One worker that asks for order gets it for all, since any other could break it.
func (t *change) admit(calls []*call) (admitted []*call) {
	for _, c := range calls {
		req := c.request
		if !t.exists() && admitted == nil {
			if t.ID != 0 && req.Resuming {
				c.err = fmt.Errorf("%w: %q has been removed, and a restart of this worker would make it anew", outbox.ErrNoSubscription, t.Name)
				continue
			}
			t.create(outbox.Subscription{Since: req.Since, Types: req.Types, Ordered: req.Ordered})
		}
		// Whichever of two lists were used, one of the workers would miss messages for good.
		if len(req.Types) > 0 && !slices.Equal(sortedTypes(req.Types), t.Types) {
			c.err = fmt.Errorf("the worker takes the types %q and its subscription takes %s: change the subscription with Subscribe, or outbox-relay subscribe",
				sortedTypes(req.Types), describeTypes(t.Types))
			continue
		}
		t.setOrdered(t.Ordered || req.Ordered)
		if !req.Resuming && req.Keep > 0 {
			t.Keep = req.Keep
		}
		if admitted = append(admitted, c); t.now-t.Claimed >= heartbeat.Microseconds() {
			t.Claimed = t.now
		}
	}
	return admitted
}

func describeTypes(types []string) string {
	if len(types) == 0 {
		return "all"
	}
	return fmt.Sprintf("%q", types)
}

// missing is the error for a subscription that does not exist.
func (r *reader) missing(ctx context.Context) error {
	names, err := r.tx.Subscriptions(ctx)
	if err != nil {
		return err
	}
	name := fmt.Sprintf("subscription %q", r.Name)
	if r.Name == "" {
		name = "default subscription"
	}
	return fmt.Errorf("%w: the topic has no %s, and those that it has are %q", outbox.ErrNoSubscription, name, names)
}

// others returns the topic's other subscriptions.
func (r *reader) others(ctx context.Context) (others []*reader, err error) {
	names, err := r.tx.Subscriptions(ctx)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.DeleteFunc(names, func(name string) bool { return name == r.Name }) {
		other, err := load(ctx, r.tx, address{r.topic, name})
		if err != nil {
			return nil, err
		}
		others = append(others, other)
	}
	return others, nil
}

// Subscriptions implements [outbox.Admin].
func (s *Store) Subscriptions(ctx context.Context, topic string) (all []outbox.Subscription, err error) {
	err = s.Subscription("").(*Store).inspect(ctx, topic, func(ctx context.Context, first *reader) error {
		readers, err := first.others(ctx)
		if first.exists() {
			readers = slices.Insert(readers, 0, first)
		}
		for _, r := range readers {
			all = append(all, outbox.Subscription{
				Topic: topic, Name: r.Name, Since: timeOf(r.Since), Types: r.Types, Ordered: r.Ordered,
				CreatedAt: timeOf(r.Created), LastClaimAt: timeOf(r.Claimed),
			})
		}
		return err
	})
	return all, err
}

// Subscribe implements [outbox.Admin].
func (s *Store) Subscribe(ctx context.Context, settings outbox.Subscription) error {
	if err := settings.Validate(); err != nil {
		return err
	}
	err := s.change(ctx, address{settings.Topic, settings.Name}, Operate, func(_ context.Context, t *change) error {
		if !t.exists() {
			t.create(settings)
		}
		t.setOrdered(settings.Ordered)
		t.Types, t.Scout, t.moved = sortedTypes(settings.Types), 0, true
		return nil
	})
	if err != nil {
		return fmt.Errorf("subscribe to %s: %w", settings.Topic, err)
	}
	s.log.Wake(ctx, settings.Topic)
	return nil
}

// Unsubscribe implements [outbox.Admin].
func (s *Store) Unsubscribe(ctx context.Context, topic, name string) error {
	at := address{topic, name}
	if err := at.check(); err != nil {
		return err
	}
	return s.log.Transact(ctx, topic, name, Operate, func(ctx context.Context, tx Tx) error {
		r, err := load(ctx, tx, at)
		switch {
		case err != nil:
			return err
		case !r.exists():
			return r.missing(ctx)
		}
		return tx.Drop(ctx, &r.Cursor)
	})
}
