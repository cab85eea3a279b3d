// Command enqueue stores messages in transactions of database/sql and of bun,
// and by plain SQL. The examples pgx and gorm do the same for those libraries.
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

	"github.com/uptrace/bun"
	"github.com/uptrace/bun/dialect/sqlitedialect"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func withSQL(ctx context.Context, db *sql.DB, store *sqlstore.Store) error {
	tx, err := db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	// Your own statements go in the same transaction.
	if err := store.EnqueueTx(ctx, tx, outbox.Message{Topic: "orders", Payload: []byte(`{"from": "database/sql"}`)}); err != nil {
		return err
	}
	return tx.Commit()
}

func withBun(ctx context.Context, db *bun.DB, store *sqlstore.Store) error {
	return db.RunInTx(ctx, nil, func(ctx context.Context, tx bun.Tx) error {
		return store.EnqueueTx(ctx, tx, outbox.Message{Topic: "orders", Payload: []byte(`{"from": "bun"}`)})
	})
}

func withPlainSQL(ctx context.Context, db *sql.DB) error {
	_, err := db.ExecContext(ctx, `INSERT INTO outbox_messages (topic, payload) VALUES ('orders', '{"from": "any language"}')`)
	return err
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "enqueue")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer db.Close()
	if err := sqlstore.Migrate(ctx, db); err != nil {
		return err
	}
	store, err := sqlstore.New(ctx, db)
	if err != nil {
		return err
	}
	if err := errors.Join(withSQL(ctx, db, store), withBun(ctx, bun.NewDB(db, sqlitedialect.New()), store), withPlainSQL(ctx, db)); err != nil {
		return err
	}

	worker, err := outbox.NewWorker(store, outbox.Config{
		Topic: "orders",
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
