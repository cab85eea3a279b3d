package publish

import (
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/outbox"
)

func attributes(d outbox.Delivery) map[string]string {
	all := make(map[string]string, len(d.Headers)+5)
	for name, value := range d.Headers {
		all[valid(name)] = valid(value)
	}
	aggregateType, aggregateID, ok := strings.Cut(valid(d.Key), "/")
	if !ok {
		aggregateType, aggregateID = "", aggregateType
	}
	all["event_id"], all["event_type"] = valid(d.EventID()), valid(d.Type)
	all["aggregate_type"], all["aggregate_id"] = aggregateType, aggregateID
	all["created_at"] = d.EnqueuedAt.UTC().Format(time.RFC3339Nano)
	if d.Binary() {
		all["content_type"] = valid(d.ContentType)
	}
	return all
}

// valid replaces the bytes that are not UTF-8, which plain SQL can put into SQLite.
// gRPC refuses to encode them, with an error that would look like an endless outage.
func valid(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

// log writes a line for each message published, and one for all those of a call that failed.
func (p *Publisher) log(ctx context.Context, batch Batch, answers Results) {
	about := func(m Message, more ...any) []any {
		for _, name := range []string{"event_id", "event_type", "aggregate_type", "aggregate_id"} {
			more = append(more, name, m.Attributes[name])
		}
		return append(more, "destination", batch.Destination)
	}
	warned, wanted := false, p.cfg.Logger.Enabled(ctx, slog.LevelInfo)
	for i, err := range answers {
		switch {
		case err == nil && wanted:
			p.cfg.Logger.InfoContext(ctx, "published", about(batch.Messages[i], "event", "published")...)
		case err != nil && !warned:
			warned = true
			p.cfg.Logger.WarnContext(ctx, "cannot publish", about(batch.Messages[i], "event", "publish_failed", "messages", len(answers.Unwrap()), "error", err)...)
		}
	}
}
