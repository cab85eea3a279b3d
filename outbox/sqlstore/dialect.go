package sqlstore

import (
	"fmt"
	"time"

	"github.com/uptrace/bun"

	"github.com/patrolsync/patrolsync/outbox"
)

// dialect is the pieces of SQL that differ in the operator's queries.
type dialect struct {
	now string
	// interval is a format that turns microseconds into something to add to a time.
	interval string
	// content lists the columns that contentTargets scans.
	content string
	// available is when a message first became available.
	available string
	// indexedBy is a format that holds a query to the index that it names.
	indexedBy string
	// state is the column by which the indexes tell the acked from the rest.
	state   string
	shelves map[outbox.Status][]shelf
}

var postgresDialect = dialect{
	now:      "statement_timestamp()",
	interval: "outbox_micros(%v)",
	content: `id, partition_key, payload::text, event_type, tenant_id, headers::text, priority,
		occurred_at, available_at, linger_micros, created_at, attempt_count`,
	available: "greatest(created_at, available_at)",
	indexedBy: "/* %s */",
	state:     "gate",
	shelves:   postgresShelves(),
}

var sqliteDialect = dialect{
	now:       sqliteNow,
	interval:  "%v",
	content:   sqliteContent("payload", "headers"),
	available: "max(created_at, " + sqliteMicros("available_at") + ")",
	indexedBy: "INDEXED BY %s",
	state:     "status",
	shelves:   sqliteShelves(),
}

func sqliteContent(payload, headers string) string {
	return "id, partition_key, " + payload + ", event_type, tenant_id, " + headers + ", priority, " +
		sqliteMicros("occurred_at") + ", " + sqliteMicros("available_at") + ", linger_micros, created_at, attempt_count"
}

// sqliteMicros reads a time in any form that SQLite knows. Its functions stop
// at milliseconds, so the form that timestamp writes gives its own fraction.
// The long number is 1970 in Julian milliseconds.
func sqliteMicros(column string) string {
	return fmt.Sprintf(`iif(length(%[1]s) = 27 AND substr(%[1]s, 27) = 'Z',
		unixepoch(substr(%[1]s, 1, 19)) * 1000000 + CAST(substr(%[1]s, 21, 6) AS INTEGER),
		(CAST(julianday(%[1]s) * 86400000 + 0.5 AS INTEGER) - 210866760000000) * 1000)`, column)
}

func (d dialect) ago(age time.Duration) bun.Safe {
	return bun.Safe(d.now + " - " + fmt.Sprintf(d.interval, micros(age)))
}

// messages is the table, to be read by the given index.
func (d dialect) messages(index string) string {
	return "outbox_messages " + fmt.Sprintf(d.indexedBy, index)
}

// entry lists the columns that scanEntry reads.
func (d dialect) entry() string {
	return d.content + `, seq, status, last_error, last_error_code, coalesce(dlq_reason, hold_reason), claimed_by, changed_at,
		CASE WHEN status <> 'pending' THEN NULL
			WHEN gate = 'timed' AND claimed_by IS NULL THEN due_at + ` + fmt.Sprintf(d.interval, "linger_micros") + `
			ELSE coalesce(due_at, changed_at) END,
		(SELECT expires_at FROM outbox_leases WHERE token = lease_token)`
}
