package sqlstore

import (
	"context"
	"database/sql"
	"errors"
)

// maxSharers bounds how many writes wait for one commit.
const maxSharers = 16

// errShared means that a shared transaction was undone, perhaps by another write's fault.
var errShared = errors.New("a shared transaction failed")

// sqliteWrite is a claim, a finish or an expiry. Its function may run twice, so
// it must set all its results each time.
type sqliteWrite struct {
	topic string
	run   func(*sqliteTx) error
	done  chan error
}

// write returns once f's work is committed. Writes that would otherwise queue for
// the one writer's lock share a transaction, and so its flush and its pages.
func (s *sqlite) write(ctx context.Context, topic string, f func(*sqliteTx) error) (err error) {
	w := sqliteWrite{topic: topic, run: f, done: make(chan error, 1)}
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
func (s *sqlite) commit(ctx context.Context, first sqliteWrite, waiting <-chan sqliteWrite) error {
	var sharers []sqliteWrite
	outcome := errShared
	defer func() {
		for _, w := range sharers {
			w.done <- outcome
		}
	}()
	err := inTx(ctx, s.db, nil, func(tx *sql.Tx) error {
		t := &sqliteTx{engine: s, tx: tx}
		if _, err := t.stmt(ctx, stmtLock).ExecContext(ctx); err != nil {
			return err
		}
		for w := first; ; {
			t.topic = w.topic
			if err := t.stmt(ctx, stmtNow).QueryRowContext(ctx).Scan(&t.now); err != nil {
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
