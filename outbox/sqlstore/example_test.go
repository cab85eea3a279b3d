package sqlstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx, dir := context.Background(), must(os.MkdirTemp("", "shop"))
	defer func() { check(os.RemoveAll(dir)) }()
	db := must(sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "shop.db")))
	defer func() { check(db.Close()) }()
	check(sqlstore.Migrate(ctx, db))
	store := must(sqlstore.New(ctx, db))
	must(db.ExecContext(ctx, "CREATE TABLE orders (id integer PRIMARY KEY)"))

	// The order and its message commit together, or neither does.
	tx := must(db.BeginTx(ctx, nil))
	must(tx.ExecContext(ctx, "INSERT INTO orders VALUES (42)"))
	check(store.EnqueueTx(ctx, tx, outbox.Message{Topic: "orders", Key: "order/42", Payload: []byte(`{"from": "Go"}`)}))
	check(tx.Commit())

	must(db.ExecContext(ctx, `INSERT INTO outbox_messages (topic, payload) VALUES ('orders', '{"from": "SQL"}')`))

	worker := must(outbox.NewWorker(store, outbox.Config{
		Topic: "orders",
		Handler: outbox.HandlerFunc(func(_ context.Context, batch []outbox.Delivery) error {
			for _, d := range batch {
				fmt.Printf("%s\n", d.Payload)
			}
			return nil
		}),
	}))
	check(worker.Drain(ctx))
	// Output:
	// {"from": "Go"}
	// {"from": "SQL"}
}
