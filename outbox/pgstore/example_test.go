package pgstore_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/pgstore"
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
	ctx := context.Background()
	pool := must(pgxpool.New(ctx, os.Getenv("DATABASE_URL")))
	defer pool.Close()
	cfg := pgstore.Config{Schema: "outbox"}
	check(pgstore.Migrate(ctx, pool, cfg))
	store := must(pgstore.New(ctx, pool, cfg))
	must(pool.Exec(ctx, "CREATE TABLE orders (id integer PRIMARY KEY)"))

	// The order and its message commit together, or neither does.
	check(pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
		must(tx.Exec(ctx, "INSERT INTO orders VALUES (42)"))
		return store.EnqueueTx(ctx, tx, outbox.Message{Topic: "orders", Key: "order/42", Payload: []byte(`{"id": 42}`)})
	}))

	worker := must(outbox.NewWorker(store, outbox.Config{
		Topic: "orders",
		Handler: outbox.Each(func(_ context.Context, d outbox.Delivery) error {
			fmt.Printf("%s\n", d.Payload)
			return nil
		}),
	}))
	check(worker.Drain(ctx))
}

// A program with a migration tool of its own gives it the steps from the version that its database has.
func ExampleScript() {
	script := must(pgstore.Script(0))
	for line := range strings.Lines(script) {
		if strings.HasPrefix(line, "CREATE VIEW") {
			fmt.Println(strings.Fields(line)[2])
		}
	}
	// Output: outbox_deliveries
}
