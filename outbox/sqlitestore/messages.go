package sqlitestore

import (
	"context"
	"database/sql"
	"math"
	"slices"

	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// Each statement about a message m takes these arguments, which [tx.records] supplies:
//
//	?1 topic   ?2 subscription   ?3 the cursor's ahead   ?4 types   ?5 since   ?6 the largest content to send
//
// Its own begin at ?7.
const (
	size = "(length(CAST(coalesce(binary_payload, payload) AS BLOB)) + coalesce(length(CAST(headers AS BLOB)), 0))"

	// A time may be in any form that SQLite knows. Go reads the store's own form, whose microseconds SQLite would drop.
	// The long number is 1970 in Julian milliseconds.
	occurredAt  = "iif(occurred_at GLOB '????-??-??T??:??:??.??????Z', occurred_at, (CAST(julianday(occurred_at) * 86400000 + 0.5 AS INTEGER) - 210866760000000) * 1000)"
	availableAt = "iif(available_at GLOB '????-??-??T??:??:??.??????Z', available_at, " + availableMicros + ")"

	availableMicros = "(CAST(julianday(available_at) * 86400000 + 0.5 AS INTEGER) - 210866760000000) * 1000"

	selectRecords = `SELECT m.seq, ` + size + `, m.id, m.partition_key, event_type, tenant_id, content_type, priority, linger_micros,
		` + occurredAt + `, ` + availableAt + `, created_at,
		iif(` + size + ` <= ?6, coalesce(binary_payload, payload), NULL), iif(headers IS NOT NULL AND ` + size + ` <= ?6, headers, NULL) FROM `

	// fresh holds if the cursor wants m and has no row for it.
	fresh = `created_at >= ?5 AND (?4 = '[]' OR event_type IN (SELECT value FROM json_each(?4)))
		AND (m.seq > ?3 OR NOT EXISTS (SELECT 1 FROM outbox_waiting WHERE subscription = ?2 AND seq = m.seq))`

	readNext statement = selectRecords + `outbox_messages m INDEXED BY outbox_in_order
		WHERE topic = ?1 AND seq > ?7 AND seq <= ?9 AND ` + fresh + ` ORDER BY seq LIMIT ?8`
	readUrgent statement = selectRecords + `outbox_messages m INDEXED BY outbox_urgent
		WHERE topic = ?1 AND priority > 0 AND seq > ?7 AND ` + fresh + ` ORDER BY seq LIMIT ?8`
	findBySeq statement = selectRecords + "json_each(?7) CROSS JOIN outbox_messages m WHERE m.seq = value AND topic = ?1"
	findByID  statement = selectRecords + "json_each(?7) CROSS JOIN outbox_messages m INDEXED BY outbox_by_id WHERE m.id = value AND topic = ?1 ORDER BY m.seq"
	firstSeq  statement = "SELECT coalesce(min(seq), 0) FROM outbox_messages INDEXED BY outbox_in_order WHERE topic = ?1 AND seq > ?2"
)

func (t *tx) cursorArgs(c *driver.Cursor, inline int, own ...any) []any {
	return append([]any{t.topic, c.ID, c.Ahead, texts(c.Types), c.Since, inline}, own...)
}

func (t *tx) records(ctx context.Context, c *driver.Cursor, found []driver.Record, query statement, inline int, own ...any) ([]driver.Record, error) {
	var (
		r       driver.Record
		linger  int64
		headers []byte
	)
	targets := column.Nullable(&r.Seq, &r.Size, &r.ID, &r.Key, &r.Type, &r.Tenant, &r.ContentType, &r.Priority, &linger,
		&r.OccurredAt, &r.AvailableAt, &r.EnqueuedAt, (*[]byte)(&r.Payload), &headers)
	err := t.each(ctx, query, t.cursorArgs(c, inline, own...), func(rows *sql.Rows) error {
		err := rows.Scan(targets...)
		r.Topic, r.Linger, r.Headers, r.Passed = t.topic, micros.Duration(linger), column.Headers(headers), r.Seq <= c.Seq
		if r.Payload == nil && r.Size <= inline { // Some drivers read an empty blob as NULL.
			r.Payload = []byte{}
		}
		found = append(found, r)
		return err
	})
	return found, err
}

func (t *tx) Read(ctx context.Context, c *driver.Cursor, req driver.ReadRequest) (page driver.Page, err error) {
	if page.Through = t.head; t.head <= c.Seq {
		return page, nil
	}
	if t.head > c.Seq+req.Span {
		first, err := scanAll(ctx, t, itself[int64], firstSeq, t.topic, c.Seq)
		if err != nil {
			return page, err
		}
		page.Through = min(t.head, first[0]+req.Span)
	}
	if page.Next, err = t.records(ctx, c, req.Room, readNext, req.Inline, c.Seq, req.Limit, page.Through); err == nil {
		page.Urgent, err = t.records(ctx, c, nil, readUrgent, -1, req.Scout, req.Chunk)
	}
	return page, err
}

func (t *tx) Find(ctx context.Context, c *driver.Cursor, f driver.Filter) ([]driver.Record, error) {
	inline := -1
	if f.Content {
		inline = math.MaxInt32
	}
	switch {
	case f.Seqs != nil:
		return t.records(ctx, c, nil, findBySeq, inline, numbers(slices.Sorted(slices.Values(f.Seqs))))
	case f.IDs != nil:
		return t.records(ctx, c, nil, findByID, inline, texts(f.IDs))
	}
	from, seq := "outbox_messages m INDEXED BY outbox_in_order WHERE 1", "m.seq"
	switch {
	case f.Status != "" && f.Key != "":
		from, seq = "outbox_waiting w INDEXED BY outbox_waiting_open"+joinMessages+" AND status = ?9 AND w.partition_key = ?7 AND w.partition_key <> ''", "w.seq"
	case f.Status != "":
		from, seq = "outbox_waiting w INDEXED BY outbox_waiting_by_status"+joinMessages+" AND status = ?9", "w.seq"
	case f.Key != "":
		from = "outbox_messages m INDEXED BY outbox_by_key WHERE partition_key = ?7 AND partition_key <> ''"
	case f.Type != "":
		from = "outbox_messages m INDEXED BY outbox_by_type WHERE event_type = ?8 AND event_type <> ''"
	}
	if f.Unread {
		from, f.After = from+" AND "+fresh, max(f.After, c.Seq)
	}
	query := selectRecords + from + " AND topic = ?1 AND ?8 IN ('', event_type) AND " + seq + " > ?10 AND " + seq + " < ?11 ORDER BY " + seq
	if f.Newest {
		query += " DESC"
	}
	return t.records(ctx, c, nil, statement(query+" LIMIT ?12"), inline, f.Key, f.Type, string(f.Status), f.After, f.Before, f.Limit)
}

// joinMessages follows the subscription's open rows w with their messages m.
const joinMessages = " CROSS JOIN outbox_messages m WHERE subscription = ?2 AND " + isOpen + " AND m.seq = w.seq"

const (
	// Taking off half a millisecond undoes what availableMicros may have rounded up.
	tallies = "count(*), count(*) FILTER (WHERE " + availableMicros + " - 500 > max(created_at, ?9)), min(max(created_at, " + availableMicros + "))"

	count statement = `
		SELECT 'pending', ` + tallies + ` FROM outbox_messages m INDEXED BY outbox_in_order WHERE topic = ?1 AND seq > ?7 AND ` + fresh + `
		UNION ALL
		SELECT status, ` + tallies + ` FROM outbox_waiting w INDEXED BY outbox_waiting_by_status` + joinMessages + `
			AND w.seq NOT IN (SELECT value FROM json_each(?8)) GROUP BY status`
)

func (t *tx) Count(ctx context.Context, c *driver.Cursor, except []int64, now int64) (counts driver.Counts, err error) {
	err = t.each(ctx, count, t.cursorArgs(c, 0, c.Seq, numbers(except), now), func(rows *sql.Rows) error { return column.Tally(&counts, rows.Scan) })
	return counts, err
}

func (t *tx) Delete(ctx context.Context, seqs []int64) error {
	for _, seq := range seqs {
		if err := t.exec(ctx, "DELETE FROM outbox_messages WHERE seq = ?", seq); err != nil {
			return err
		}
	}
	return nil
}

// Deletions gives 0, which no message has, for the note of a repeated id that replaced nothing.
func (t *tx) Deletions(ctx context.Context, c *driver.Cursor) ([]int64, error) {
	return scanAll(ctx, t, itself[int64], `
		DELETE FROM outbox_deletions WHERE subscription = ?1 AND seq <= (
			SELECT max(seq) FROM (SELECT seq FROM outbox_deletions WHERE subscription = ?1 ORDER BY seq LIMIT 5000))
		RETURNING iif(EXISTS (SELECT 1 FROM outbox_messages m WHERE m.seq = outbox_deletions.seq), 0, seq)`, c.ID)
}
