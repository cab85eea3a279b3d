package pgstore

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"hash/fnv"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// log is the [driver.Log] of a store.
type log struct{ *Store }

// lock returns the key of an advisory lock. Locking a row would write, and so cost an idle worker a commit.
func (l log) lock(names ...string) int64 {
	hash := fnv.New64a()
	_, _ = fmt.Fprintf(hash, "%q%q", l.db.schema, names)
	return int64(hash.Sum64() >> 1)
}

func (l log) Transact(ctx context.Context, topic, subscription string, access driver.Access, f func(context.Context, driver.Tx) error) error {
	var mode txMode
	switch access {
	case driver.Inspect:
		mode.readOnly, mode.patient = true, true
	case driver.Operate:
		mode.locks = []int64{l.lock(topic), l.lock(topic, subscription)}
	default:
		mode.locks = []int64{l.lock(topic, subscription)}
	}
	return l.transact(ctx, topic, mode, func(ctx context.Context, t *tx) error { return f(ctx, t) })
}

func (l log) transact(ctx context.Context, topic string, mode txMode, f func(context.Context, *tx) error) error {
	return l.db.transact(ctx, mode, func(ctx context.Context, in transaction) error {
		return f(ctx, &tx{log: l, in: in, topic: topic, writes: !mode.readOnly})
	})
}

const nowMicros = "round(date_part('epoch', clock_timestamp()) * 1000000)::bigint"

// topics steps from one topic to the next in the index, where DISTINCT would read it all.
const topics = `
	WITH RECURSIVE topics (name) AS (
		SELECT '' COLLATE "C"
		UNION ALL
		SELECT (SELECT topic FROM outbox_messages WHERE topic > name ORDER BY topic LIMIT 1) FROM topics WHERE name IS NOT NULL)
	SELECT name FROM topics WHERE name <> ''`

func (l log) Topics(ctx context.Context) (all []string, err error) {
	err = l.transact(ctx, "", txMode{readOnly: true}, func(ctx context.Context, t *tx) error {
		return t.query(ctx, nil, topics, pgx.NamedArgs{}, appendTo(&all))
	})
	return all, err
}

func (l log) Watch(ctx context.Context, topic string, wake func()) error {
	return l.watch(ctx, topic, wake)
}

func (l log) Wake(ctx context.Context, topic string) {
	l.watchers.Signal(topic)
	// If this fails, the workers' poll finds the messages.
	_ = l.db.query(ctx, "SELECT pg_notify('"+channel+"', $1)::text", []any{topic}, nil)
}

// tx is a [driver.Tx].
type tx struct {
	log    log
	in     transaction
	topic  string
	writes bool
	// These are as the last call of State found them.
	era         int
	floor, head int64
}

// query runs a statement that names its arguments, as in @seqs. They include the cursor's fields.
// If each is nil, the statement may wait to be sent with the next.
func (t *tx) query(ctx context.Context, c *driver.Cursor, statement string, args pgx.NamedArgs, each func(row) error) error {
	if args["topic"] = t.topic; c != nil {
		m := c.Mark.(mark)
		args["subscription"], args["seq"], args["ahead"], args["revision"] = c.ID, c.Seq, c.Ahead, m.revision
		args["types"], args["since"] = arrayOf(c.Types), column.Timestamp(time.UnixMicro(c.Since))
		args["floor"], args["snapshot"], args["deletions"] = m.floor, m.snapshot, m.deletions
	}
	numbered, values := t.log.db.bind(statement, args)
	if each == nil {
		return t.in.later(ctx, numbered, values)
	}
	return t.in.query(ctx, numbered, values, each)
}

// mark is a cursor's [driver.Cursor.Mark]. The schema describes its fields.
type mark struct {
	revision, floor                 int64
	era                             int
	snapshot, catchingUp, deletions string
}

// state returns a row for each open lease, or one with none.
const state = `
	WITH found AS MATERIALIZED (
		SELECT s.id, c.*, greatest(c.seq, c.ahead, 0, (
			SELECT seq FROM outbox_messages WHERE topic = @topic AND seq > coalesce(c.seq, 0) ORDER BY seq DESC LIMIT 1)) AS head
		FROM (SELECT (SELECT id FROM outbox_subscriptions WHERE topic = @topic AND name = @name) AS id OFFSET 0) s
		LEFT JOIN LATERAL (SELECT * FROM outbox_cursors WHERE subscription = s.id ORDER BY revision DESC LIMIT 1) c ON true
	), checked AS MATERIALIZED (SELECT *, CASE WHEN @writes THEN outbox_check(head) END AS origin FROM found)
	SELECT ` + nowMicros + `, head, (origin).era, (origin).floor, pg_current_snapshot()::text, pg_snapshot_xmin(pg_current_snapshot())::text,
		c.id, seq, ahead, since, array_to_json(types)::text, c.memo, revision, era, floor, snapshot::text, catching_up, deletions::text,
		EXISTS (SELECT FROM outbox_deletions WHERE topic = @topic AND xid >= CASE WHEN era = (origin).era THEN deletions ELSE '0' END
			AND c.id <> ALL (readers)),
		` + leaseColumns + `
	FROM checked c LEFT JOIN LATERAL (
		SELECT l.* FROM unnest(c.leases) n, LATERAL (SELECT * FROM outbox_leases WHERE subscription = c.id AND id = n OFFSET 0) l) l ON true`

func (t *tx) State(ctx context.Context, name string) (s driver.State, err error) {
	var (
		c                    = &s.Cursor
		m                    mark
		l                    driver.Lease
		since                time.Time
		snapshot, xmin, list string
	)
	targets := append(column.Nullable(&s.Now, &s.Head, &t.era, &t.floor, &snapshot, &xmin, &c.ID, &c.Seq, &c.Ahead, &since, &list, &c.Memo,
		&m.revision, &m.era, &m.floor, &m.snapshot, &m.catchingUp, &m.deletions, &s.Deleted), column.Lease(&l)...)
	err = t.query(ctx, nil, state, pgx.NamedArgs{"name": name, "writes": t.writes}, func(r row) error {
		err := r.Scan(targets...)
		if l.ID != 0 {
			s.Leases, c.Leases = append(s.Leases, l), append(c.Leases, l.ID)
		}
		return err
	})
	if err != nil {
		return s, err
	}
	if c.Memo == "" {
		m = mark{era: t.era, floor: t.floor, snapshot: snapshot, deletions: "0"}
	} else {
		c.Since = since.UnixMicro()
	}
	if !s.Deleted && c.Memo != "" { // A new subscription must read the notes that there are, or none could be deleted.
		m.deletions = xmin
	} else if m.era != t.era {
		m.deletions = "0"
	}
	c.Name, c.Mark, t.head, s.Now = name, m, s.Head, s.Now+t.log.skew.Load()
	return s, json.Unmarshal([]byte(cmp.Or(list, "[]")), &c.Types)
}

func (t *tx) Subscriptions(ctx context.Context) (names []string, err error) {
	err = t.query(ctx, nil, `
		SELECT name FROM outbox_subscriptions WHERE topic = @topic
			AND (SELECT true FROM outbox_cursors WHERE subscription = id ORDER BY revision DESC LIMIT 1)
		ORDER BY name`, pgx.NamedArgs{}, appendTo(&names))
	return names, err
}
