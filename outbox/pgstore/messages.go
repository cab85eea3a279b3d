package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
	"github.com/patrolsync/patrolsync/outbox/internal/micros"
)

// The parts that the statements about a message m share.
const (
	// size is stored for every message but those from before the upgrade to version 3.
	size = `coalesce(m.size, coalesce(octet_length(binary_payload), octet_length(payload::text)) + coalesce(octet_length(headers::text), 0))`

	// recordColumns are what a recordScanner reads. The content comes only if it is no larger than inline.
	recordColumns = `m.seq, ` + size + `, id, coalesce(m.partition_key, ''), coalesce(event_type, ''), coalesce(tenant_id, ''),
		coalesce(content_type, ''), priority, linger_micros, occurred_at, available_at, created_at,
		CASE WHEN ` + size + ` <= inline THEN coalesce(binary_payload, json_send(payload)) END,
		CASE WHEN headers IS NOT NULL AND ` + size + ` <= inline THEN json_send(headers) END`

	// copied holds if m's xid may be another cluster's.
	copied = `coalesce(m.created_at <= (SELECT moved_at FROM outbox_origin WHERE one), true)`
	passed = `outbox_passed(m.seq, m.xid, ` + copied + `, @seq, @floor, @snapshot::pg_snapshot)`

	// fresh holds if the cursor wants m and has no row for it.
	fresh = `created_at >= @since::timestamptz AND (@types::text[] = '{}' OR event_type = ANY (@types::text[]))
		AND (m.seq > @ahead OR NOT EXISTS (SELECT FROM outbox_waiting WHERE subscription = @subscription AND seq = m.seq OFFSET 0))`

	// late gives the messages up to @top that the cursor's snapshot could not see, by xid and then by seq, after
	// (@xid, @after). They are those of the transactions that were open, and of all later ones up to @last.
	// With no @last the xids are this cluster's, and one that is still open is left out, or each claim would step over its rows.
	late = `(SELECT x, x FROM pg_snapshot_xip(@snapshot::pg_snapshot) x
			WHERE @last::xid8 IS NOT NULL OR x NOT IN (SELECT pg_snapshot_xip(pg_current_snapshot())) UNION ALL
			SELECT pg_snapshot_xmax(@snapshot::pg_snapshot), coalesce(@last::xid8, pg_snapshot_xmax(pg_current_snapshot()))) AS unseen (low, high),
		LATERAL (SELECT * FROM outbox_messages m WHERE topic = @topic AND xid <= high AND seq <= @top
			AND (xid, seq) > (greatest(low, @xid::xid8), CASE WHEN @xid::xid8 >= low THEN @after::bigint ELSE 0 END)
			ORDER BY xid, seq) m`

	// unread holds for what the cursor has yet to read. The first condition lets an index start at the first such.
	// It stops at the floor, or each count after a restore would visit every copied row.
	unread = `m.seq >= (SELECT coalesce(min(seq), @seq::bigint + 1) FROM ` + late + ` WHERE seq > @floor) AND NOT ` + passed + ` AND ` + fresh
	// unreadAsRead holds for what the cursor would have passed if it stood at @high.
	unreadAsRead = `m.seq > @seq AND outbox_passed(m.seq, m.xid, ` + copied + `, @high, @floor, @snapshot::pg_snapshot) AND ` + fresh

	highestXID = "18446744073709551615"
)

// read gives the three parts of a page, and then the snapshot under which it read them.
const read = `
	WITH reach AS (SELECT (SELECT seq FROM outbox_messages WHERE topic = @topic AND seq > @seq ORDER BY seq LIMIT 1) + @span AS through)
	SELECT part, ` + recordColumns + ` FROM (
		(SELECT 'next' AS part, @inline::integer AS inline, * FROM outbox_messages m
		WHERE topic = @topic AND seq > @seq AND seq <= (SELECT through FROM reach) AND ` + fresh + ` ORDER BY seq LIMIT @limit)
		UNION ALL
		(SELECT 'urgent', -1, * FROM outbox_messages m
		WHERE topic = @topic AND priority > 0 AND seq > @scout AND ` + fresh + ` ORDER BY seq NULLS FIRST LIMIT @urgent)
		UNION ALL
		(SELECT xid::text, -1, m.* FROM ` + late + `
		WHERE (seq > @floor OR NOT ` + copied + `) AND coalesce(pg_visible_in_snapshot(xid, @until::pg_snapshot), true) AND ` + fresh + ` LIMIT @chunk)
	) m
	UNION ALL
	SELECT 'snapshot', coalesce(through, @head), 0, pg_current_snapshot()::text, '', '', '', '', 0, 0, now(), now(), now(), NULL, NULL FROM reach`

// Read takes more late messages than fit one page as of a second snapshot, which the mark keeps with how far
// it has come. After a restore it does the same with those of the old era, and then starts again from the new floor.
func (t *tx) Read(ctx context.Context, c *driver.Cursor, req driver.ReadRequest) (page driver.Page, err error) {
	m := c.Mark.(mark)
	restored := m.era != t.era
	until, xid, after := "", "0", int64(0)
	_, _ = fmt.Sscan(m.catchingUp, &until, &xid, &after) // It is empty unless it was written below.
	args := pgx.NamedArgs{
		"limit": req.Limit, "urgent": req.Chunk, "chunk": req.Chunk, "span": req.Span, "scout": req.Scout, "inline": req.Inline, "head": t.head,
		"top": max(c.Seq, c.Ahead), "xid": xid, "after": after, "last": nil, "until": nil,
	}
	if page.Behind = restored || until != ""; page.Behind {
		args["limit"], args["urgent"], args["last"] = 0, 0, highestXID
	}
	if restored && until != "-" {
		args["xid"], args["after"] = "0", 0 // Rows that an earlier pass has set aside are left out anyway.
	} else if !restored && until != "" {
		args["until"] = until
	}

	var (
		part, snapshot string
		scanner        = newRecordScanner(t.topic, &part)
	)
	page.Next = req.Room
	err = t.query(ctx, c, read, args, func(r row) error {
		record, err := scanner.scan(r)
		switch part {
		case "next":
			page.Next, page.Through = append(page.Next, *record), max(page.Through, record.Seq)
		case "urgent":
			page.Urgent = append(page.Urgent, *record)
		case "snapshot":
			snapshot, page.Through = record.ID, max(page.Through, min(record.Seq, t.head))
		default:
			page.Late, xid, after = append(page.Late, *record), part, record.Seq
		}
		return err
	})
	switch {
	case len(page.Late) == req.Chunk && restored:
		m.catchingUp = fmt.Sprint("- ", xid, " ", after)
	case len(page.Late) == req.Chunk:
		m.catchingUp, page.Behind = fmt.Sprint(cmp.Or(until, snapshot), " ", xid, " ", after), true
	case restored:
		m.era, m.floor, m.snapshot, m.catchingUp = t.era, t.floor, snapshot, ""
	default:
		m.snapshot, m.catchingUp = cmp.Or(until, snapshot), ""
	}
	page.Mark = m
	return page, err
}

// allLate gives the arguments with which late has every late message.
func allLate(c *driver.Cursor) pgx.NamedArgs {
	return pgx.NamedArgs{"top": c.Seq, "xid": "0", "after": 0, "last": highestXID}
}

// messagesOf returns the FROM clause that gives a filter's messages as m.
func messagesOf(f driver.Filter) string {
	switch {
	case f.Seqs != nil:
		return "unnest(@seqs::bigint[]) n, LATERAL (SELECT * FROM outbox_messages WHERE topic = @topic AND seq = n OFFSET 0) m"
	case f.IDs != nil: // The topic is in an expression, so that only the index of ids fits.
		return "unnest(@ids::text[]) n, LATERAL (SELECT * FROM outbox_messages WHERE topic || '' = @topic AND id = n OFFSET 0) m"
	}
	where, order := []string{"topic = @topic"}, "seq"
	if f.Newest {
		order += " DESC"
	}
	if f.Key != "" {
		where = append(where, "partition_key = @key AND partition_key <> ''")
	}
	if f.Type != "" {
		where = append(where, "event_type = @type AND event_type <> ''")
	}
	if f.AsRead {
		where = append(where, unreadAsRead)
	} else if f.Unread {
		where = append(where, unread)
	}
	if f.Key != "" || f.Type != "" || f.Status != "" {
		order += map[bool]string{false: " NULLS FIRST", true: " NULLS LAST"}[f.Newest]
	}
	if f.Status == "" {
		return "outbox_messages m WHERE seq > @low AND seq < @high AND " + strings.Join(where, " AND ") + " ORDER BY " + order + " LIMIT @limit"
	}
	ofKey := ""
	if f.Key != "" {
		ofKey = " AND partition_key = @key AND partition_key <> ''"
	}
	return `(SELECT seq FROM outbox_waiting WHERE subscription = @subscription AND status = @status AND ` + isOpen + ofKey + `
		AND seq > @low AND seq < @high ORDER BY ` + order + `) w,
		LATERAL (SELECT * FROM (SELECT * FROM outbox_messages WHERE topic = @topic AND seq = w.seq OFFSET 0) m WHERE ` + strings.Join(where, " AND ") + `) m
		LIMIT @limit`
}

func (t *tx) Find(ctx context.Context, c *driver.Cursor, f driver.Filter) (found []driver.Record, err error) {
	args := allLate(c)
	args["seqs"], args["ids"], args["key"], args["type"], args["status"] = numbers(f.Seqs), arrayOf(f.IDs), f.Key, f.Type, string(f.Status)
	args["low"], args["high"], args["limit"], args["inline"] = f.After, f.Before, f.Limit, -1
	if f.Content {
		args["inline"] = 1 << 30
	}
	var wasPassed bool
	scanner := newRecordScanner(t.topic, &wasPassed)
	found = make([]driver.Record, 0, len(f.Seqs))
	err = t.query(ctx, c, "SELECT "+passed+", "+recordColumns+" FROM (SELECT @inline::integer AS inline) given, "+messagesOf(f), args, func(r row) error {
		record, err := scanner.scan(r)
		record.Passed = wasPassed
		found = append(found, *record)
		return err
	})
	if f.Limit == 0 {
		slices.SortFunc(found, func(a, b driver.Record) int { return cmp.Compare(a.Seq, b.Seq) })
	}
	return found, err
}

const (
	tallies = "count(*), count(*) FILTER (WHERE available_at > greatest(created_at, @now::timestamptz)), min(greatest(created_at, available_at))"
	count   = `
		SELECT 'pending', ` + tallies + ` FROM outbox_messages m WHERE topic = @topic AND ` + unread + `
		UNION ALL
		SELECT status, ` + tallies + ` FROM (
			SELECT status, seq FROM outbox_waiting WHERE subscription = @subscription AND ` + isOpen + ` ORDER BY status, seq NULLS FIRST) w,
			LATERAL (SELECT created_at, available_at FROM outbox_messages WHERE topic = @topic AND seq = w.seq OFFSET 0) m
		WHERE seq NOT IN (SELECT unnest(@except::bigint[])) GROUP BY status`
)

func (t *tx) Count(ctx context.Context, c *driver.Cursor, except []int64, now int64) (counts driver.Counts, err error) {
	args := allLate(c)
	args["except"], args["now"] = numbers(except), column.Timestamp(time.UnixMicro(now))
	err = t.query(ctx, c, count, args, func(r row) error { return column.Tally(&counts, r.Scan) })
	return counts, err
}

func (t *tx) Delete(ctx context.Context, seqs []int64) error {
	return t.query(ctx, nil, `DELETE FROM outbox_messages WHERE ctid = ANY (ARRAY(
		SELECT (SELECT ctid FROM outbox_messages WHERE topic = @topic AND seq = n) FROM unnest(@seqs::bigint[]) n))`, pgx.NamedArgs{"seqs": numbers(seqs)}, nil)
}

// readByOthers holds for a note that each of the topic's other subscriptions has read.
const readByOthers = `readers || @subscription::integer @> ARRAY(
	SELECT id FROM outbox_subscriptions WHERE topic = @topic
		AND (SELECT true FROM outbox_cursors WHERE subscription = id ORDER BY revision DESC LIMIT 1))`

// deletions reads a few notes. The last of a topic's subscriptions to read one deletes it.
const deletions = `
	WITH notes AS (
		SELECT ctid AS address, seqs, ` + readByOthers + ` AS done
		FROM outbox_deletions WHERE topic = @topic AND xid >= @deletions::xid8 AND @subscription <> ALL (readers)
		ORDER BY xid, first LIMIT 20 FOR UPDATE SKIP LOCKED
	), marked AS (
		UPDATE outbox_deletions SET readers = readers || @subscription::integer WHERE ctid = ANY (ARRAY(SELECT address FROM notes WHERE NOT done))
	), dropped AS (DELETE FROM outbox_deletions WHERE ctid = ANY (ARRAY(SELECT address FROM notes WHERE done)))
	SELECT seqs::text FROM notes`

func (t *tx) Deletions(ctx context.Context, c *driver.Cursor) (seqs []int64, err error) {
	err = t.query(ctx, c, deletions, pgx.NamedArgs{}, func(r row) error {
		var some column.Numbers
		err := r.Scan(&some)
		seqs = append(seqs, some...)
		return err
	})
	return seqs, err
}

// A recordScanner reads rows of one column and then recordColumns.
type recordScanner struct {
	record, blank driver.Record
	linger        int64
	headers       []byte
	targets       []any
}

func newRecordScanner(topic string, first any) *recordScanner {
	s := &recordScanner{blank: driver.Record{Message: outbox.Message{Topic: topic}}}
	r := &s.record
	s.targets = []any{
		first, &r.Seq, &r.Size, &r.ID, &r.Key, &r.Type, &r.Tenant, &r.ContentType, &r.Priority, &s.linger,
		&r.OccurredAt, &r.AvailableAt, &r.EnqueuedAt, (*[]byte)(&r.Payload), &s.headers,
	}
	return s
}

// scan returns a record that lasts until the next call.
func (s *recordScanner) scan(from row) (*driver.Record, error) {
	r := &s.record
	*r = s.blank
	err := from.Scan(s.targets...)
	r.OccurredAt, r.AvailableAt, r.EnqueuedAt = r.OccurredAt.UTC(), r.AvailableAt.UTC(), r.EnqueuedAt.UTC()
	r.Linger, r.Headers = micros.Duration(s.linger), column.Headers(s.headers)
	return r, err
}
