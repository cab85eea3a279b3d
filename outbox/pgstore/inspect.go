package pgstore

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/driver"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// An indexRange is some of a topic's messages, which an index gives in the order of their enqueueing.
type indexRange struct{ from, where string }

// rangesOf returns the ranges that hold the messages in a status, each just once.
func rangesOf(status outbox.Status) (ranges []indexRange) {
	switch status {
	case outbox.StatusClaimed:
		return []indexRange{{`(SELECT * FROM outbox_messages WHERE id = ANY (ARRAY(
			SELECT unnest(outbox_leased(topic, token, addresses)) FROM outbox_leases WHERE topic = $1)) OFFSET 0) AS leased`, "status = 'claimed'"}}
	case outbox.StatusPending:
		for _, where := range []string{
			"gate = 'ready' AND priority = 0", "gate = 'ready' AND priority <> 0",
			"gate = 'keyed'", "gate = 'timed'", "gate = 'linger'", "gate = 'parked'", "gate = 'blocked'",
		} {
			ranges = append(ranges, indexRange{"outbox_messages", where + " AND status = 'pending'"})
		}
		return ranges
	default:
		return []indexRange{{"outbox_messages", "gate = '" + string(status) + "'"}}
	}
}

// idChunks returns arrays of the ids, without repeats and those that no message can have.
func idChunks(ids []string) (arrays []string) {
	ids = slices.DeleteFunc(slices.Sorted(slices.Values(ids)), func(id string) bool { return id == "" || !text.Storable(id) })
	for part := range slices.Chunk(slices.Compact(ids), chunk) {
		arrays = append(arrays, arrayOf(part))
	}
	return arrays
}

// byID selects among the ids in $2. The topic is in an expression, so that only the index of ids fits.
const byID = "id = ANY ($2::text[]) AND topic || '' = $1"

// Stats implements [outbox.Admin].
func (s *Store) Stats(ctx context.Context, topic string) (stats outbox.Stats, err error) {
	if err := driver.CheckTopic(topic); err != nil {
		return stats, err
	}
	in := func(status outbox.Status, columns string) string {
		var parts []string
		for _, r := range rangesOf(status) {
			parts = append(parts, "SELECT "+columns+" FROM "+r.from+" WHERE "+r.where+" AND topic = $1")
		}
		return "(" + strings.Join(parts, " UNION ALL ") + ") AS found"
	}
	var now, oldest time.Time
	err = s.db.operate(ctx, fmt.Sprintf(`SELECT statement_timestamp(), pending.*,
			(SELECT count(*) FROM %s), (SELECT count(*) FROM %s), (SELECT count(*) FROM %s), last_success_at, last_error_at
		FROM (SELECT min(since), count(*) FROM %s) AS pending
		LEFT JOIN (SELECT * FROM outbox_topics WHERE topic = $1 ORDER BY revision DESC LIMIT 1) AS latest ON true`,
		in(outbox.StatusClaimed, "1"), in(outbox.StatusHeld, "1"), in(outbox.StatusDead, "1"),
		in(outbox.StatusPending, "greatest(created_at, available_at) AS since"),
	), []any{topic}, scanInto((*column.Time)(&now), (*column.Time)(&oldest), &stats.Pending, &stats.Claimed, &stats.Held, &stats.Dead,
		(*column.Time)(&stats.LastSuccessAt), (*column.Time)(&stats.LastErrorAt)))
	if stats.Pending > 0 {
		stats.OldestPendingAge = max(0, now.Sub(oldest))
	}
	return stats, err
}

// Topics implements [outbox.Admin]. It steps from topic to topic in the two
// indexes that between them hold every message.
func (s *Store) Topics(ctx context.Context) ([]string, error) {
	return names(ctx, s.db.operate, `
		WITH RECURSIVE topics (name) AS (
			SELECT '' COLLATE "C"
			UNION ALL
			SELECT least(
				(SELECT topic FROM outbox_messages WHERE topic > name AND gate IN ('ready', 'keyed') ORDER BY topic, gate, priority DESC LIMIT 1),
				(SELECT topic FROM outbox_messages WHERE topic > name AND (gate <> 'ready' OR priority <> 0) ORDER BY topic, gate, seq LIMIT 1))
			FROM topics WHERE name IS NOT NULL)
		SELECT name FROM topics WHERE name <> ''`)
}

// entryColumns lists the columns that scanEntry reads.
func entryColumns(withPayload bool) string {
	return contentColumns(withPayload) + `, seq, status, last_error, last_error_code,
		coalesce(dlq_reason, hold_reason), claimed_by, changed_at,
		CASE WHEN status <> 'pending' THEN NULL
			WHEN gate = 'timed' AND claimed_by IS NULL THEN due_at + outbox_micros(greatest(linger_micros, 0))
			ELSE coalesce(due_at, changed_at) END,
		(SELECT expires_at FROM outbox_leases WHERE token = lease_token)`
}

func scanEntry(r row, topic string, more ...any) (e outbox.Entry, seq int64, err error) {
	var c content
	c.Topic = topic
	err = r.Scan(slices.Concat(c.targets(), column.State(&c.Entry, &seq), more)...)
	return c.entry(), seq, err
}

// Lookup implements [outbox.Admin].
func (s *Store) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	if err := driver.CheckTopic(topic); err != nil {
		return nil, err
	}
	entries := make(map[string]outbox.Entry, len(ids))
	for _, ids := range idChunks(ids) {
		err := s.db.operate(ctx, "SELECT "+entryColumns(true)+" FROM outbox_messages WHERE "+byID, []any{topic, ids}, func(r row) error {
			e, _, err := scanEntry(r, topic)
			entries[e.ID] = e
			return err
		})
		if err != nil {
			return nil, fmt.Errorf("look up messages of %s: %w", topic, err)
		}
	}
	return entries, nil
}

// List implements [outbox.Admin].
func (s *Store) List(ctx context.Context, topic string, query outbox.Query) (page outbox.Page, err error) {
	after, limit, err := driver.ParseQuery(query)
	if err = errors.Join(err, driver.CheckTopic(topic)); err != nil {
		return page, err
	}
	// One snapshot lists the page, and the running total of its sizes lets the database
	// stop sending contents at the limit in bytes.
	listed, args := listQuery(topic, query, after, limit+1)
	size := "0"
	if !query.OmitPayload {
		size = "outbox_size(payload, binary_payload, headers)"
	}
	err = s.db.operate(ctx, fmt.Sprintf(`
		WITH RECURSIVE listed (ids) AS MATERIALIZED (SELECT ARRAY(%s)), page (place, bytes) AS (
			SELECT 0, 0::bigint
			UNION ALL
			SELECT place + 1, bytes + (SELECT %s FROM outbox_messages WHERE id = ids[place + 1])
			FROM page, listed WHERE place < cardinality(ids) AND (place < 2 OR bytes <= %d))
		SELECT entry.*, place > 1 AND bytes > %[3]d
		FROM page, listed, LATERAL (SELECT %s FROM outbox_messages WHERE id = ids[place] OFFSET 0) AS entry`,
		listed, size, outbox.MaxPageBytes, entryColumns(!query.OmitPayload)), args, func(r row) error {
		var over bool
		e, seq, err := scanEntry(r, topic, &over)
		if over || len(page.Entries) == limit {
			page.Next = driver.Cursor(after)
		} else {
			page.Entries, after = append(page.Entries, e), seq
		}
		return err
	})
	if err != nil {
		return outbox.Page{}, fmt.Errorf("list messages of %s: %w", topic, err)
	}
	return page, nil
}

// listQuery selects the ids of a page. It merges a page from each of the index ranges that the query covers.
func listQuery(topic string, q outbox.Query, after int64, limit int) (statement string, args []any) {
	where, args := "topic = $1 AND seq > $2", []any{topic, after, limit}
	for _, filter := range []struct{ column, value string }{{"partition_key", q.Key}, {"event_type", q.Type}} {
		if filter.value != "" {
			args = append(args, filter.value)
			where += fmt.Sprintf(" AND %[1]s = $%[2]d AND %[1]s <> ''", filter.column, len(args))
		}
	}
	statuses := driver.Statuses()
	if q.Status != "" { // ParseQuery has checked it.
		where += " AND status = '" + string(q.Status) + "'"
		statuses = []outbox.Status{q.Status}
	}
	var ranges []indexRange
	switch withAcked := q.Status == outbox.StatusAcked || q.Status == ""; {
	case q.Key != "":
		if q.Status != outbox.StatusAcked {
			ranges = append(ranges, indexRange{"outbox_messages", "gate <> 'acked'"})
		}
		if withAcked {
			ranges = append(ranges, indexRange{"outbox_messages", "gate = 'acked'"})
		}
	case q.Type != "" && withAcked:
		ranges = []indexRange{{"outbox_messages", "true"}}
	default:
		for _, status := range statuses {
			ranges = append(ranges, rangesOf(status)...)
		}
	}
	parts := make([]string, len(ranges))
	for i, r := range ranges {
		parts[i] = "(SELECT id, seq FROM " + r.from + " WHERE " + where + " AND " + r.where + " ORDER BY seq LIMIT $3)"
	}
	return "SELECT id FROM (" + strings.Join(parts, " UNION ALL ") + ") AS parts ORDER BY seq LIMIT $3", args
}
