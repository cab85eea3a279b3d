package sqlstore

// A statement of the SQLite engine. Each names its index or a range of rows, so
// that no statistics can lead the planner into a scan, as they can with IN. OR FAIL
// saves a journal for undoing one statement, since any error undoes the transaction.
type statement int

const (
	stmtLock statement = iota
	stmtNow
	stmtInsert
	stmtTimes
	stmtDropExpired
	stmtFreeExpired
	stmtDueTimers
	stmtPromote
	stmtBlocked
	stmtUnpark
	stmtReady
	stmtKeyBusy
	stmtKeyInOrder
	stmtKeyDue
	stmtSetGate
	stmtAddLease
	stmtClaim
	stmtRenew
	stmtDropLease
	stmtRecord
	stmtAck
	stmtTouchTopic
	statementCount
)

const (
	sqliteNow     = "(CAST(round(unixepoch('subsec') * 1000) AS INTEGER) * 1000)"
	sqliteNowText = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"
	sqliteInsert  = `INSERT INTO outbox_messages (id, topic, payload, partition_key, event_type, tenant_id, headers,
		priority, occurred_at, available_at, linger_micros) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8,
		coalesce(?9, ` + sqliteNowText + `), coalesce(?10, ` + sqliteNowText + `), ?11) ON CONFLICT (id) DO NOTHING`
	sqliteTimers = `outbox_messages INDEXED BY outbox_timers
		WHERE topic = ?1 AND status = 'pending' AND gate IN ('timed', 'linger')`
	sqliteBlocked = `outbox_messages INDEXED BY outbox_blocked WHERE topic = ?1 AND gate = 'blocked' AND status = 'pending'`
	sqliteKeyDue  = `outbox_messages INDEXED BY outbox_key_due
		WHERE topic = ?1 AND partition_key = ?2 AND partition_key <> '' AND status = 'pending' AND gate <> 'timed'`
	sqliteLeased = "seq BETWEEN ?1 AND ?2 AND status = 'claimed' AND lease_token = ?3"
)

// sqliteOffer begins a query for messages that a claim may take. It leaves the
// large columns unread in the rows that the claim will pass over.
func sqliteOffer(due, passedOver string) string {
	content := sqliteContent("iif("+passedOver+", NULL, payload)", "iif("+passedOver+", NULL, headers)")
	return "SELECT seq, expiry_count, " + due + ", " + content + " FROM "
}

func sqliteStatements() [statementCount]string {
	return [...]string{
		// It changes nothing, but takes the write lock in a pool whose transactions are deferred.
		stmtLock:   "DELETE FROM outbox_topics WHERE 0",
		stmtNow:    "SELECT " + sqliteNow,
		stmtInsert: sqliteInsert,
		stmtTimes: `SELECT (SELECT min(expires_at) FROM outbox_leases WHERE topic = ?1),
			(SELECT due_at FROM ` + sqliteTimers + ` ORDER BY due_at LIMIT 1), EXISTS (SELECT 1 FROM ` + sqliteBlocked + `)`,

		stmtDropExpired: "DELETE FROM outbox_leases WHERE topic = ?1 AND expires_at <= ?2 RETURNING token, alone, max_attempts, seqs",
		stmtFreeExpired: `UPDATE outbox_messages SET
			status = iif(?4 AND attempt_count + 1 >= ?5, 'dlq', 'pending'),
			dlq_reason = iif(?4 AND attempt_count + 1 >= ?5, 'lease_expired', NULL),
			attempt_count = attempt_count + ?4, last_error = iif(?4, ?6, last_error),
			last_error_code = iif(?4, 'lease_expired', last_error_code),
			expiry_count = expiry_count + 1, gate = 'ready', lease_token = NULL, changed_at = ?7
			WHERE ` + sqliteLeased + ` RETURNING partition_key`,
		stmtDueTimers: "SELECT seq FROM " + sqliteTimers + " AND due_at <= ?2 ORDER BY due_at LIMIT ?3",
		stmtPromote: `UPDATE outbox_messages SET
			gate = iif(gate = 'timed' AND claimed_by IS NULL AND due_at + linger_micros > ?3, 'linger', 'ready'),
			due_at = due_at + iif(gate = 'timed' AND claimed_by IS NULL, linger_micros, 0)
			WHERE seq BETWEEN ?1 AND ?2 RETURNING partition_key`,
		stmtBlocked: "SELECT seq FROM " + sqliteBlocked + " LIMIT ?2",
		stmtUnpark: `UPDATE outbox_messages SET gate = 'ready' WHERE gate <> 'ready' AND seq = (
			SELECT seq FROM ` + sqliteKeyDue + ` AND gate <> 'linger' ORDER BY priority DESC, seq LIMIT 1)`,

		stmtReady: sqliteOffer("1", "partition_key <> ''") + `outbox_messages INDEXED BY outbox_ready
			WHERE topic = ?1 AND status = 'pending' AND gate = 'ready' ORDER BY priority DESC, seq`,
		stmtKeyBusy: `SELECT EXISTS (SELECT 1 FROM outbox_messages INDEXED BY outbox_one_lease_per_key
			WHERE topic = ?1 AND partition_key = ?2 AND gate = 'lead')`,
		stmtKeyInOrder: sqliteOffer("status = 'pending' AND gate <> 'timed'", "status <> 'pending' OR gate = 'timed'") + `
			outbox_messages INDEXED BY outbox_key_open
			WHERE topic = ?1 AND partition_key = ?2 AND partition_key <> '' AND status <> 'acked' ORDER BY seq`,
		stmtKeyDue:  sqliteOffer("1", "0") + sqliteKeyDue + " ORDER BY priority DESC, seq",
		stmtSetGate: "UPDATE OR FAIL outbox_messages SET gate = ?3 WHERE seq BETWEEN ?1 AND ?2",

		stmtAddLease: "INSERT INTO outbox_leases (token, topic, expires_at, alone, max_attempts, seqs) VALUES (?1, ?2, ?3, ?4, ?5, ?6)",
		stmtClaim: `UPDATE OR FAIL outbox_messages SET status = 'claimed', lease_token = ?3, claimed_by = ?4, changed_at = ?5,
			due_at = NULL, gate = iif(?6 AND seq = ?1, 'lead', 'ready') WHERE seq BETWEEN ?1 AND ?2`,

		stmtRenew:     "UPDATE outbox_leases SET expires_at = " + sqliteNow + " + ?2 WHERE token = ?1",
		stmtDropLease: "DELETE FROM outbox_leases WHERE token = ?1 RETURNING seqs",
		// The clock ticks in milliseconds, so one is added to keep a delay from ending early.
		stmtRecord: `UPDATE outbox_messages SET status = ?3, attempt_count = attempt_count + ?4,
			gate = iif(?5 > 0, 'timed', 'ready'), due_at = iif(?5 > 0, ?9 + ?5 + 1000, NULL),
			dlq_reason = iif(?3 = 'dlq', ?6, NULL), hold_reason = iif(?3 = 'held', ?6, NULL),
			last_error = iif(?7 <> '', ?7, last_error), last_error_code = iif(?7 <> '', nullif(?8, ''), last_error_code),
			lease_token = NULL, changed_at = ?9 WHERE id = ?1 AND lease_token = ?2`,
		stmtAck: `UPDATE OR FAIL outbox_messages SET status = 'acked', gate = 'ready',
			lease_token = NULL, changed_at = ?4, acked_at = ?5 WHERE ` + sqliteLeased,
		stmtTouchTopic: `INSERT INTO outbox_topics VALUES (?1, iif(?2, ?4, NULL), iif(?3, ?4, NULL))
			ON CONFLICT (topic) DO UPDATE SET last_success_at = iif(?2, ?4, last_success_at), last_error_at = iif(?3, ?4, last_error_at)`,
	}
}
