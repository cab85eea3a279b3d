package relay

import (
	"context"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

type forwardCommand struct {
	Database Database      `embed:""`
	URL      string        `setting:"CLOUD_INGESTION_URL" help:"The http or https endpoint to post to. Required."`
	Token    string        `setting:"CLOUD_INGESTION_TOKEN" help:"A bearer token for the endpoint."`
	Timeout  time.Duration `setting:"CLOUD_INGESTION_TIMEOUT" default:"30s" min:"10ms" max:"1h" help:"How long a request may take. One that runs out of time is sent again in smaller parts."`
	Worker   Worker        `embed:""`
}

func (c *forwardCommand) Check(p *cli.Problems) {
	c.Database.Check(p)
	c.Worker.check(p, forwardTopic)
	if c.URL == "" {
		p.Add("CLOUD_INGESTION_URL", "is required: the http or https endpoint to post to")
	} else if _, err := forward.NewSender(forward.Config{URL: c.URL}); err != nil {
		p.Add("CLOUD_INGESTION_URL", "is wrong: %s", strings.TrimPrefix(err.Error(), "forward: "))
	} else if _, err := forward.NewSender(forward.Config{URL: c.URL, Token: c.Token}); err != nil {
		p.Add("CLOUD_INGESTION_TOKEN", "is wrong: %s", strings.TrimPrefix(err.Error(), "forward: "))
	}
}

func (c *forwardCommand) Run(ctx context.Context, console Console) error {
	sender, err := forward.NewSender(forward.Config{URL: c.URL, Token: c.Token, Timeout: c.Timeout})
	if err != nil {
		return err
	}
	defer sender.CloseIdleConnections()
	return c.Worker.deliver(ctx, c.Database, c.Worker.logger(console.Log), sender,
		ops.Check{Name: "endpoint", Ping: func(context.Context) error { return sender.Health() }})
}
