package pgstore

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
)

// One statement inserts up to this many messages, or about this many bytes.
const (
	partRows  = 5000
	partBytes = 8 << 20
)

var errNilTx = errors.New("enqueue: the transaction is nil")

// Enqueue implements [outbox.Enqueuer], in a transaction of its own.
func (s *Store) Enqueue(ctx context.Context, messages ...outbox.Message) error {
	return s.enqueue(ctx, nil, messages)
}

// EnqueueTx is [Store.Enqueue] in the caller's transaction, which may come from
// any pool on the store's database. Unless [Config.Schema] is set, its search path
// decides which outbox gets the messages. Neither an invalid message nor a repeated
// id aborts it, with one exception. At REPEATABLE READ or SERIALIZABLE, repeating
// the id of a message that was stored since the transaction began is
// the error 40001, and the retry then gets [outbox.ErrDuplicate].
func (s *Store) EnqueueTx(ctx context.Context, tx pgx.Tx, messages ...outbox.Message) error {
	if tx == nil {
		return errNilTx
	}
	return s.enqueue(ctx, pgxSession{tx}, messages)
}

// EnqueueSQLTx is [Store.EnqueueTx] for database/sql.
func (s *Store) EnqueueSQLTx(ctx context.Context, tx *sql.Tx, messages ...outbox.Message) error {
	if tx == nil {
		return errNilTx
	}
	return s.enqueue(ctx, sqlSession{tx}, messages)
}

// In returns an enqueuer that calls [Store.EnqueueTx] with tx. Code that takes
// an [outbox.Enqueuer] can then be tested with a store in memory.
func (s *Store) In(tx pgx.Tx) outbox.Enqueuer {
	return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error { return s.EnqueueTx(ctx, tx, messages...) })
}

// InSQL is [Store.In] for database/sql.
func (s *Store) InSQL(tx *sql.Tx) outbox.Enqueuer {
	return outbox.EnqueuerFunc(func(ctx context.Context, messages ...outbox.Message) error {
		return s.EnqueueSQLTx(ctx, tx, messages...)
	})
}

// enqueue uses a transaction of its own if tx is nil.
func (s *Store) enqueue(ctx context.Context, tx session, messages []outbox.Message) error {
	return s.middleware.Enqueue(ctx, messages, func(ctx context.Context, messages ...outbox.Message) error {
		in := insertion{db: s.db, table: s.table, mayRepeat: slices.ContainsFunc(messages, func(m outbox.Message) bool { return m.ID != "" })}
		messages, err := driver.Prepare(messages, driver.NewID)
		if err != nil || len(messages) == 0 {
			return err
		}
		topics := topicsOf(messages)
		var throttled []string
		in.notify, throttled = s.notifier.admit(topics)

		if tx == nil {
			in.table = s.db.qualify("outbox_messages")
		}
		switch {
		case tx != nil:
			err = in.run(ctx, tx, messages)
		case countParts(messages) > 1 || in.mayRepeat && s.db.isolated:
			// Each part has the usual time, so that an import of any size can finish.
			ctx, cancel := context.WithTimeout(ctx, usualTimeout*time.Duration(countParts(messages)))
			defer cancel()
			err = s.db.transact(ctx, txMode{patient: true}, func(ctx context.Context, tx transaction) error { return in.run(ctx, tx, messages) })
		default:
			err = s.db.guard(ctx, func(ctx context.Context) error { return in.run(ctx, s.db.pool, messages) })
		}
		if err != nil {
			return fmt.Errorf("enqueue: %w", err)
		}
		s.notifier.follow(throttled, in.xid) //nolint:contextcheck // It outlives the call, until the caller commits.
		if tx == nil {
			for _, topic := range topics {
				s.watchers.Signal(topic)
			}
		}
		return driver.Duplicates(in.repeated)
	})
}

func topicsOf(messages []outbox.Message) []string {
	topics := make([]string, 0, 1)
	for i := range messages {
		if i == 0 || messages[i].Topic != messages[i-1].Topic {
			topics = append(topics, messages[i].Topic)
		}
	}
	slices.Sort(topics)
	return slices.Compact(topics)
}

// An insertion is the statements of one enqueue.
type insertion struct {
	db    *database
	table string
	// mayRepeat says that the caller chose an id. Checking for repeats is costly, so other enqueues skip it.
	mayRepeat bool
	// notify is the topics that the statement itself notifies.
	notify []string

	// xid is the transaction's id, unless it stored nothing or has notified for all that it stored.
	xid      string
	repeated []string
}

const skipRepeats = " ON CONFLICT (id) DO NOTHING"

func (in *insertion) run(ctx context.Context, tx session, messages []outbox.Message) error {
	if len(messages) == 1 {
		return in.one(ctx, tx, &messages[0])
	}
	for len(messages) > 0 {
		n := firstPart(messages)
		if err := in.many(ctx, tx, messages[:n]); err != nil {
			return err
		}
		messages = messages[n:]
	}
	return nil
}

func (in *insertion) one(ctx context.Context, tx session, m *outbox.Message) error {
	p := params{recode: in.db.recode}
	text := insertRow(in.table, &p, m)
	if in.mayRepeat {
		text += skipRepeats
	}
	if len(in.notify) > 0 {
		text += " RETURNING pg_notify('" + channel + "', " + p.add(m.Topic, "text") + ")::text"
	} else {
		text += " RETURNING pg_current_xact_id()::text"
	}
	in.repeated = []string{m.ID}
	return in.db.queryIn(ctx, tx, text, p.args, func(r row) error {
		in.repeated = nil
		return r.Scan(&in.xid)
	})
}

func (in *insertion) many(ctx context.Context, tx session, messages []outbox.Message) error {
	p := params{recode: in.db.recode}
	text := "WITH stored AS (" + insertRows(in.table, &p, messages)
	if in.mayRepeat {
		text += skipRepeats + " RETURNING id) SELECT (SELECT convert_to(coalesce(json_agg(id), '[]')::text, 'UTF8') FROM stored)"
	} else {
		text += ") SELECT NULL::bytea"
	}
	text += ", pg_current_xact_id()::text, (SELECT count(pg_notify('" + channel + "', t)) FROM unnest(" + p.add(arrayOf(in.notify), "text[]") + ") AS t)"
	var encoded []byte
	if err := in.db.queryIn(ctx, tx, text, p.args, scanInto(&encoded, &in.xid, new(int))); err != nil || !in.mayRepeat {
		return err
	}

	var ids []string
	if err := json.Unmarshal(encoded, &ids); err != nil || len(ids) == len(messages) {
		return err
	}
	stored := make(map[string]bool, len(ids))
	for _, id := range ids {
		stored[id] = true
	}
	for _, m := range messages {
		if !stored[m.ID] {
			in.repeated = append(in.repeated, m.ID)
		}
		delete(stored, m.ID) // A second message with this id was left out.
	}
	return nil
}

// firstPart returns how many of the messages go into one statement.
func firstPart(messages []outbox.Message) int {
	n := 0
	for size := 0; n < min(len(messages), partRows) && size < partBytes; n++ {
		size += driver.Size(messages[n])
	}
	return n
}

func countParts(messages []outbox.Message) (parts int) {
	for ; len(messages) > 0; parts++ {
		messages = messages[firstPart(messages):]
	}
	return parts
}
