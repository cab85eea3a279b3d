package relay

import (
	"context"
	"net/http"
	"strings"

	"github.com/patrolsync/patrolsync/outbox/forward"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
)

type forwardCommand struct {
	Database Database `embed:""`
	URL      string   `setting:"CLOUD_INGESTION_URL" help:"The http or https endpoint to post to. Required."`
	Token    string   `setting:"CLOUD_INGESTION_TOKEN" help:"A bearer token for the endpoint."`
	Worker   Worker   `embed:""`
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
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = c.Worker.Concurrency
	defer transport.CloseIdleConnections()
	sender, err := forward.NewSender(forward.Config{URL: c.URL, Token: c.Token, Client: &http.Client{Transport: transport}})
	if err != nil {
		return err
	}
	return c.Worker.deliver(ctx, c.Database.DatabaseURL, c.Worker.logger(console.Log), sender)
}
