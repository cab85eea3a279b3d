package main

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"os"
	"path/filepath"

	"github.com/patrolsync/patrolsync/outbox/sqlstore"
)

// onSQLite drains a new file in each trial. Every contender gets the driver and
// the settings of sqlstore.Open, and open gives it its backlog.
func onSQLite(open func(ctx context.Context, db *sql.DB, messages int) (consumer, error)) trial {
	return func(ctx context.Context, l *lab, messages int) (s sample, err error) {
		dir, err := os.MkdirTemp(l.dir, "sqlite-")
		if err != nil {
			return s, err
		}
		defer os.RemoveAll(dir)
		db, err := sqlstore.Open(ctx, "sqlite:"+filepath.Join(dir, "bench.db"))
		if err != nil {
			return s, err
		}
		defer db.Close()
		c, err := open(ctx, db, messages)
		if err != nil {
			return s, err
		}
		return timedDrain(ctx, l, c, messages)
	}
}

// sqliteFloor is floor with one loop, since SQLite has one writer.
type sqliteFloor struct {
	db         *sql.DB
	claim, ack *sql.Stmt
}

func openSQLiteFloor(ctx context.Context, db *sql.DB, messages int) (consumer, error) {
	_, err := db.ExecContext(ctx, `
		CREATE TABLE floor (id INTEGER PRIMARY KEY, status TEXT NOT NULL DEFAULT 'pending', changed_at INTEGER, payload TEXT NOT NULL);
		CREATE INDEX floor_pending ON floor (id) WHERE status = 'pending'`)
	if err != nil {
		return nil, err
	}
	_, err = db.ExecContext(ctx, `WITH RECURSIVE numbers (n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < ?1)
		INSERT INTO floor (payload) SELECT ?2 FROM numbers`, messages, string(payload(0)))
	claim, claimErr := db.PrepareContext(ctx, `UPDATE floor SET status = 'claimed', changed_at = unixepoch()
		WHERE id IN (SELECT id FROM floor WHERE status = 'pending' ORDER BY id LIMIT 100) RETURNING id, payload`)
	ack, ackErr := db.PrepareContext(ctx,
		"UPDATE floor SET status = 'acked', changed_at = unixepoch() WHERE id IN (SELECT value FROM json_each(?))")
	return sqliteFloor{db, claim, ack}, errors.Join(err, claimErr, ackErr)
}

func (f sqliteFloor) consume(ctx context.Context, handle func([]byte)) error {
	ctx = context.WithoutCancel(ctx) // As the outbox does, since the driver is then faster.
	for {
		ids, err := f.claimBatch(ctx, handle)
		if err != nil || len(ids) == 0 {
			return err
		}
		list, _ := json.Marshal(ids) // Integers always encode.
		if _, err := f.ack.ExecContext(ctx, string(list)); err != nil {
			return err
		}
	}
}

func (f sqliteFloor) claimBatch(ctx context.Context, handle func([]byte)) (ids []int64, err error) {
	rows, err := f.claim.QueryContext(ctx)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var (
			id      int64
			payload []byte
		)
		if err := rows.Scan(&id, &payload); err != nil {
			return nil, err
		}
		ids = append(ids, id)
		handle(payload)
	}
	return ids, rows.Err()
}

func (f sqliteFloor) drained(ctx context.Context) (done bool, err error) {
	err = f.db.QueryRowContext(ctx, "SELECT status = 'acked' FROM floor ORDER BY id DESC LIMIT 1").Scan(&done)
	return done, err
}
