package sqlitestore

import (
	"context"
	"database/sql"
	"errors"
)

// maxSharers bounds how many writes wait for one commit.
const maxSharers = 16

// errShared means that a shared transaction was undone, perhaps by another write's fault.
var errShared = errors.New("a shared transaction failed")

// write is a claim, a finish or an operator's change. Its function may run twice, so
// it must set all its results each time.
type write struct {
	topic string
	run   func(*writeTx) error
	done  chan error
}

// writeTx is a write transaction, with the topic and the time of the write that it is running.
type writeTx struct {
	store *Store
	tx    *sql.Tx
	bound [statementCount]*sql.Stmt
	topic string
	now   int64
}

func (t *writeTx) stmt(ctx context.Context, name statement) *sql.Stmt {
	if t.bound[name] == nil {
		t.bound[name] = t.tx.StmtContext(ctx, t.store.prepared[name])
	}
	return t.bound[name]
}

// exec, each and row ignore a cancellation, since drivers start a goroutine for
// each statement that can be cancelled. The transaction has the lock, so none waits.
func (t *writeTx) exec(ctx context.Context, name statement, args ...any) (int, error) {
	return affected(t.stmt(ctx, name).ExecContext(context.WithoutCancel(ctx), args...))
}

func (t *writeTx) each(ctx context.Context, name statement, args ...any) func(func(*sql.Rows) error) error {
	return eachRow(t.stmt(ctx, name).QueryContext(context.WithoutCancel(ctx), args...))
}

func (t *writeTx) row(ctx context.Context, name statement, args ...any) *sql.Row {
	return t.stmt(ctx, name).QueryRowContext(context.WithoutCancel(ctx), args...)
}

// write returns once f's work is committed. Writes that would otherwise queue for
// the one writer's lock share a transaction, and so its flush and its pages.
func (s *Store) write(ctx context.Context, topic string, f func(*writeTx) error) (err error) {
	w := write{topic: topic, run: f, done: make(chan error, 1)}
	select {
	case s.waiting <- w:
		err = <-w.done
	case s.writer <- struct{}{}:
		defer func() { <-s.writer }()
		err = s.commit(ctx, w, s.waiting)
	case <-ctx.Done():
		return ctx.Err()
	}
	if errors.Is(err, errShared) {
		return s.commit(ctx, w, nil)
	}
	return err
}

// commit runs first and the writes that are waiting, and tells those how it ended.
func (s *Store) commit(ctx context.Context, first write, waiting <-chan write) error {
	var sharers []write
	outcome := errShared
	defer func() {
		for _, w := range sharers {
			w.done <- outcome
		}
	}()
	err := inTx(ctx, s.db, func(tx *sql.Tx) error {
		t := &writeTx{store: s, tx: tx}
		if _, err := t.stmt(ctx, stmtLock).ExecContext(ctx); err != nil {
			return err
		}
		for w := first; ; {
			t.topic = w.topic
			if err := t.row(ctx, stmtNow).Scan(&t.now); err != nil {
				return err
			}
			if err := w.run(t); err != nil || len(sharers) == maxSharers {
				return err
			}
			select {
			case w = <-waiting:
				sharers = append(sharers, w)
			default:
				return nil
			}
		}
	})
	if err == nil || len(sharers) == 0 {
		outcome = err
	}
	return outcome
}
