package publish

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/split"
	"github.com/patrolsync/patrolsync/outbox/publish/internal/probe"
)

// EventType stands for each message's type in [Config.Destination].
const EventType = "{event_type}"

// Config sets up a [Publisher]. It needs Destination or Route.
type Config struct {
	// Destination is the topic or stream. With [EventType] in it, as in
	// "shop.{event_type}", each event type has its own.
	Destination string
	// Route, if set, picks a message's destination. Where it returns "", Destination applies.
	Route func(outbox.Message) string
	// Ordered gives the broker each message's key as an ordering key even if the
	// worker is not [outbox.Config.Ordered]. Under one that is, it always gets it.
	Ordered bool
	// Timeout bounds each call of the broker. After one that runs out of time, the
	// calls carry fewer messages until they are quick again. The default is 10 s.
	Timeout time.Duration
	// Backoff spaces the tries during an outage. The default grows from 250 ms to 10 s.
	Backoff outbox.Backoff
	// Logger gets a line for each message published, with no payload and no
	// header. The default discards.
	Logger *slog.Logger
}

// Publisher is an [outbox.Handler]. It is safe for concurrent use.
type Publisher struct {
	broker       Broker
	cfg          Config
	progress     split.Progress
	limit        split.Limit
	destinations probe.Set[string]
}

// New returns a handler that sends to broker.
func New(broker Broker, cfg Config) (*Publisher, error) {
	if broker == nil || cfg.Destination == "" && cfg.Route == nil {
		return nil, errors.New("publish: a broker is required, and a Destination or a Route")
	}
	cfg.Timeout = cmp.Or(max(cfg.Timeout, 0), 10*time.Second)
	if cfg.Backoff == nil {
		cfg.Backoff = split.Backoff
	}
	cfg.Logger = cmp.Or(cfg.Logger, slog.New(slog.DiscardHandler)).With("component", "publish")
	return &Publisher{broker: broker, cfg: cfg}, nil
}

// Handle implements [outbox.Handler].
func (p *Publisher) Handle(ctx context.Context, batch []outbox.Delivery) error {
	c := &call{Publisher: p, routes: make(map[string]string, len(batch)), results: outbox.Results{}}
	return split.Err(c.run(ctx, batch))
}

// Health returns an error while messages wait for the broker and none has got
// through for 30 s. It suits a readiness check, since a broker can answer a ping
// and still refuse every message.
func (p *Publisher) Health() error { return p.progress.Health(p.cfg.Timeout) }

func (p *Publisher) orderingKey(d outbox.Delivery) string {
	if p.cfg.Ordered || !d.AnyOrder {
		return valid(d.Key)
	}
	return ""
}

// destination returns "" for a message that has none.
func (p *Publisher) destination(m outbox.Message) string {
	if p.cfg.Route != nil {
		if destination := p.cfg.Route(m); destination != "" {
			return destination
		}
	}
	if m.Type == "" && strings.Contains(p.cfg.Destination, EventType) {
		return ""
	}
	return strings.ReplaceAll(p.cfg.Destination, EventType, m.Type)
}
