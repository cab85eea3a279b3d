// Command gorm stores a row and a message in one GORM transaction. It is a
// module apart, so that GORM is no dependency of the library:
//
//	go run -C examples/gorm .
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

	"gorm.io/driver/sqlite"
	"gorm.io/gorm"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

type order struct {
	ID    uint
	Cents int
}

var errTooDear = errors.New("over the buyer's limit")

func main() {
	if err := run(context.Background(), os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func placeOrder(ctx context.Context, db *gorm.DB, store *sqlstore.Store, o order) error {
	return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&o).Error; err != nil {
			return err
		}
		err := store.EnqueueTx(ctx, tx.Statement.ConnPool, outbox.Message{Topic: "orders", Payload: fmt.Appendf(nil, `{"cents": %d}`, o.Cents)})
		if err == nil && o.Cents > 10_000 {
			return errTooDear // The row and the message are rolled back together.
		}
		return err
	})
}

func run(ctx context.Context, out io.Writer) error {
	dir, err := os.MkdirTemp("", "gorm")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	pool, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "shop.db"))
	if err != nil {
		return err
	}
	defer pool.Close()
	db, store, err := setUp(ctx, pool)
	if err != nil {
		return err
	}

	fmt.Fprintln(out, "first order:", placeOrder(ctx, db, store, order{Cents: 1250}))
	fmt.Fprintln(out, "second order:", placeOrder(ctx, db.Session(&gorm.Session{PrepareStmt: true}), store, order{Cents: 99_000}))
	page, err := store.List(ctx, "orders", outbox.Query{})
	for _, e := range page.Entries {
		fmt.Fprintf(out, "enqueued %s\n", e.Payload)
	}
	return err
}

// setUp shares one pool. A program that opened GORM first gets the pool from its DB method.
func setUp(ctx context.Context, pool *sql.DB) (*gorm.DB, *sqlstore.Store, error) {
	db, err := gorm.Open(sqlite.New(sqlite.Config{Conn: pool}))
	if err != nil {
		return nil, nil, err
	}
	if err := errors.Join(db.AutoMigrate(&order{}), sqlstore.Migrate(ctx, pool)); err != nil {
		return nil, nil, err
	}
	store, err := sqlstore.New(ctx, pool)
	return db, store, err
}
