package sqlitestore_test

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"log"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlitestore"
)

func Example() {
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:") // The program imports the driver of its choice.
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	check(sqlitestore.Migrate(ctx, db))
	store, err := sqlitestore.New(ctx, db)
	check(err)

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	err = store.EnqueueTx(ctx, tx, outbox.Message{Topic: "orders", Payload: []byte(`{"id": 42}`)})
	check(errors.Join(err, tx.Commit()))

	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "orders",
		Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error {
			fmt.Printf("%s\n", d.Payload)
			return nil
		}),
	})
	check(err)
	check(worker.Drain(ctx))
	// Output: {"id": 42}
}
