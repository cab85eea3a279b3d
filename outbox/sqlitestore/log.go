package sqlitestore

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"

	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// A statement names its index, or joins in a fixed order, so that no statistics can lead the planner into a scan.
type statement string

// frequent are the statements that are prepared once.
var frequent = []statement{
	insertMessage, lock, state, openLeases, readNext, readUrgent, findBySeq, rowsBySeq, timers, openLine, otherLine, keyByName, queue,
	saveCursor, deleteRows, insertRow, replaceKey, deleteKey, insertLease, changeLease, deleteLease, addAcks, ackedOf,
}

// log is the [driver.Log] of a store. SQLite has one writer at a time, so messages commit in the order of seq.
type log struct{ *Store }

// lock changes nothing, but takes the write lock in a pool whose transactions are deferred.
const lock statement = "DELETE FROM outbox_deletions WHERE 0"

func (l log) Transact(ctx context.Context, topic, _ string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	readOnly := access == driver.Inspect
	if !readOnly {
		select {
		case l.writer <- struct{}{}:
			defer func() { <-l.writer }()
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return inTx(ctx, l.db, &sql.TxOptions{ReadOnly: readOnly}, func(in *sql.Tx) error {
		t := &tx{store: l.Store, in: in, topic: topic, bound: map[statement]*sql.Stmt{}}
		if !readOnly {
			if _, err := in.StmtContext(ctx, l.prepared[lock]).ExecContext(ctx); err != nil {
				return err
			}
		}
		return f(ctx, t)
	})
}

// topics steps from one topic to the next in the index, where DISTINCT would read it all.
const topics statement = `
	WITH RECURSIVE topics (name) AS (
		SELECT ''
		UNION ALL
		SELECT (SELECT min(topic) FROM outbox_messages INDEXED BY outbox_in_order WHERE topic > name) FROM topics WHERE name IS NOT NULL)
	SELECT name FROM topics WHERE name <> ''`

func (l log) Topics(ctx context.Context) (all []string, err error) {
	err = l.Transact(ctx, "", "", driver.Inspect, func(ctx context.Context, t driver.Tx) error {
		all, err = scanAll(ctx, t.(*tx), itself[string], topics)
		return err
	})
	return all, err
}

func (l log) Watch(ctx context.Context, topic string, wake func()) error {
	return l.watchers.Watch(ctx, topic, wake)
}

func (l log) Wake(_ context.Context, topic string) { l.watchers.Signal(topic) }

// tx is a [driver.Tx].
type tx struct {
	store *Store
	in    *sql.Tx
	topic string
	bound map[statement]*sql.Stmt
	// head is as the last call of State found it.
	head int64
}

func (t *tx) stmt(ctx context.Context, query statement) (stmt *sql.Stmt, err error) {
	if stmt = t.bound[query]; stmt != nil {
		return stmt, nil
	}
	if prepared := t.store.prepared[query]; prepared != nil {
		stmt = t.in.StmtContext(ctx, prepared)
	} else if stmt, err = t.in.PrepareContext(ctx, string(query)); err != nil {
		return nil, err
	}
	t.bound[query] = stmt
	return stmt, nil
}

// exec and each ignore a cancellation, since drivers start a goroutine for each statement that can
// be cancelled. None waits for a lock, and the transaction itself still ends with ctx.
func (t *tx) exec(ctx context.Context, query statement, args ...any) error {
	stmt, err := t.stmt(ctx, query)
	if err == nil {
		_, err = stmt.ExecContext(context.WithoutCancel(ctx), args...)
	}
	return err
}

func (t *tx) each(ctx context.Context, query statement, args []any, scan func(*sql.Rows) error) error {
	stmt, err := t.stmt(ctx, query)
	if err != nil {
		return err
	}
	rows, err := stmt.QueryContext(context.WithoutCancel(ctx), args...)
	if err != nil {
		return err
	}
	defer func() { _ = rows.Close() }()
	for rows.Next() {
		if err := scan(rows); err != nil {
			return err
		}
	}
	return rows.Err()
}

const (
	state statement = `
		SELECT (SELECT max(seq) FROM outbox_messages INDEXED BY outbox_in_order WHERE topic = ?1), id, seq, ahead, since, types, leases, memo,
			EXISTS (SELECT 1 FROM outbox_deletions WHERE subscription = s.id)
		FROM (SELECT 1) LEFT JOIN outbox_subscriptions s ON topic = ?1 AND name = ?2`
	leaseColumns           = "l.id, token, owner, seqs, reach, claimed_at, expires_at, ended_at, memo"
	openLeases   statement = "SELECT " + leaseColumns + " FROM json_each(?2) CROSS JOIN outbox_leases l WHERE subscription = ?1 AND l.id = value"
)

func (t *tx) State(ctx context.Context, name string) (s driver.State, err error) {
	var types string
	c := &s.Cursor
	err = t.each(ctx, state, []any{t.topic, name}, func(rows *sql.Rows) error {
		return rows.Scan(column.Nullable(&s.Head, &c.ID, &c.Seq, &c.Ahead, &c.Since, &types, (*column.Numbers)(&c.Leases), &c.Memo, &s.Deleted)...)
	})
	if err == nil && len(c.Leases) > 0 {
		s.Leases, err = scanAll(ctx, t, column.Lease, openLeases, c.ID, numbers(c.Leases))
	}
	if err != nil {
		return s, err
	}
	c.Name, s.Now, t.head = name, t.store.now().UnixMicro(), s.Head
	return s, json.Unmarshal([]byte(cmp.Or(types, "[]")), &c.Types)
}

func (t *tx) Subscriptions(ctx context.Context) ([]string, error) {
	return scanAll(ctx, t, itself[string], "SELECT name FROM outbox_subscriptions WHERE topic = ? AND memo <> '' ORDER BY name", t.topic)
}
