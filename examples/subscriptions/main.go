// Command subscriptions stores one message in a transaction, and delivers it to two subscriptions.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func main() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "shop")
	check(err)
	defer os.RemoveAll(dir)
	db, err := sqlstore.Open(ctx, "sqlite:"+dir+"/shop.db") // or "postgres://…"
	check(err)
	defer db.Close()
	check(sqlstore.Migrate(ctx, db))
	store, err := sqlstore.New(ctx, db)
	check(err)

	tx, err := db.BeginTx(ctx, nil) // Your own statements go in this transaction too.
	check(err)
	check(store.EnqueueTx(ctx, tx, outbox.Message{Topic: "orders", Payload: []byte(`{"order":42}`)}))
	check(tx.Commit())

	for _, name := range []string{"billing", "mail"} {
		worker, err := outbox.NewWorker(store, outbox.Config{
			Topic:        "orders",
			Subscription: name,
			Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error {
				fmt.Println(d.Subscription, "got", string(d.Payload))
				return nil // An error would retry the message, for this subscription only.
			}),
		})
		check(err)
		check(worker.Drain(ctx)) // A service calls worker.Run in a goroutine instead.
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
