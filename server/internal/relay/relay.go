// Package relay is the commands of outbox-relay. It knows nothing of OSM.
package relay

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
	"github.com/patrolsync/patrolsync/server/internal/platform/cli"
	"github.com/patrolsync/patrolsync/server/internal/platform/httpapi"
	"github.com/patrolsync/patrolsync/server/internal/platform/ops"
)

// The topics that the two commands deliver unless OUTBOX_TOPIC says otherwise.
const (
	forwardTopic = "forward"
	publishTopic = "publish"
)

// Commands is the grammar of the command line.
type Commands struct {
	Version cli.VersionFlag `help:"Print the version."`

	Forward forwardCommand `cmd:"" help:"Post the messages of the topic forward to an HTTP endpoint."`
	Publish publishCommand `cmd:"" help:"Send the messages of the topic publish to Google Pub/Sub or Redis Streams."`
	Demo    demoCommand    `cmd:"" help:"Run forward or publish on a SQLite file, to a destination that prints what arrives."`
	Migrate migrateCommand `cmd:"" help:"Create or update the outbox's tables, as forward and publish do when they start."`
	Schema  schemaCommand  `cmd:"" help:"Print the outbox's tables as SQL, for another migration tool."`
	Enqueue enqueueCommand `cmd:"" help:"Store one message."`
	Status  statusCommand  `cmd:"" help:"Show each topic's backlog."`
	DLQ     dlqCommand     `cmd:"" name:"dlq" help:"List dead messages."`
	Redrive redriveCommand `cmd:"" help:"Give dead messages their attempts back."`
	Discard discardCommand `cmd:"" help:"Delete dead messages."`
}

// Console is where a command writes: results to Out, and logs to Log.
type Console struct{ Out, Log io.Writer }

// withStore connects, migrates if asked to, and closes the database after use.
func withStore(ctx context.Context, url string, migrate bool, use func(*sql.DB, *sqlstore.Store) error) (err error) {
	db, err := sqlstore.Open(ctx, url)
	if err != nil {
		return fmt.Errorf("%w (check DATABASE_URL)", err)
	}
	defer func() { err = errors.Join(err, db.Close()) }()
	if migrate {
		if err := sqlstore.Migrate(ctx, db); err != nil {
			return err
		}
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return fmt.Errorf("%w (check DATABASE_URL, or run outbox-relay migrate)", err)
	}
	return use(db, store)
}

// deliver runs the worker, the cleanup and the operator's listener until ctx ends.
func (w Worker) deliver(ctx context.Context, url string, log *slog.Logger, handler outbox.Handler, checks ...ops.Check) error {
	listener, err := httpapi.Listen("OPS_ADDR", w.Ops.OpsAddr)
	if err != nil {
		return err
	}
	defer listener.Close()
	return withStore(ctx, url, true, func(db *sql.DB, store *sqlstore.Store) error {
		registry, cfg := ops.NewRegistry(), w.config()
		cfg.Handler, cfg.Logger, cfg.Observer = handler, log, ops.OutboxMetrics(registry, store, w.Topic)
		worker, err := outbox.NewWorker(store, cfg)
		if err != nil {
			return err
		}
		api := ops.New(ops.Config{
			Settings: w.Ops, Addr: listener.Addr(), Store: store, Topic: w.Topic, Wake: worker.Wake,
			Checks: append([]ops.Check{{Name: "database", Ping: db.PingContext}}, checks...), Gatherer: registry, Logger: log,
		})

		group, ctx := errgroup.WithContext(ctx)
		// The probes go on answering while the last batches finish.
		serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
		group.Go(func() error { return httpapi.Serve(serving, listener, api, log, time.Minute, time.Second) })
		group.Go(func() error { defer stopServing(); return worker.Run(ctx) })
		log := log.With("component", "relay", "topic", w.Topic)
		group.Go(func() error { w.cleanUp(ctx, store, log); return nil })

		log.InfoContext(ctx, "the relay is running", "event", "started", "ops_addr", listener.Addr().String())
		<-ctx.Done()
		log.InfoContext(ctx, "finishing the batches in hand", "event", "stopping")
		return group.Wait()
	})
}

// cleanUp deletes acked messages as they pass their retention, until ctx ends.
func (w Worker) cleanUp(ctx context.Context, store outbox.Admin, log *slog.Logger) {
	for w.Retention > 0 {
		if _, err := store.Cleanup(ctx, w.Topic, outbox.Retention{Acked: w.Retention}); err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "cannot delete old messages", "event", "cleanup_failed", "error", err)
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(w.Retention, time.Second), time.Minute)):
		}
	}
}
