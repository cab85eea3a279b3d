package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/oncall"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// Topics is the settings of the operator's commands.
type Topics struct {
	Database     Database `embed:""`
	Topic        string   `setting:"OUTBOX_TOPIC" name:"outbox-topic" aliases:"topic" help:"The topic. The default is every topic."`
	Subscription string   `setting:"OUTBOX_SUBSCRIPTION" name:"outbox-subscription" aliases:"subscription" help:"The subscription, or - for the default one. Without it, a listing covers all, and an action the default one."`
}

// Check implements cli.Checker.
func (t *Topics) Check(p *cli.Problems) {
	t.Database.Check(p)
	checkName(p, "OUTBOX_TOPIC", t.Topic)
	checkName(p, "OUTBOX_SUBSCRIPTION", t.Subscription)
}

// each visits the subscription that is named, or else every one, of the topic that is named,
// or else of every topic. Those of forward and publish come first, even if they are empty.
func (t Topics) each(ctx context.Context, console Console, visit func(outbox.Admin, outbox.Subscription) error) error {
	return t.Database.existing(ctx, console, func(store outboxStore) error {
		topics := []string{t.Topic}
		if t.Topic == "" {
			stored, err := outbox.Topics(ctx, store)
			if err != nil {
				return err
			}
			others := slices.DeleteFunc(stored, isOwnTopic)
			topics = append([]string{forwardTopic, publishTopic}, others...)
		}
		found := false
		for _, topic := range topics {
			all, err := oncall.Subscriptions(ctx, store, topic)
			if err != nil {
				return err
			}
			for _, s := range all {
				if t.Subscription != "" && s.Name != oncall.Name(t.Subscription) {
					continue
				}
				if found, err = true, visit(store.Subscription(s.Name), s); err != nil {
					return err
				}
			}
		}
		if !found {
			return fmt.Errorf("there is no subscription %q there (see outbox-relay subscriptions)", t.Subscription)
		}
		return nil
	})
}

type statusCommand struct {
	Topics `embed:""`
}

func (c *statusCommand) Run(ctx context.Context, console Console) error {
	rows := table{{"TOPIC", "SUBSCRIPTION", "PENDING", "CLAIMED", "HELD", "DEAD", "OLDEST PENDING", "LAST SUCCESS", "LAST ERROR", "SCHEDULED"}}
	scheduled := 0
	err := c.each(ctx, console, func(store outbox.Admin, of outbox.Subscription) error {
		s, err := store.Stats(ctx, of.Topic)
		scheduled += s.Scheduled
		rows = append(rows, []any{of.Topic, of.Name, s.Backlog(), s.Claimed, s.Held, s.Dead, s.OldestPendingAge.Round(time.Second), s.LastSuccessAt, s.LastErrorAt, s.Scheduled})
		return err
	})
	if err != nil {
		return err
	}
	for i := 0; scheduled == 0 && i < len(rows); i++ { // Most outboxes have none, and the table is wide already.
		rows[i] = rows[i][:len(rows[i])-1]
	}
	return rows.printBySubscription(console.Out)
}

// Listing is the settings of the commands that list messages.
type Listing struct {
	Topics `embed:""`
	Key    string `help:"Only this partition key."`
	Type   string `help:"Only this event type."`
	Since  string `help:"Only those stored since a date, a time, or an age such as 2h."`
	Limit  int    `default:"100" help:"The most messages to list for each subscription, oldest first."`

	since time.Time
}

// Check implements cli.Checker.
func (l *Listing) Check(p *cli.Problems) {
	l.Topics.Check(p)
	l.since = parseSince(p, "--since", l.Since)
	if l.Limit < 1 {
		p.Add("--limit", "must be at least 1")
	}
}

// print writes the headings and a row for each message that has the status, or else none.
func (l *Listing) print(ctx context.Context, console Console, status outbox.Status, none string, headings []any, row func(outbox.Entry) []any) error {
	rows, more := table{headings}, false
	err := l.each(ctx, console, func(store outbox.Admin, s outbox.Subscription) error {
		query := outbox.Query{Status: status, Key: l.Key, Type: l.Type, Since: l.since, OmitPayload: true}
		for left := l.Limit; left > 0; {
			query.Limit = min(left, outbox.MaxPageSize)
			page, err := store.List(ctx, s.Topic, query)
			for _, e := range page.Entries {
				rows = append(rows, append([]any{s.Topic, s.Name}, row(e)...))
			}
			if left, query.Cursor = left-len(page.Entries), page.Next; err != nil || page.Next == "" {
				return err
			}
		}
		more = true
		return nil
	})
	switch {
	case err != nil:
	case len(rows) == 1:
		_, err = fmt.Fprintln(console.Out, none)
	default:
		if err = rows.printBySubscription(console.Out); err == nil && more {
			_, err = fmt.Fprintln(console.Log, "There are more: raise --limit.")
		}
	}
	return err
}

type dlqCommand struct {
	Listing `embed:""`
}

func (c *dlqCommand) Run(ctx context.Context, console Console) error {
	return c.print(ctx, console, outbox.StatusDead, "No message is dead.",
		[]any{"TOPIC", "SUBSCRIPTION", "ID", "TYPE", "KEY", "ATTEMPTS", "DEAD SINCE", "REASON", "LAST ERROR"},
		func(e outbox.Entry) []any {
			return []any{e.ID, e.Type, e.Key, e.Attempts, e.ChangedAt, e.Reason, e.LastError}
		})
}

type listCommand struct {
	Listing `embed:""`
	Status  string `default:"" enum:",pending,claimed,held,dlq,dead,acked" help:"Only this status: pending, claimed, held, dlq or acked."`
}

func (c *listCommand) Run(ctx context.Context, console Console) error {
	status := outbox.Status(c.Status)
	if c.Status == "dead" {
		status = outbox.StatusDead
	}
	return c.print(ctx, console, status, "No message matches.",
		[]any{"TOPIC", "SUBSCRIPTION", "ID", "TYPE", "KEY", "STATUS", "ATTEMPTS", "SINCE", "DUE", "REASON", "LAST ERROR"},
		func(e outbox.Entry) []any {
			return []any{e.ID, e.Type, e.Key, e.Status, e.Attempts, e.ChangedAt, e.DueAt, e.Reason, e.LastError}
		})
}

type topicsCommand struct {
	Database `embed:""`
}

func (c *topicsCommand) Run(ctx context.Context, console Console) error {
	return c.existing(ctx, console, func(store outboxStore) error {
		topics, err := outbox.Topics(ctx, store)
		var rows table
		for _, topic := range topics {
			rows = append(rows, []any{topic})
		}
		return errors.Join(err, rows.print(console.Out))
	})
}
