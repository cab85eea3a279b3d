package sqlstore

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/internal/text"
	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/backend"
)

// format has bun write the arguments into the query. The planner then sees
// which partial index fits.
func (s *Store) format(query string, args ...any) string {
	return s.db.QueryGen().FormatQuery(query, args...)
}

// checkTopic keeps from bun what it would not write faithfully.
func checkTopic(topic string) error {
	if !text.Storable(topic) {
		return errors.New("the topic holds a NUL or is not UTF-8")
	}
	return nil
}

// idChunks leaves out repeats and the ids that no message can have.
func idChunks(ids []string) [][]string {
	ids = slices.DeleteFunc(slices.Sorted(slices.Values(ids)), func(id string) bool { return !text.Storable(id) })
	return slices.Collect(slices.Chunk(slices.Compact(ids), chunk))
}

// byID selects among ids. The topic is an expression, so that only the index of ids fits.
const byID = "id IN (?) AND topic || '' = ?"

// Stats implements [outbox.Admin].
func (s *Store) Stats(ctx context.Context, topic string) (stats outbox.Stats, err error) {
	if err := checkTopic(topic); err != nil {
		return stats, err
	}
	// shelved selects the columns of the topic's messages in a status.
	shelved := func(status outbox.Status, columns string) bun.Safe {
		var parts []string
		for _, shelf := range s.dialect.shelves[status] {
			parts = append(parts, "SELECT "+columns+" FROM "+shelf.from+" WHERE "+shelf.where+s.format(" AND topic = ?", topic))
		}
		return bun.Safe("(" + strings.Join(parts, " UNION ALL ") + ") AS shelved")
	}
	var now, oldest time.Time
	err = s.engine.query(ctx, s.format(`SELECT ?1, pending.*,
		(SELECT count(*) FROM ?3), (SELECT count(*) FROM ?4), (SELECT count(*) FROM ?5),
		(SELECT last_success_at FROM outbox_topics WHERE topic = ?0),
		(SELECT last_error_at FROM outbox_topics WHERE topic = ?0)
		FROM (SELECT min(since), count(*) FROM ?2) AS pending`,
		topic, bun.Safe(s.dialect.now), shelved(outbox.StatusPending, s.dialect.available+" AS since"),
		shelved(outbox.StatusClaimed, "1"), shelved(outbox.StatusHeld, "1"), shelved(outbox.StatusDead, "1"),
	), func(rows *sql.Rows) error {
		return rows.Scan((*instant)(&now), (*instant)(&oldest), &stats.Pending, &stats.Claimed, &stats.Held, &stats.Dead,
			(*instant)(&stats.LastSuccessAt), (*instant)(&stats.LastErrorAt))
	})
	if stats.Pending > 0 {
		stats.OldestPendingAge = max(0, now.Sub(oldest))
	}
	return stats, err
}

// Lookup implements [outbox.Admin].
func (s *Store) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	if err := checkTopic(topic); err != nil {
		return nil, err
	}
	entries := make(map[string]outbox.Entry, len(ids))
	for _, ids := range idChunks(ids) {
		query := s.format("SELECT ? FROM ? WHERE "+byID, bun.Safe(s.dialect.entry()), bun.Safe(s.dialect.messages("outbox_by_id")), bun.List(ids), topic)
		err := s.engine.query(ctx, query, func(rows *sql.Rows) error {
			e, _, err := scanEntry(rows, topic)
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
	after, limit, err := backend.ParseQuery(query)
	if err = errors.Join(err, checkTopic(topic)); err != nil {
		return page, err
	}
	err = s.engine.query(ctx, s.listQuery(topic, query, after, limit+1), func(rows *sql.Rows) error {
		if len(page.Entries) == limit {
			page.Next = backend.Cursor(after)
			return nil
		}
		e, seq, err := scanEntry(rows, topic)
		page.Entries, after = append(page.Entries, e), seq
		return err
	})
	if err != nil {
		return outbox.Page{}, fmt.Errorf("list messages of %s: %w", topic, err)
	}
	return page, nil
}

// listQuery merges a page from each of the index ranges that the query covers.
func (s *Store) listQuery(topic string, q outbox.Query, after int64, limit int) string {
	where := s.format("topic = ? AND seq > ?", topic, after)
	if q.Key != "" {
		where += s.format(" AND partition_key = ? AND partition_key <> ''", q.Key)
	}
	if q.Type != "" {
		where += s.format(" AND event_type = ? AND event_type <> ''", q.Type)
	}
	statuses := backend.Statuses
	if q.Status != "" {
		where += s.format(" AND status = ?", q.Status)
		statuses = []outbox.Status{q.Status}
	}
	var ranges []string
	add := func(from, condition string) {
		ranges = append(ranges, fmt.Sprintf("SELECT * FROM (SELECT id, seq FROM %s WHERE %s AND %s ORDER BY seq LIMIT %d) AS part",
			from, where, condition, limit))
	}
	switch {
	case q.Key != "":
		if q.Status != outbox.StatusAcked {
			add(s.dialect.messages("outbox_key_open"), s.dialect.state+" <> 'acked'")
		}
		if q.Status == outbox.StatusAcked || q.Status == "" {
			add(s.dialect.messages("outbox_key_acked"), s.dialect.state+" = 'acked'")
		}
	case q.Type != "" && (q.Status == outbox.StatusAcked || q.Status == ""):
		add(s.dialect.messages("outbox_by_type"), "true")
	default:
		for _, status := range statuses {
			for _, shelf := range s.dialect.shelves[status] {
				add(shelf.from, shelf.where)
			}
		}
	}
	return fmt.Sprintf(`SELECT %s FROM (SELECT id AS picked, seq AS place FROM (%s) AS parts ORDER BY seq LIMIT %d) AS page
		CROSS JOIN outbox_messages WHERE id = picked ORDER BY place`, s.dialect.entry(), strings.Join(ranges, " UNION ALL "), limit)
}

func scanEntry(rows *sql.Rows, topic string) (e outbox.Entry, seq int64, err error) {
	e.Topic = topic
	err = rows.Scan(append(contentTargets(&e), &seq, &e.Status, (*nullText)(&e.LastError), (*nullText)(&e.ErrorCode),
		(*nullText)(&e.Reason), (*nullText)(&e.ClaimedBy), (*instant)(&e.ChangedAt), (*instant)(&e.DueAt),
		(*instant)(&e.LeaseExpiresAt))...)
	return e, seq, err
}
