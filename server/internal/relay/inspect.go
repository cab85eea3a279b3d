package relay

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// existing uses an outbox that is there already, so that a mistyped path is an
// error and not an empty queue.
func (d Database) existing(ctx context.Context, use func(*sqlstore.Store) error) error {
	if path, ok := sqldb.SQLitePath(d.DatabaseURL); ok {
		if _, err := os.Stat(path); err != nil {
			return fmt.Errorf("%w (check DATABASE_URL, or run outbox-relay migrate)", err)
		}
	}
	return withStore(ctx, d.DatabaseURL, false, func(_ *sql.DB, store *sqlstore.Store) error { return use(store) })
}

// Topics is the settings of the operator's commands.
type Topics struct {
	Database Database `embed:""`
	Topic    string   `setting:"OUTBOX_TOPIC" help:"The topic. The default is both forward and publish."`
}

// Check implements cli.Checker.
func (t *Topics) Check(p *cli.Problems) {
	t.Database.Check(p)
	checkTopic(p, t.Topic)
}

func (t Topics) each(ctx context.Context, visit func(store outbox.Admin, topic string) error) error {
	topics := []string{t.Topic}
	if t.Topic == "" {
		topics = []string{forwardTopic, publishTopic}
	}
	return t.Database.existing(ctx, func(store *sqlstore.Store) error {
		for _, topic := range topics {
			if err := visit(store, topic); err != nil {
				return err
			}
		}
		return nil
	})
}

type statusCommand struct {
	Topics `embed:""`
}

func (c *statusCommand) Run(ctx context.Context, console Console) error {
	rows := table{{"TOPIC", "PENDING", "CLAIMED", "HELD", "DEAD", "OLDEST PENDING", "LAST SUCCESS", "LAST ERROR"}}
	err := c.each(ctx, func(store outbox.Admin, topic string) error {
		s, err := store.Stats(ctx, topic)
		rows = append(rows, []any{topic, s.Pending, s.Claimed, s.Held, s.Dead, s.OldestPendingAge.Round(time.Second), s.LastSuccessAt, s.LastErrorAt})
		return err
	})
	if err != nil {
		return err
	}
	return rows.print(console.Out)
}

type dlqCommand struct {
	Topics `embed:""`
	Limit  int `default:"100" help:"The most messages to list for each topic, oldest first."`
}

func (c *dlqCommand) Check(p *cli.Problems) {
	c.Topics.Check(p)
	if c.Limit < 1 {
		p.Add("--limit", "must be at least 1")
	}
}

func (c *dlqCommand) Run(ctx context.Context, console Console) error {
	rows, more := table{{"TOPIC", "ID", "TYPE", "KEY", "ATTEMPTS", "DEAD SINCE", "REASON", "LAST ERROR"}}, false
	err := c.each(ctx, func(store outbox.Admin, topic string) error {
		for left, cursor := c.Limit, ""; left > 0; {
			page, err := store.List(ctx, topic, outbox.Query{Status: outbox.StatusDead, Limit: min(left, outbox.DefaultPageSize), Cursor: cursor})
			for _, e := range page.Entries {
				rows = append(rows, []any{topic, e.ID, e.Type, e.Key, e.Attempts, e.ChangedAt, e.Reason, e.LastError})
			}
			if left, cursor = left-len(page.Entries), page.Next; err != nil || cursor == "" {
				return err
			}
		}
		more = true
		return nil
	})
	switch {
	case err != nil:
	case len(rows) == 1:
		_, err = fmt.Fprintln(console.Out, "No message is dead.")
	default:
		if err = rows.print(console.Out); err == nil && more {
			_, err = fmt.Fprintln(console.Log, "There are more: raise --limit.")
		}
	}
	return err
}

type redriveCommand struct {
	Topics `embed:""`
	IDs    []string `arg:"" optional:"" name:"id" help:"The ids of dead messages."`
	All    bool     `help:"Every dead message."`
}

func (c *redriveCommand) Check(p *cli.Problems) {
	c.Topics.Check(p)
	if c.All == (len(c.IDs) > 0) {
		p.Add("redrive", "takes either ids or --all")
	}
}

func (c *redriveCommand) Run(ctx context.Context, console Console) error {
	return c.change(ctx, console, "REDRIVEN", c.IDs, func(store outbox.Admin, topic string) (int, error) {
		if c.All {
			return store.RedriveAll(ctx, topic)
		}
		return store.Redrive(ctx, topic, c.IDs...)
	})
}

type discardCommand struct {
	Topics `embed:""`
	IDs    []string `arg:"" name:"id" help:"The ids of dead messages."`
}

func (c *discardCommand) Run(ctx context.Context, console Console) error {
	return c.change(ctx, console, "DISCARDED", c.IDs, func(store outbox.Admin, topic string) (int, error) {
		return store.Discard(ctx, topic, c.IDs...)
	})
}

// change trims ids in place, acts on each topic, and fails if some of them named no dead message.
func (t Topics) change(ctx context.Context, console Console, heading string, ids []string, act func(outbox.Admin, string) (int, error)) error {
	distinct := map[string]bool{}
	for i, id := range ids {
		ids[i] = strings.TrimSpace(id)
		distinct[ids[i]] = true
	}
	rows, missed := table{{"TOPIC", heading}}, len(distinct)
	err := t.each(ctx, func(store outbox.Admin, topic string) error {
		n, err := act(store, topic)
		rows, missed = append(rows, []any{topic, n}), missed-n
		return err
	})
	if err != nil {
		return err
	}
	if err := rows.print(console.Out); err != nil || missed <= 0 {
		return err
	}
	return fmt.Errorf("%d of the ids named no dead message there (see outbox-relay dlq)", missed)
}
