package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

type subscriptionsCommand struct {
	Topics `embed:""`
}

func (c *subscriptionsCommand) Run(ctx context.Context, console Console) error {
	rows := table{{"TOPIC", "SUBSCRIPTION", "PENDING", "CLAIMED", "HELD", "DEAD", "LAST CLAIM", "WORKERS", "ORDERED", "SINCE", "TYPES"}}
	err := c.each(ctx, console, func(store outbox.Admin, s outbox.Subscription) error {
		if s.CreatedAt.IsZero() {
			return nil
		}
		workers := "idle"
		if now := time.Now(); oncall.InUse(s, now) {
			workers = "active"
		} else if oncall.Abandoned(s, now) {
			workers = "ABANDONED"
		}
		n, err := store.Stats(ctx, s.Topic)
		rows = append(rows, []any{s.Topic, s.Name, n.Pending, n.Claimed, n.Held, n.Dead, s.LastClaimAt, workers, s.Ordered, s.Since, strings.Join(s.Types, ",")})
		return err
	})
	switch {
	case err != nil:
		return err
	case len(rows) == 1:
		_, err = fmt.Fprintln(console.Out, "There is no subscription. A topic that has no message is listed only if --topic names it.")
		return err
	}
	return rows.print(console.Out)
}

// OneSubscription is the arguments that name a subscription. They are not settings, so
// that the environment of a relay cannot choose what a command changes.
type OneSubscription struct {
	Database `embed:""`
	Topic    string `arg:"" help:"The topic."`
	Name     string `arg:"" help:"The subscription's name, or - for the default one."`
}

// Check implements cli.Checker.
func (o *OneSubscription) Check(p *cli.Problems) {
	o.Database.Check(p)
	o.Topic, o.Name = strings.TrimSpace(o.Topic), strings.TrimSpace(o.Name)
	if o.Topic == "" || o.Name == "" {
		p.Add("the command", "needs a topic and a name, which is - for the default subscription")
	}
}

// find returns the subscription, which has only its topic and name if it does not exist.
func (o *OneSubscription) find(ctx context.Context, store outbox.Admin) (s outbox.Subscription, exists bool, err error) {
	all, err := store.Subscriptions(ctx, o.Topic)
	if i := slices.IndexFunc(all, func(s outbox.Subscription) bool { return s.Name == oncall.Name(o.Name) }); i >= 0 {
		return all[i], true, nil
	}
	return outbox.Subscription{Topic: o.Topic, Name: oncall.Name(o.Name)}, false, err
}

// subscribeCommand changes only what its flags name.
type subscribeCommand struct {
	OneSubscription `embed:""`
	Since           string  `help:"Where a new subscription starts: a date, a time, an age such as 7d, or now. The default is the oldest message kept."`
	Types           *string `xor:"types" help:"Take only these event types, with commas between."`
	AllTypes        bool    `xor:"types" help:"Take every event type."`
	Ordered         *bool   `negatable:"" help:"Deliver each key's messages in order, or stop doing so."`

	since time.Time
	types []string
}

func (c *subscribeCommand) Check(p *cli.Problems) {
	c.OneSubscription.Check(p)
	c.since = parseSince(p, "--since", c.Since)
	if c.Types != nil {
		if c.types = parseTypes(p, "--types", *c.Types); *c.Types == "" {
			p.Add("--types", "names no type: to take them all, give --all-types")
		}
	}
}

func (c *subscribeCommand) Run(ctx context.Context, console Console) error {
	err := c.existing(ctx, console, func(store outboxStore) error {
		s, exists, err := c.find(ctx, store)
		switch {
		case err != nil:
			return err
		case !exists:
			s.Since = c.since
		case !c.since.IsZero() && !c.since.Equal(s.Since):
			return errors.New("the subscription exists, and its start cannot be changed: replay --since delivers again what it has had, and unsubscribe lets it begin anew")
		}
		if c.Types != nil || c.AllTypes {
			s.Types = c.types
		}
		if c.Ordered != nil {
			s.Ordered = *c.Ordered
		}
		return store.Subscribe(ctx, s)
	})
	if err != nil {
		return err
	}
	return (&subscriptionsCommand{Topics{Database: c.Database, Topic: c.Topic, Subscription: c.Name}}).Run(ctx, console)
}

type unsubscribeCommand struct {
	OneSubscription `embed:""`
	Force           bool `help:"Remove it even if it has had a worker in the last five minutes."`
}

func (c *unsubscribeCommand) Run(ctx context.Context, console Console) error {
	return c.existing(ctx, console, func(store outboxStore) error {
		s, exists, err := c.find(ctx, store)
		switch {
		case err != nil:
			return err
		case !exists:
			return fmt.Errorf("the topic %q has no subscription %q (see outbox-relay subscriptions)", c.Topic, c.Name)
		case !c.Force && oncall.InUse(s, time.Now()):
			return errors.New("the subscription has had a worker in the last five minutes: stop its workers and wait, or give --force")
		}
		n, err := store.Subscription(s.Name).Stats(ctx, s.Topic)
		if err == nil {
			err = store.Unsubscribe(ctx, s.Topic, s.Name)
		}
		if err == nil {
			_, err = fmt.Fprintf(console.Out, "Removed, with %d pending, %d claimed, %d held and %d dead messages.\n", n.Pending, n.Claimed, n.Held, n.Dead)
		}
		return err
	})
}
