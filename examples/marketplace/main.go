// Command marketplace stores an order and its event in one transaction,
// publishes the event, and consumes it once though it arrives twice.
package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/dedupe/sqldedupe"
	"github.com/patrolsync/patrolsync/outbox/event"
	"github.com/patrolsync/patrolsync/outbox/publish"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

const tables = `
CREATE TABLE orders (id text PRIMARY KEY, vendor text, cents integer CHECK (cents > 0));
CREATE TABLE sales (vendor text, cents integer);`

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "marketplace")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	_, err = db.ExecContext(ctx, tables)
	if err := errors.Join(err, sqlstore.Migrate(ctx, db), sqldedupe.Migrate(ctx, db)); err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}

	if err := placeOrder(ctx, db, store, "42", Order{Vendor: "apiary", Cents: 1250}); err != nil {
		return err
	}
	// This order breaks the table's rule, so its event is rolled back with it.
	fmt.Fprintln(out, "order 43 refused:", placeOrder(ctx, db, store, "43", Order{Vendor: "apiary", Cents: -1}) != nil)

	consumer, err := newConsumer(ctx, db, out)
	if err != nil {
		return err
	}
	// A real broker is gcppubsub.New or redisstream.New. This one delivers everything twice.
	broker := publish.BrokerFunc(func(ctx context.Context, batch publish.Batch) (err error) {
		for _, m := range append(batch.Messages, batch.Messages...) {
			err = errors.Join(err, consumer.Dispatch(ctx, m.Attributes["event_type"], m.Body))
		}
		return err
	})
	publisher, err := publish.New(broker, publish.Config{Destination: "marketplace"})
	if err != nil {
		return err
	}
	worker, err := outbox.NewWorker(store, outbox.Config{Topic: "publish", Handler: publisher, Ordered: true})
	if err != nil {
		return err
	}
	if err := worker.Drain(ctx); err != nil { // A service calls Run.
		return err
	}

	var cents int
	if err := db.QueryRowContext(ctx, "SELECT sum(cents) FROM sales").Scan(&cents); err != nil {
		return err
	}
	fmt.Fprintln(out, "sales:", cents)
	return nil
}

func placeOrder(ctx context.Context, db *sql.DB, store *sqlstore.Store, id string, order Order) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if err := OrderCreated.Enqueue(ctx, store.In(tx), id, order, event.WithActor("7", "buyer")); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "INSERT INTO orders VALUES ($1, $2, $3)", id, order.Vendor, order.Cents); err != nil {
		return err
	}
	return tx.Commit()
}

// newConsumer records each sale in the transaction that marks its event as seen.
func newConsumer(ctx context.Context, db *sql.DB, out io.Writer) (*event.Router, error) {
	seen, err := sqldedupe.New(ctx, db)
	if err != nil {
		return nil, err
	}
	var router event.Router
	event.On(&router, OrderCreated, func(ctx context.Context, e event.Envelope[Order]) error {
		already, err := seen.OnceTx(ctx, "sales", e.EventID, func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO sales VALUES ($1, $2)", e.Data.Vendor, e.Data.Cents)
			return err
		})
		fmt.Fprintf(out, "order for %d from %s (duplicate: %t)\n", e.Data.Cents, e.Data.Vendor, already)
		return err
	})
	return &router, nil
}
