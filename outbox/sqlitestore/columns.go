package sqlitestore

import (
	"database/sql"
	"fmt"

	"github.com/patrolsync/patrolsync/outbox"
	"github.com/patrolsync/patrolsync/outbox/internal/column"
)

// content lists the columns that [column.Content] scans. It leaves the large ones
// unread in the rows for which the condition skip holds.
func content(skip string) string {
	return fmt.Sprintf(`id, partition_key, iif(%[1]s, NULL, iif(content_type IS NULL, payload, binary_payload)), event_type, tenant_id, iif(%[1]s, NULL, headers), priority,
		%[2]s, %[3]s, linger_micros, created_at, attempt_count, content_type`,
		skip, textToMicros("occurred_at"), textToMicros("available_at"))
}

// textToMicros reads a time in any form that SQLite knows. Its functions stop
// at milliseconds, so the form that [column.Timestamp] writes gives its own fraction.
// The long number is 1970 in Julian milliseconds.
func textToMicros(column string) string {
	return fmt.Sprintf(`iif(length(%[1]s) = 27 AND substr(%[1]s, 27) = 'Z',
		unixepoch(substr(%[1]s, 1, 19)) * 1000000 + CAST(substr(%[1]s, 21, 6) AS INTEGER),
		(CAST(julianday(%[1]s) * 86400000 + 0.5 AS INTEGER) - 210866760000000) * 1000)`, column)
}

// selectOffers begins a query for messages that a claim may take. The claim passes over
// the rows for which skip holds, and stops at one for which due does not.
func selectOffers(due, skip string) string {
	return "SELECT seq, expiry_count, " + due + ", " + content(skip) + " FROM "
}

// dueAt is when a pending message's delay and linger have both ended. A message
// lingers only before its first claim.
const dueAt = "iif(gate = 'timed' AND claimed_by IS NULL, due_at + linger_micros, coalesce(due_at, changed_at))"

// entryColumns lists the columns that scanEntry reads.
func entryColumns(omitPayload bool) string {
	return content(fmt.Sprint(omitPayload)) + `, seq, status, last_error, last_error_code, coalesce(dlq_reason, hold_reason), claimed_by,
		changed_at, iif(status = 'pending', ` + dueAt + `, NULL), (SELECT expires_at FROM outbox_leases WHERE token = lease_token)`
}

func scanEntry(rows *sql.Rows, topic string) (e outbox.Entry, seq int64, err error) {
	e.Topic = topic
	err = rows.Scan(append(column.Content(&e), column.State(&e, &seq)...)...)
	return e, seq, err
}
