package relay

import (
	"context"
	"crypto/rand"
	"database/sql"
	"fmt"
	"log"
	"net"
	"net/http/httptest"
	"os"
	"slices"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe"
	"github.com/patrolsync/patrolsync/outbox/dedupe/memdedupe"
	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

// demoCommand ignores DATABASE_URL, since it would print real messages and ack them.
type demoCommand struct {
	Mode   string `arg:"" enum:"forward,publish" help:"forward or publish."`
	File   string `default:"data/outbox-demo.db" help:"The SQLite file."`
	Worker Worker `embed:""`
}

func (c *demoCommand) Check(p *cli.Problems) { c.Worker.check(p, c.Mode) }

func (c *demoCommand) Run(ctx context.Context, console Console) error {
	url, out := "sqlite:"+c.File, log.New(console.Out, "", 0)
	database := Database{DatabaseURL: url}
	err := database.open(ctx, true, func(_ *sql.DB, store outboxStore) error {
		return store.Enqueue(ctx, outbox.Message{Topic: c.Worker.Topic, Type: "greeting", Key: "demo/1", Payload: []byte(`{"hello": "outbox"}`)})
	})
	if err != nil {
		return err
	}
	out.Printf("One message is waiting. To send another:\n  %s enqueue --database-url %q %s '{\"reading\": 21.5}'\n\n", os.Args[0], url, c.Worker.Topic)
	c.Worker.Ops.AdminEnabled = true // Nothing in the demo's file matters.
	c.Worker.listening = func(addr net.Addr) { out.Printf("The console is at http://%s/console/\n\n", addr) }
	show := func(id, eventType, contentType string, payload []byte) {
		text := string(payload)
		if contentType != "" {
			text = fmt.Sprintf("%s %x", contentType, payload)
		}
		out.Printf("received %s %s %s", printable(id), orDash(printable(eventType)), printable(text))
	}

	if c.Mode == forwardTopic {
		token := rand.Text()
		receiver, err := forward.NewReceiver(forward.ReceiverConfig{
			Deduper: dedupe.New(memdedupe.New(nil), dedupe.Config{}),
			Token:   token,
			Binary:  true,
			Apply: func(_ context.Context, e forward.Event) error {
				show(e.ID, e.Type, e.ContentType, slices.Concat(e.Payload, e.Binary))
				return nil
			},
		})
		if err != nil {
			return err
		}
		endpoint := httptest.NewServer(receiver)
		defer endpoint.Close()
		return (&forwardCommand{Database: database, URL: endpoint.URL, Token: token, Worker: c.Worker}).Run(ctx, console)
	}
	logger := c.Worker.logger(console.Log)
	publisher, err := publish.New(publish.BrokerFunc(func(_ context.Context, batch publish.Batch) error {
		for _, m := range batch.Messages {
			show(m.Attributes["event_id"], m.Attributes["event_type"], m.Attributes["content_type"], m.Body)
		}
		return nil
	}), publish.Config{Destination: "demo", Logger: logger})
	if err != nil {
		return err
	}
	return c.Worker.deliver(ctx, database, logger, publisher)
}
