package relay

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/alecthomas/kong"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// wording has, for each action, the heading of its count and the messages that it acts on.
var wording = map[outbox.Action]struct{ heading, subject string }{
	outbox.ActionCancel:  {"CANCELLED", "pending"},
	outbox.ActionRetry:   {"RETRIED", "delayed"},
	outbox.ActionReplay:  {"REPLAYED", "acked"},
	outbox.ActionRelease: {"RELEASED", "held"},
	outbox.ActionRedrive: {"REDRIVEN", "dead"},
	outbox.ActionDiscard: {"DISCARDED", "dead"},
}

// actionCommand carries out the [outbox.Action] that has the command's name.
type actionCommand struct {
	Topics `embed:""`
	IDs    []string `arg:"" optional:"" name:"id" help:"The ids of the messages."`
	Key    string   `help:"Those with this partition key."`
	Type   string   `help:"Those with this event type."`
	Reason string   `help:"Those held or dead for this reason."`
	Since  string   `help:"Those stored since a date, a time, or an age such as 2h."`
	All    bool     `help:"Every message that the command can act on."`

	since time.Time
}

func (c *actionCommand) filtered() bool {
	return c.Key != "" || c.Type != "" || c.Reason != "" || !c.since.IsZero()
}

func (c *actionCommand) Check(p *cli.Problems) {
	c.Topics.Check(p)
	c.since = parseSince(p, "--since", c.Since)
	if (c.All || c.filtered()) == (len(c.IDs) > 0) {
		p.Add("the command", "takes either ids or --all, or else any of --key, --type, --reason and --since")
	}
	for i, id := range c.IDs {
		c.IDs[i] = strings.TrimSpace(id)
	}
	c.IDs = slices.Compact(slices.Sorted(slices.Values(c.IDs)))
}

// Run fails if some of the ids named no message that the action applies to.
func (c *actionCommand) Run(ctx context.Context, console Console, line *kong.Context) error {
	action := outbox.Action(line.Selected().Name)
	final := action == outbox.ActionCancel || action == outbox.ActionDiscard || action == outbox.ActionReplay
	everything := c.All && !c.filtered() && c.Topic == ""
	if final && everything {
		return fmt.Errorf("%s --all cannot be undone, so name its topic with --topic", action)
	}
	if final && !c.since.IsZero() && c.Topic == "" {
		return fmt.Errorf("%s --since cannot be undone, so name its topic with --topic", action)
	}
	words, selection := wording[action], outbox.Selection{IDs: c.IDs, Key: c.Key, Type: c.Type, Reason: c.Reason, Since: c.since, All: c.All}
	rows, total := table{{"TOPIC", "SUBSCRIPTION", words.heading}}, 0
	err := c.each(ctx, console, func(store outbox.Admin, s outbox.Subscription) error {
		topic := s.Topic
		if s.Name != "" && c.Subscription == "" {
			return c.mention(ctx, console, store, s, action)
		}
		// Another topic may be another program's, so its dead messages are redriven only if it is named.
		if action == outbox.ActionRedrive && everything && !isOwnTopic(topic) {
			return c.mention(ctx, console, store, s, action)
		}
		defer console.progress("")
		n, err := outbox.Apply(ctx, store, topic, action, selection, func(n int) {
			console.progress(fmt.Sprintf("%s: %d %s so far", printable(topic), n, strings.ToLower(words.heading)))
		})
		rows, total = append(rows, []any{topic, s.Name, n}), total+n
		return err
	})
	if err == nil && len(rows) == 1 {
		return errors.New("there is no default subscription there: name one with --subscription (see outbox-relay subscriptions)")
	}
	if err != nil && total > 0 && !c.since.IsZero() {
		// An age would be another time by then, and so another action, which would begin afresh.
		err = fmt.Errorf("%w (to go on from there, run it again with --since %s)", err, c.since.Format(time.RFC3339Nano))
	}
	// After an error or an interrupt, the chunks that were done stay done.
	if err == nil || total > 0 {
		err = errors.Join(err, rows.printBySubscription(console.Out))
	}
	if missed := len(c.IDs) - total; err == nil && missed > 0 {
		return fmt.Errorf("%d of the ids named no %s message there (see outbox-relay list)", missed, words.subject)
	}
	return err
}

// mention tells the operator if a subscription that is being left alone has messages for the action.
func (c *actionCommand) mention(ctx context.Context, console Console, store outbox.Admin, s outbox.Subscription, action outbox.Action) error {
	var (
		page outbox.Page
		err  error
	)
	if len(c.IDs) == 0 {
		page, err = store.List(ctx, s.Topic, outbox.Query{Status: action.From(), Key: c.Key, Type: c.Type, Since: c.since, Limit: 1, OmitPayload: true})
	} else {
		var found map[string]outbox.Entry
		found, err = store.Lookup(ctx, s.Topic, c.IDs...)
		page.Entries = slices.Collect(maps.Values(found))
	}
	switch {
	case !slices.ContainsFunc(page.Entries, func(e outbox.Entry) bool { return e.Status == action.From() }):
	case s.Name == "":
		_, err = fmt.Fprintf(console.Log, "The topic %q has dead messages too. To redrive those, name it with --topic.\n", s.Topic)
	default:
		_, err = fmt.Fprintf(console.Log, "The subscription %q of %q was left alone. To %s its messages, name it with --topic and --subscription.\n", s.Name, s.Topic, action)
	}
	return err
}

// progress writes over the line of progress, if Log is a terminal.
func (c Console) progress(line string) {
	if c.Terminal {
		_, _ = fmt.Fprint(c.Log, "\r\x1b[K", line) // The action matters more than its progress.
	}
}
