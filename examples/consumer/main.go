// Command consumer stands behind a broker. It reads the payments that an outbox has published to the
// JetStream stream SHOP, and adds each to a table exactly once. It needs only the NATS client and pgdedupe.
//
//	NATS_URL=nats://localhost DATABASE_URL=postgres://localhost/books go run ./examples/consumer
package main

import (
	"context"
	"errors"
	"log"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/patrolsync/patrolsync/outbox/dedupe/pgdedupe"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Getenv("NATS_URL"), os.Getenv("DATABASE_URL"))
	if stop(); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, natsURL, databaseURL string) error {
	pool, err := pgxpool.New(ctx, databaseURL)
	if err != nil {
		return err
	}
	defer pool.Close()
	_, err = pool.Exec(ctx, "CREATE TABLE IF NOT EXISTS payments (payment jsonb NOT NULL)")
	if err := errors.Join(err, pgdedupe.Migrate(ctx, pool, pgdedupe.Config{})); err != nil {
		return err
	}
	seen, err := pgdedupe.New(ctx, pool, pgdedupe.Config{})
	if err != nil {
		return err
	}

	conn, err := nats.Connect(natsURL, nats.MaxReconnects(-1))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	consumer, err := js.CreateOrUpdateConsumer(ctx, "SHOP", jetstream.ConsumerConfig{Durable: "books", FilterSubject: "shop.paid"})
	if err != nil {
		return err
	}
	consuming, err := consumer.Consume(func(m jetstream.Msg) {
		// The mark commits with the row, so a second delivery of the event adds nothing.
		_, err := seen.OnceTx(ctx, "books", m.Headers().Get("event_id"), func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "INSERT INTO payments VALUES ($1)", m.Data())
			return err
		})
		if err != nil {
			log.Print("the event will come again: ", errors.Join(err, m.NakWithDelay(time.Second)))
			return
		}
		_ = m.Ack() // If the ack is lost, the event comes again and is skipped.
	})
	if err != nil {
		return err
	}
	<-ctx.Done()
	consuming.Stop()
	<-consuming.Closed()
	return nil
}
