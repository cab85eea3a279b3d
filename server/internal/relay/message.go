package relay

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/patrolsync/patrolsync/outbox"
)

type enqueueCommand struct {
	Database    `embed:""`
	Topic       string `arg:"" help:"Its topic, such as forward or publish."`
	Payload     string `arg:"" help:"Its payload, as JSON, or - to read it from standard input."`
	Type        string `help:"Its event type."`
	Key         string `help:"Its partition key."`
	ContentType string `help:"The content type of a payload that is not JSON, such as application/x-protobuf."`
}

func (c *enqueueCommand) Run(ctx context.Context, console Console) (err error) {
	m := outbox.Message{
		ID: uuid.NewString(), Topic: strings.TrimSpace(c.Topic), Type: c.Type, Key: c.Key,
		ContentType: strings.TrimSpace(c.ContentType), Payload: []byte(c.Payload),
	}
	if c.Payload == "-" {
		if m.Payload, err = io.ReadAll(io.LimitReader(console.In, outbox.MaxPayloadSize+1)); err != nil {
			return fmt.Errorf("read the payload: %w", err)
		} else if len(m.Payload) > outbox.MaxPayloadSize {
			return errors.New("the payload is over the limit of 1 MiB")
		}
	} else if m.Binary() && strings.ContainsRune(c.Payload, utf8.RuneError) {
		// The command line's parser has replaced the bytes that are not UTF-8.
		return errors.New("an argument cannot carry these bytes: give - as the payload, and send them on standard input")
	}
	return c.existing(ctx, console, func(store outboxStore) error {
		if err := store.Enqueue(ctx, m); err != nil {
			return err
		}
		_, err := fmt.Fprintln(console.Out, m.ID)
		return err
	})
}

type showCommand struct {
	Topics  `embed:""`
	ID      string `arg:"" help:"The message's id."`
	Payload bool   `help:"Print only the payload, byte for byte."`
}

func (c *showCommand) Run(ctx context.Context, console Console) error {
	id := strings.TrimSpace(c.ID)
	var e outbox.Entry
	deliveries := table{{"SUBSCRIPTION", "STATUS", "ATTEMPTS", "SINCE", "LAST ERROR"}}
	err := c.each(ctx, console, func(store outbox.Admin, s outbox.Subscription) error {
		entries, err := store.Lookup(ctx, s.Topic, id)
		if found, ok := entries[id]; ok {
			if e.ID == "" {
				e = found
			}
			deliveries = append(deliveries, []any{s.Name, found.Status, found.Attempts, found.ChangedAt, found.LastError})
		}
		return err
	})
	switch {
	case err != nil:
		return err
	case e.ID == "":
		return fmt.Errorf("there is no message %q (see outbox-relay list)", id)
	case c.Payload:
		_, err = console.Out.Write(e.Payload)
		return err
	}
	fields := table{
		{"id", e.ID}, {"topic", e.Topic}, {"key", e.Key}, {"type", e.Type}, {"tenant", e.Tenant}, {"priority", e.Priority},
		{"status", e.Status}, {"since", e.ChangedAt}, {"reason", e.Reason}, {"attempts", e.Attempts},
		{"last error", e.LastError}, {"error code", e.ErrorCode}, {"claimed by", e.ClaimedBy}, {"lease ends", e.LeaseExpiresAt},
		{"occurred", e.OccurredAt}, {"enqueued", e.EnqueuedAt}, {"due", e.DueAt},
		// Not their values, which may hold a destination's credentials.
		{"header names", strings.Join(slices.Sorted(maps.Keys(e.Headers)), ", ")},
		{"content type", cmp.Or(e.ContentType, "application/json")},
	}
	if first := deliveries[1][0]; first != "" {
		fields = slices.Insert(fields, 2, []any{"subscription", first})
	}
	if err = fields.print(console.Out); err == nil && len(deliveries) > 2 {
		_, err = fmt.Fprintln(console.Out)
		err = errors.Join(err, deliveries.print(console.Out))
	}
	payload := printable(string(e.Payload)) + "\n"
	if e.Binary() {
		payload = hex.Dump(e.Payload)
	}
	if err == nil {
		_, err = fmt.Fprint(console.Out, "\n", payload)
	}
	return err
}
