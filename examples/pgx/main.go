// Command pgx stores a message in a pgx transaction. It creates the outbox's
// tables in the Postgres that TEST_DATABASE_URL names. This runs it on a private one:
//
//	go run ./internal/dev/withservices go run ./examples/pgx
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
)

func main() {
	if err := run(context.Background(), os.Getenv("TEST_DATABASE_URL"), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, out io.Writer) error {
	if url == "" {
		return errors.New("set TEST_DATABASE_URL, or: go run ./internal/dev/withservices go run ./examples/pgx")
	}
	pool, err := pgxpool.New(ctx, url)
	if err != nil {
		return err
	}
	defer pool.Close()
	if err := pgstore.Migrate(ctx, pool, pgstore.Config{}); err != nil {
		return err
	}
	store, err := pgstore.New(ctx, pool, pgstore.Config{}) // The store shares the application's pool.
	if err != nil {
		return err
	}

	err = pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		// Your own statements go in the same transaction.
		return store.EnqueueTx(ctx, tx, outbox.Message{Topic: "pgx-example", Payload: []byte(`{"from": "pgx"}`)})
	})
	if err != nil {
		return err
	}

	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "pgx-example",
		Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
			for _, d := range batch {
				fmt.Fprintf(out, "delivered %s\n", d.Payload)
			}
			return nil
		}),
	})
	if err != nil {
		return err
	}
	return worker.Drain(ctx)
}
