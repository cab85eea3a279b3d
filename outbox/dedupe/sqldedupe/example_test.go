package sqldedupe_test

import (
	"context"
	"database/sql"
	"fmt"

	_ "modernc.org/sqlite"

	"github.com/patrolsync/patrolsync/outbox/dedupe/sqldedupe"
)

func ExampleStore_OnceTx() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	_, err = db.ExecContext(ctx, "CREATE TABLE payments (cents integer)")
	check(err)

	check(sqldedupe.Migrate(ctx, db))
	seen, err := sqldedupe.New(ctx, db)
	check(err)
	for range 2 {
		fmt.Println(seen.OnceTx(ctx, "ledger", "event-1", func(tx *sql.Tx) error {
			_, err := tx.ExecContext(ctx, "INSERT INTO payments VALUES (1250)")
			return err
		}))
	}
	// Output:
	// false <nil>
	// true <nil>
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
