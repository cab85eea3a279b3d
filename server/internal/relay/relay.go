// Package relay is the commands of outbox-relay. It knows nothing of OSM.
package relay

import (
	"context"
	"database/sql"
	"io"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

// The topics that the two commands deliver unless OUTBOX_TOPIC says otherwise.
const (
	forwardTopic = "forward"
	publishTopic = "publish"
)

func isOwnTopic(topic string) bool { return topic == forwardTopic || topic == publishTopic }

// Commands is the grammar of the command line.
type Commands struct {
	Version cli.VersionFlag `help:"Print the version."`

	Forward forwardCommand `cmd:"" help:"Post the messages of the topic forward to an HTTP endpoint."`
	Publish publishCommand `cmd:"" help:"Send the messages of the topic publish to Kafka, NATS JetStream, Google Pub/Sub or Redis Streams."`
	Demo    demoCommand    `cmd:"" help:"Run forward or publish on a SQLite file, to a destination that prints what arrives."`
	Migrate migrateCommand `cmd:"" help:"Create or update the outbox's tables, as forward and publish do when they start."`
	Schema  schemaCommand  `cmd:"" help:"Print the outbox's tables as SQL, for another migration tool."`
	Enqueue enqueueCommand `cmd:"" help:"Store one message."`

	Topics topicsCommand `cmd:"" help:"List the topics that have messages."`
	Status statusCommand `cmd:"" help:"Show each subscription's backlog."`
	List   listCommand   `cmd:"" help:"List messages."`
	DLQ    dlqCommand    `cmd:"" name:"dlq" help:"List dead messages."`
	Show   showCommand   `cmd:"" help:"Show one message with its payload."`

	Subscriptions subscriptionsCommand `cmd:"" help:"List subscriptions, with their backlogs and when each last had a worker."`
	Subscribe     subscribeCommand     `cmd:"" help:"Make a subscription, or change the types or the order of one."`
	Unsubscribe   unsubscribeCommand   `cmd:"" help:"Remove a subscription, with all that it had yet to deliver."`

	Cancel  actionCommand `cmd:"" help:"Delete pending messages."`
	Retry   actionCommand `cmd:"" help:"End the delay of pending messages."`
	Replay  actionCommand `cmd:"" help:"Deliver acked messages again."`
	Release actionCommand `cmd:"" help:"Make held messages due."`
	Redrive actionCommand `cmd:"" help:"Give dead messages their attempts back."`
	Discard actionCommand `cmd:"" help:"Delete dead messages."`
}

// Console is where a command reads a payload, and writes its results and its log.
type Console struct {
	In       io.Reader
	Out, Log io.Writer
	// Terminal says that a person is watching Log.
	Terminal bool
}

// deliver runs the worker and the operator's listener until ctx ends.
func (w Worker) deliver(ctx context.Context, d Database, log *slog.Logger, handler outbox.Handler, checks ...ops.Check) error {
	slog.SetDefault(log) // The migrator warns there while it waits for a lock.
	listener, err := httpapi.Listen("OPS_ADDR", w.Ops.OpsAddr)
	if err != nil {
		return err
	}
	defer listener.Close()
	return d.open(ctx, w.Migrate, func(db *sql.DB, store outboxStore) error {
		if others := d.otherOutboxes(ctx, store); others != "" {
			log.WarnContext(ctx, others, "component", "relay", "event", "other_outbox")
		}
		registry, cfg := ops.NewRegistry(), w.config()
		cfg.Handler, cfg.Logger, cfg.Observer = handler, log, ops.OutboxMetrics(registry, store, w.Topic, w.Subscription)
		worker, err := outbox.NewWorker(store, cfg)
		if err != nil {
			return err
		}
		api := ops.New(ops.Config{
			Settings: w.Ops, Addr: listener.Addr(), Store: store, Topic: w.Topic, Subscription: w.Subscription, Wake: worker.Wake,
			Gatherer: registry, Logger: log,
			Checks: append([]ops.Check{
				{Name: "database", Ping: db.PingContext},
				{Name: "worker", Ping: func(context.Context) error { return worker.Health() }},
			}, checks...),
		})

		group, ctx := errgroup.WithContext(ctx)
		// The probes go on answering while the last batches finish.
		serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
		group.Go(func() error { return httpapi.Serve(serving, listener, api, log, time.Minute, time.Second) })
		group.Go(func() error { defer stopServing(); return worker.Run(ctx) })
		log := log.With("component", "relay", "topic", w.Topic)
		if w.Subscription != "" {
			log = log.With("subscription", w.Subscription)
		}

		log.InfoContext(ctx, "the relay is running", "event", "started", "ops_addr", listener.Addr().String())
		if w.listening != nil {
			w.listening(listener.Addr())
		}
		<-ctx.Done()
		log.InfoContext(ctx, "finishing the batches under way", "event", "stopping")
		return group.Wait()
	})
}
