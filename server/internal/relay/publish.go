package relay

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

type publishCommand struct {
	Database Database      `embed:""`
	URL      string        `setting:"PUBLISH_URL" help:"kafka://host:port/<topic>, nats://host:port/<subject>, gcppubsub://<project>/<topic> or redis://host:port?stream=<name>. The name may hold {event_type}. Required."`
	Timeout  time.Duration `setting:"PUBLISH_TIMEOUT" default:"10s" min:"10ms" max:"1h" help:"How long a call of the broker may take."`
	Worker   Worker        `embed:""`

	target target
}

func (c *publishCommand) Check(p *cli.Problems) {
	c.Database.Check(p)
	c.Worker.check(p, publishTopic)
	var err error
	if c.target, err = parseTarget(c.URL); err != nil {
		p.Add("PUBLISH_URL", "%v", err)
	}
}

func (c *publishCommand) Run(ctx context.Context, console Console) error {
	log := c.Worker.logger(console.Log)
	broker, release, err := c.target.connect(ctx, log)
	if err != nil {
		return err
	}
	defer release()
	publisher, err := publish.New(broker, publish.Config{Destination: c.target.destination, Timeout: c.Timeout, Logger: log})
	if err != nil {
		return err
	}
	return c.Worker.deliver(ctx, c.Database, log, publisher, ops.Check{Name: "broker", Ping: func(ctx context.Context) error {
		if err := publisher.Health(); err != nil {
			return err
		}
		probe := sampleDestination(c.target.destination)
		err := broker.Ping(ctx, probe)
		if probe != c.target.destination && errors.Is(err, publish.ErrDestination) {
			return nil // The broker has answered, about a name that is made up.
		}
		return err
	}})
}

// sampleDestination fills in an event type, if destination asks for one.
func sampleDestination(destination string) string {
	return strings.ReplaceAll(destination, publish.EventType, "sample")
}
