package relay

import (
	"context"
	"database/sql"
	"fmt"
	"strings"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

type migrateCommand struct {
	Database `embed:""`
}

func (c *migrateCommand) Run(ctx context.Context, console Console) error {
	return withStore(ctx, c.DatabaseURL, true, func(*sql.DB, *sqlstore.Store) error {
		_, err := fmt.Fprintln(console.Out, "The outbox's tables are up to date.")
		return err
	})
}

type enqueueCommand struct {
	Database `embed:""`
	Topic    string `arg:"" help:"Its topic, such as forward or publish."`
	Payload  string `arg:"" help:"Its payload, as JSON."`
	Type     string `help:"Its event type."`
	Key      string `help:"Its partition key."`
}

func (c *enqueueCommand) Run(ctx context.Context, console Console) error {
	m := outbox.Message{ID: uuid.NewString(), Topic: strings.TrimSpace(c.Topic), Type: c.Type, Key: c.Key, Payload: []byte(c.Payload)}
	return c.existing(ctx, func(store *sqlstore.Store) error {
		if err := store.Enqueue(ctx, m); err != nil {
			return err
		}
		_, err := fmt.Fprintln(console.Out, m.ID)
		return err
	})
}
