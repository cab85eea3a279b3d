package sqlitestore

import (
	"context"
	"database/sql"
	"encoding/json"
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

// sources returns where to read the messages of one status with no scan, each as
// a FROM clause and the start of a WHERE. Every message is in exactly one.
func sources(status outbox.Status) []string {
	indexed := byStatus + " AND status = '" + string(status) + "'"
	switch status {
	case outbox.StatusClaimed:
		return []string{`(SELECT token, value FROM outbox_leases, json_each(seqs)) CROSS JOIN outbox_messages NOT INDEXED
			WHERE seq = value AND lease_token = token AND status = 'claimed'`}
	case outbox.StatusPending:
		return []string{ready + " AND priority = 0", indexed}
	default:
		return []string{indexed}
	}
}

// idChunks returns ids as JSON arrays, without repeats and those that no message can have.
func idChunks(ids []string) (chunks []string) {
	ids = slices.DeleteFunc(slices.Sorted(slices.Values(ids)), func(id string) bool { return !text.Storable(id) })
	for ids := range slices.Chunk(slices.Compact(ids), chunk) {
		encoded, _ := json.Marshal(ids) //nolint:errchkjson // Strings always encode.
		chunks = append(chunks, string(encoded))
	}
	return chunks
}

// Topics implements [outbox.Admin].
func (s *Store) Topics(ctx context.Context) (topics []string, err error) {
	// This steps from one topic to the next in an index, where DISTINCT would read it all.
	steps := func(name, from string) string {
		return fmt.Sprintf(`%[1]s (name) AS (SELECT '' UNION ALL
			SELECT (SELECT topic FROM %[2]s AND topic > name ORDER BY topic LIMIT 1) FROM %[1]s WHERE name IS NOT NULL)`, name, from)
	}
	query := "WITH RECURSIVE " + steps("due", ready) + ", " + steps("rest", byStatus) + `
		SELECT name FROM due WHERE name <> '' UNION SELECT name FROM rest WHERE name <> ''
		UNION SELECT topic FROM outbox_leases ORDER BY 1`
	err = eachRow(s.db.QueryContext(ctx, query))(func(rows *sql.Rows) error {
		topics = append(topics, "")
		return rows.Scan(&topics[len(topics)-1])
	})
	if err != nil {
		return nil, fmt.Errorf("list topics: %w", err)
	}
	return topics, nil
}

// Stats implements [outbox.Admin].
func (s *Store) Stats(ctx context.Context, topic string) (stats outbox.Stats, err error) {
	if err := driver.CheckTopic(topic); err != nil {
		return stats, err
	}
	all := func(status outbox.Status, column string) string {
		var parts []string
		for _, source := range sources(status) {
			parts = append(parts, "SELECT "+column+" FROM "+source+" AND topic = ?1")
		}
		return "(" + strings.Join(parts, " UNION ALL ") + ")"
	}
	query := fmt.Sprintf(`SELECT %s, pending.*, (SELECT count(*) FROM %s), (SELECT count(*) FROM %s), (SELECT count(*) FROM %s),
		(SELECT last_success_at FROM outbox_topics WHERE topic = ?1), (SELECT last_error_at FROM outbox_topics WHERE topic = ?1)
		FROM (SELECT min(since), count(*) FROM %s) AS pending`,
		nowMicros, all(outbox.StatusClaimed, "1"), all(outbox.StatusHeld, "1"), all(outbox.StatusDead, "1"),
		all(outbox.StatusPending, "max(created_at, "+textToMicros("available_at")+") AS since"))
	var now, oldest time.Time
	err = s.db.QueryRowContext(ctx, query, topic).Scan((*column.Time)(&now), (*column.Time)(&oldest),
		&stats.Pending, &stats.Claimed, &stats.Held, &stats.Dead, (*column.Time)(&stats.LastSuccessAt), (*column.Time)(&stats.LastErrorAt))
	if stats.Pending > 0 {
		stats.OldestPendingAge = max(0, now.Sub(oldest))
	}
	return stats, err
}

// Lookup implements [outbox.Admin].
func (s *Store) Lookup(ctx context.Context, topic string, ids ...string) (map[string]outbox.Entry, error) {
	if err := driver.CheckTopic(topic); err != nil {
		return nil, err
	}
	entries := make(map[string]outbox.Entry, len(ids))
	for _, ids := range idChunks(ids) {
		err := eachRow(s.prepared[stmtLookup].QueryContext(ctx, topic, ids))(func(rows *sql.Rows) error {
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
	after, limit, err := driver.ParseQuery(query)
	if err = errors.Join(err, driver.CheckTopic(topic)); err != nil {
		return page, err
	}
	budget := driver.Budget{Max: outbox.MaxPageBytes}
	err = eachRow(s.db.QueryContext(ctx, listQuery(query), topic, after, query.Key, query.Type, limit+1))(func(rows *sql.Rows) error {
		e, seq, err := scanEntry(rows, topic)
		if err == nil && (len(page.Entries) == limit || !budget.Take(driver.Size(e.Message))) {
			page.Next = driver.Cursor(after)
			return errEnough
		}
		page.Entries, after = append(page.Entries, e), seq
		return err
	})
	if err != nil {
		return outbox.Page{}, fmt.Errorf("list messages of %s: %w", topic, err)
	}
	return page, nil
}

// listQuery merges a page of numbers from each index that the query covers, and
// reads the rows one by one, so that no payload is sorted or read in vain. Its
// parameters are the topic, the cursor, the key, the type and the limit.
func listQuery(q outbox.Query) string {
	filter := " AND topic = ?1 AND seq > ?2"
	if q.Key != "" {
		filter += " AND partition_key = ?3 AND partition_key <> ''"
	}
	if q.Type != "" {
		filter += " AND event_type = ?4 AND event_type <> ''"
	}
	statuses := driver.Statuses()
	if q.Status != "" {
		filter += " AND status = '" + string(q.Status) + "'" // ParseQuery has checked it.
		statuses = []outbox.Status{q.Status}
	}
	var from []string
	switch mayBeAcked := slices.Contains(statuses, outbox.StatusAcked); {
	case q.Key != "":
		if q.Status != outbox.StatusAcked {
			from = append(from, "outbox_messages INDEXED BY outbox_key_open WHERE status <> 'acked'")
		}
		if mayBeAcked {
			from = append(from, "outbox_messages INDEXED BY outbox_key_acked WHERE status = 'acked'")
		}
	case q.Type != "" && mayBeAcked:
		from = append(from, "outbox_messages INDEXED BY outbox_by_type WHERE true")
	default:
		for _, status := range statuses {
			from = append(from, sources(status)...)
		}
	}
	for i, source := range from {
		from[i] = "SELECT seq FROM (SELECT seq FROM " + source + filter + " ORDER BY seq LIMIT ?5)"
	}
	return "SELECT " + entryColumns(q.OmitPayload) + " FROM (SELECT seq AS place FROM (" + strings.Join(from, " UNION ALL ") +
		") ORDER BY place LIMIT ?5) CROSS JOIN outbox_messages NOT INDEXED WHERE seq = place ORDER BY place"
}
