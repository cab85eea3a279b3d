package relay

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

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
	All    bool     `help:"Every message that the command can act on."`
}

func (c *actionCommand) filtered() bool { return c.Key != "" || c.Type != "" || c.Reason != "" }

func (c *actionCommand) Check(p *cli.Problems) {
	c.Topics.Check(p)
	if (c.All || c.filtered()) == (len(c.IDs) > 0) {
		p.Add("the command", "takes either ids or --all, or else any of --key, --type and --reason")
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
	words, selection := wording[action], outbox.Selection{IDs: c.IDs, Key: c.Key, Type: c.Type, Reason: c.Reason, All: c.All}
	rows, total := table{{"TOPIC", words.heading}}, 0
	err := c.each(ctx, console, func(store outbox.Admin, topic string) error {
		// Another topic may be another program's, so its dead messages are redriven only if it is named.
		if action == outbox.ActionRedrive && everything && !isOwnTopic(topic) {
			return mentionDead(ctx, console, store, topic)
		}
		defer console.progress("")
		n, err := outbox.Apply(ctx, store, topic, action, selection, func(n int) {
			console.progress(fmt.Sprintf("%s: %d %s so far", printable(topic), n, strings.ToLower(words.heading)))
		})
		rows, total = append(rows, []any{topic, n}), total+n
		return err
	})
	// After an error or an interrupt, the chunks that were done stay done.
	if err == nil || total > 0 {
		err = errors.Join(err, rows.print(console.Out))
	}
	if missed := len(c.IDs) - total; err == nil && missed > 0 {
		return fmt.Errorf("%d of the ids named no %s message there (see outbox-relay list)", missed, words.subject)
	}
	return err
}

// mentionDead tells the operator if a topic that is being left alone has dead messages.
func mentionDead(ctx context.Context, console Console, store outbox.Admin, topic string) error {
	page, err := store.List(ctx, topic, outbox.Query{Status: outbox.StatusDead, Limit: 1, OmitPayload: true})
	if len(page.Entries) > 0 {
		_, err = fmt.Fprintf(console.Log, "The topic %q has dead messages too. To redrive those, name it with --topic.\n", topic)
	}
	return err
}

// progress writes over the line of progress, if Log is a terminal.
func (c Console) progress(line string) {
	if c.Terminal {
		_, _ = fmt.Fprint(c.Log, "\r\x1b[K", line) // The action matters more than its progress.
	}
}
