package pgdedupe_test

import (
	"context"
	"fmt"
	"os"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/patrolsync/patrolsync/outbox/dedupe/pgdedupe"
)

func ExampleStore_OnceTx() {
	ctx, cfg := context.Background(), pgdedupe.Config{Schema: "marks"}
	pool, err := pgxpool.New(ctx, os.Getenv("DATABASE_URL"))
	check(err)
	defer pool.Close()
	check(pgdedupe.Migrate(ctx, pool, cfg))
	seen, err := pgdedupe.New(ctx, pool, cfg)
	check(err)

	for range 2 {
		fmt.Println(seen.OnceTx(ctx, "ledger", "event-1", func(tx pgx.Tx) error {
			_, err := tx.Exec(ctx, "CREATE TABLE only_once ()")
			return err
		}))
	}
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
