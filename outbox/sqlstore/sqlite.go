package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/patrolsync/patrolsync/internal/sqldb"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// sqlite is the engine whose logic is in Go: with one writer at a time and no
// network, many small statements in a transaction cost little and cannot race.
type sqlite struct {
	db       *sql.DB
	prepared [statementCount]*sql.Stmt
	// writer is held during a write transaction, which takes more writes from waiting.
	writer  chan struct{}
	waiting chan sqliteWrite
}

// newSQLite prepares everything now, since later a transaction may hold the only connection.
func newSQLite(ctx context.Context, db *sql.DB) (*sqlite, error) {
	s := &sqlite{db: db, writer: make(chan struct{}, 1), waiting: make(chan sqliteWrite)}
	for i, query := range sqliteStatements() {
		var err error
		if s.prepared[i], err = db.PrepareContext(ctx, query); err != nil { //nolint:sqlclosecheck // It closes with the pool.
			return nil, err
		}
	}
	return s, nil
}

// sqliteTx is a write transaction, with the topic and the time of the write that it is running.
type sqliteTx struct {
	engine *sqlite
	tx     *sql.Tx
	bound  [statementCount]*sql.Stmt
	topic  string
	now    int64
}

func (t *sqliteTx) stmt(ctx context.Context, name statement) *sql.Stmt {
	if t.bound[name] == nil {
		t.bound[name] = t.tx.StmtContext(ctx, t.engine.prepared[name])
	}
	return t.bound[name]
}

// exec and each run to their end, since the driver starts a goroutine for each
// statement that can be cancelled. The transaction has the lock, so none waits.
func (t *sqliteTx) exec(ctx context.Context, name statement, args ...any) (int, error) {
	return affected(t.stmt(ctx, name).ExecContext(context.WithoutCancel(ctx), args...))
}

func (t *sqliteTx) each(ctx context.Context, name statement, args ...any) func(func(*sql.Rows) error) error {
	return eachRow(t.stmt(ctx, name).QueryContext(context.WithoutCancel(ctx), args...))
}

func (s *sqlite) insert(ctx context.Context, tx any, messages []outbox.Message, _ bool) (repeated []string, err error) {
	insertAll := func(stmt *sql.Stmt) error {
		for _, m := range messages {
			stored, err := sqldb.Changed(stmt.ExecContext(ctx, insertValues(m)...))
			if err != nil {
				return err
			}
			if !stored {
				repeated = append(repeated, m.ID)
			}
		}
		return nil
	}
	switch tx := tx.(type) {
	case nil:
		err = inTx(ctx, s.db, nil, func(tx *sql.Tx) error { return insertAll(tx.StmtContext(ctx, s.prepared[stmtInsert])) })
	case *sql.Tx:
		// Prepared anew, because the transaction may come from another pool on the same file.
		var stmt *sql.Stmt
		if stmt, err = tx.PrepareContext(ctx, sqliteInsert); err == nil {
			err = errors.Join(insertAll(stmt), stmt.Close()) //nolint:sqlclosecheck // Closed here.
		}
	default:
		err = fmt.Errorf("the store is on SQLite, and got a %T", tx)
	}
	return repeated, err
}

// insertValues returns m as the parameters of sqliteInsert.
func insertValues(m outbox.Message) []any {
	return []any{
		m.ID, m.Topic, string(m.Payload), nullable(m.Key), nullable(m.Type), nullable(m.Tenant), nullable(headersJSON(m.Headers)),
		int64(m.Priority), nullable(timestamp(m.OccurredAt)), nullable(timestamp(m.AvailableAt)), micros(m.Linger),
	}
}

func (s *sqlite) renew(ctx context.Context, token string, ttl time.Duration) (bool, error) {
	return sqldb.Changed(s.prepared[stmtRenew].ExecContext(ctx, token, micros(ttl)))
}

func (s *sqlite) finish(ctx context.Context, lease outbox.Lease, r result) (held bool, err error) {
	err = s.write(ctx, lease.Topic, func(t *sqliteTx) error {
		var leased seqList
		held = false
		err := t.each(ctx, stmtDropLease, lease.Token)(func(rows *sql.Rows) error {
			held = true
			return rows.Scan(&leased)
		})
		if err != nil || !held {
			return err
		}
		for _, o := range r.unacked {
			_, err := t.exec(ctx, stmtRecord, o.ID, lease.Token, string(o.Status), o.Spent, o.Delay, o.Reason, o.Error, o.Code, t.now)
			if err != nil {
				return err
			}
		}
		ackedAt := timestamp(time.UnixMicro(t.now))
		for _, s := range spans(leased) {
			if _, err := t.exec(ctx, stmtAck, s.first, s.last, lease.Token, t.now, ackedAt); err != nil {
				return err
			}
		}
		if _, err := t.exec(ctx, stmtTouchTopic, t.topic, r.acked, r.failed, t.now); err != nil {
			return err
		}
		return t.unpark(ctx, r.keys)
	})
	return held, err
}

// unpark makes keys compete for a claim again. The best message of each is
// enough, since claiming it sweeps the others along.
func (t *sqliteTx) unpark(ctx context.Context, keys []string) error {
	for _, key := range keys {
		if _, err := t.exec(ctx, stmtUnpark, t.topic, key); err != nil {
			return err
		}
	}
	return nil
}

// updateAndUnpark runs an update that returns keys, and counts its rows.
func (t *sqliteTx) updateAndUnpark(ctx context.Context, name statement, args ...any) (count int, err error) {
	var keys []string
	err = t.each(ctx, name, args...)(func(rows *sql.Rows) error {
		var key nullText
		err := rows.Scan(&key)
		if count++; key != "" {
			keys = append(keys, string(key))
		}
		return err
	})
	if err != nil {
		return 0, err
	}
	slices.Sort(keys)
	return count, t.unpark(ctx, slices.Compact(keys))
}

func (s *sqlite) expire(ctx context.Context, topic string, age time.Duration) (freed int, err error) {
	err = s.write(ctx, topic, func(t *sqliteTx) error {
		freed, err = t.expire(ctx, age)
		return err
	})
	return freed, err
}

func (t *sqliteTx) expire(ctx context.Context, age time.Duration) (freed int, err error) {
	type lease struct {
		token       string
		alone       bool
		maxAttempts int
		leased      seqList
	}
	var leases []lease
	err = t.each(ctx, stmtDropExpired, t.topic, t.now-micros(age))(func(rows *sql.Rows) error {
		var l lease
		err := rows.Scan(&l.token, &l.alone, &l.maxAttempts, &l.leased)
		leases = append(leases, l)
		return err
	})
	if err != nil {
		return 0, err
	}
	for _, l := range leases {
		for _, s := range spans(l.leased) {
			n, err := t.updateAndUnpark(ctx, stmtFreeExpired, s.first, s.last, l.token, l.alone, l.maxAttempts, backend.ExpiredAlone, t.now)
			if err != nil {
				return 0, err
			}
			freed += n
		}
	}
	return freed, nil
}

func (s *sqlite) exec(ctx context.Context, query string) (int, error) {
	return affected(s.db.ExecContext(ctx, query))
}

func (s *sqlite) query(ctx context.Context, query string, scan func(*sql.Rows) error) error {
	return eachRow(s.db.QueryContext(ctx, query))(scan)
}

func (s *sqlite) listen(ctx context.Context, _ string, wake func()) error {
	return listenToNobody(ctx, wake)
}

func (s *sqlite) notify(context.Context, string) {}
