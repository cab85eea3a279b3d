package sqlitestore

import "strconv"

// statement names a prepared statement. Each names its index or a range of rows,
// so that no statistics can lead the planner into a scan, as they can with seq IN.
// OR FAIL saves a journal for undoing one statement, since any error undoes the transaction.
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
	stmtNewest
	stmtStuck
	stmtKeyWaits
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
	stmtPause
	stmtEndPause
	stmtEndPauses
	stmtAwaitTurn
	stmtNextTurn
	stmtEndTurn
	stmtEndTurns
	stmtLookup
	stmtDelete
	stmtRetry
	stmtRevive
	stmtNextRange
	stmtReleaseRange
	stmtRedriveRange
	stmtDeleteRange
	statementCount
)

// clockTick is the microseconds by which SQLite's clock advances. It is added to
// each delay, so that none ends early.
const clockTick = 1000

const (
	nowMicros = "(CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000)"
	nowText   = "strftime('%Y-%m-%dT%H:%M:%fZ', 'now')"

	// SQLite uses a partial index only for a query that repeats its condition.
	ready    = "outbox_messages INDEXED BY outbox_ready WHERE status = 'pending' AND gate = 'ready'"
	timers   = "outbox_messages INDEXED BY outbox_timers WHERE topic = ?1 AND status = 'pending' AND gate IN ('timed', 'linger')"
	blocked  = "outbox_messages INDEXED BY outbox_blocked WHERE topic = ?1 AND gate = 'blocked' AND status = 'pending'"
	byStatus = "outbox_messages INDEXED BY outbox_by_status WHERE " + inStatusIndex
	keyDue   = `outbox_messages INDEXED BY outbox_key_due
		WHERE topic = ?1 AND partition_key = ?2 AND partition_key <> '' AND status = 'pending' AND gate <> 'timed'`

	inStatusIndex = "status <> 'claimed' AND (status <> 'pending' OR gate <> 'ready' OR priority <> 0)"
	bestOfKey     = keyDue + " AND gate <> 'linger' ORDER BY priority DESC, seq LIMIT 1"
	leasedSpan    = "seq BETWEEN ?1 AND ?2 AND status = 'claimed' AND lease_token = ?3"
	amongIDs      = "id IN (SELECT value FROM json_each(?2)) AND topic = ?1"
	inRange       = inStatusIndex + " AND topic = ?1 AND seq > ?2 AND seq <= ?4"

	// makeDue makes a message due at the time ?3.
	makeDue = ` SET attempt_count = iif(status IN ('dlq', 'acked'), 0, attempt_count), expiry_count = iif(status = 'acked', 0, expiry_count),
		status = 'pending', gate = 'ready', dlq_reason = NULL, hold_reason = NULL, acked_at = NULL, due_at = NULL, changed_at = ?3 WHERE `
	reviveByID    = "UPDATE outbox_messages INDEXED BY outbox_by_id" + makeDue + amongIDs
	reviveInRange = "UPDATE outbox_messages INDEXED BY outbox_by_status" + makeDue + inRange
)

// Some drivers bind an empty slice as NULL.
const insertMessage = `INSERT INTO outbox_messages (id, topic, payload, partition_key, event_type, tenant_id, headers,
		priority, occurred_at, available_at, linger_micros, content_type, binary_payload)
	VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, coalesce(?9, ` + nowText + `), coalesce(?10, ` + nowText + `), ?11,
		?12, iif(?12 IS NULL, NULL, coalesce(?13, x'')))
	ON CONFLICT (id) DO NOTHING`

func statements() [statementCount]string {
	offerReady := selectOffers("1", "partition_key <> ''") + ready + " AND topic = ?1"
	lowest := " AND priority = (SELECT priority FROM " + ready + " AND topic = ?1 ORDER BY priority LIMIT 1)"
	return [...]string{
		// It changes nothing, but takes the write lock in a pool whose transactions are deferred.
		stmtLock:   "DELETE FROM outbox_topics WHERE 0",
		stmtNow:    "SELECT " + nowMicros,
		stmtInsert: insertMessage,
		stmtTimes: `SELECT (SELECT min(expires_at) FROM outbox_leases WHERE topic = ?1), (SELECT due_at FROM ` + timers + ` ORDER BY due_at LIMIT 1),
			(SELECT min(ends_at) FROM outbox_pauses INDEXED BY outbox_pauses_by_end WHERE topic = ?1),
			EXISTS (SELECT 1 FROM ` + blocked + "), EXISTS (SELECT 1 FROM outbox_turns WHERE topic = ?1)",

		stmtDropExpired: "DELETE FROM outbox_leases WHERE topic = ?1 AND expires_at <= ?2 RETURNING token, alone, max_attempts, seqs",
		stmtFreeExpired: `UPDATE outbox_messages SET
			status = iif(?4 AND attempt_count + 1 >= ?5, 'dlq', 'pending'),
			dlq_reason = iif(?4 AND attempt_count + 1 >= ?5, 'lease_expired', NULL),
			attempt_count = attempt_count + ?4, last_error = iif(?4, ?6, last_error),
			last_error_code = iif(?4, 'lease_expired', last_error_code),
			expiry_count = expiry_count + 1, gate = 'ready', lease_token = NULL, changed_at = ?7
			WHERE ` + leasedSpan + ` RETURNING partition_key`,
		stmtDueTimers: "SELECT seq FROM " + timers + " AND due_at <= ?2 ORDER BY due_at LIMIT ?3",
		stmtPromote: `UPDATE outbox_messages SET gate = iif(` + dueAt + ` > ?3, 'linger', 'ready'), due_at = ` + dueAt + `
			WHERE seq BETWEEN ?1 AND ?2 RETURNING partition_key`,
		stmtBlocked: "SELECT seq FROM " + blocked + " LIMIT ?2",
		stmtUnpark:  "UPDATE outbox_messages SET gate = 'ready' WHERE gate <> 'ready' AND seq = (SELECT seq FROM " + bestOfKey + ")",

		stmtReady: offerReady + " ORDER BY priority DESC, seq",
		// The last chunk of what stmtReady lists.
		stmtNewest: offerReady + lowest + " AND seq >= (SELECT min(seq) FROM (SELECT seq FROM " + ready + " AND topic = ?1" + lowest +
			" ORDER BY seq DESC LIMIT " + strconv.Itoa(chunk) + ")) ORDER BY seq",
		// Those of the next ready messages whose key's oldest is dead, held or delayed.
		stmtStuck: "SELECT seq FROM (SELECT seq, partition_key AS k FROM " + ready + ` AND topic = ?1 ORDER BY priority DESC, seq LIMIT ?2)
			WHERE (SELECT status IN ('dlq', 'held') OR status = 'pending' AND gate = 'timed' FROM outbox_messages INDEXED BY outbox_key_open
			WHERE topic = ?1 AND partition_key = k AND partition_key <> '' AND status <> 'acked' ORDER BY seq LIMIT 1)`,
		stmtKeyWaits: `SELECT EXISTS (SELECT 1 FROM outbox_messages INDEXED BY outbox_one_lease_per_key
			WHERE topic = ?1 AND partition_key = ?2 AND gate = 'lead')
			OR EXISTS (SELECT 1 FROM outbox_pauses WHERE topic = ?1 AND partition_key = ?2)
			OR ?3 IS NOT NULL AND EXISTS (SELECT 1 FROM outbox_turns WHERE topic = ?1 AND partition_key = ?2 AND +priority >= ?3)`,
		stmtKeyInOrder: selectOffers("status = 'pending' AND gate <> 'timed'", "status <> 'pending' OR gate = 'timed'") + `
			outbox_messages INDEXED BY outbox_key_open
			WHERE topic = ?1 AND partition_key = ?2 AND partition_key <> '' AND status <> 'acked' ORDER BY seq`,
		stmtKeyDue:  selectOffers("1", "0") + keyDue + " ORDER BY priority DESC, seq",
		stmtSetGate: "UPDATE OR FAIL outbox_messages SET gate = ?3 WHERE seq BETWEEN ?1 AND ?2",

		stmtAddLease: "INSERT INTO outbox_leases (token, topic, expires_at, alone, max_attempts, seqs, one_key) VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7)",
		stmtClaim: `UPDATE OR FAIL outbox_messages SET status = 'claimed', lease_token = ?3, claimed_by = ?4, changed_at = ?5,
			due_at = NULL, gate = iif(?6 AND seq = ?1, 'lead', 'ready') WHERE seq BETWEEN ?1 AND ?2`,

		stmtRenew:     "UPDATE outbox_leases SET expires_at = " + nowMicros + " + ?2 WHERE token = ?1",
		stmtDropLease: "DELETE FROM outbox_leases WHERE token = ?1 RETURNING seqs, one_key",
		stmtRecord: `UPDATE outbox_messages SET status = ?3, attempt_count = attempt_count + ?4,
			gate = iif(?5 > 0, 'timed', 'ready'), due_at = iif(?5 > 0, ?9 + ?5 + ` + strconv.Itoa(clockTick) + `, NULL),
			dlq_reason = iif(?3 = 'dlq', ?6, NULL), hold_reason = iif(?3 = 'held', ?6, NULL),
			last_error = iif(?7 <> '', ?7, last_error), last_error_code = iif(?7 <> '', nullif(?8, ''), last_error_code),
			lease_token = NULL, changed_at = ?9 WHERE id = ?1 AND lease_token = ?2`,
		stmtAck: `UPDATE OR FAIL outbox_messages SET status = 'acked', gate = 'ready',
			lease_token = NULL, changed_at = ?4, acked_at = ?5 WHERE ` + leasedSpan,
		stmtTouchTopic: `INSERT INTO outbox_topics VALUES (?1, iif(?2, ?4, NULL), iif(?3, ?4, NULL))
			ON CONFLICT (topic) DO UPDATE SET last_success_at = iif(?2, ?4, last_success_at), last_error_at = iif(?3, ?4, last_error_at)`,

		stmtPause: `INSERT INTO outbox_pauses VALUES (?1, ?2, ?3)
			ON CONFLICT (topic, partition_key) DO UPDATE SET ends_at = max(ends_at, ?3)`,
		stmtEndPause: "DELETE FROM outbox_pauses WHERE topic = ?1 AND partition_key = ?2",
		stmtEndPauses: `DELETE FROM outbox_pauses WHERE topic = ?1 AND partition_key IN (SELECT partition_key
			FROM outbox_pauses INDEXED BY outbox_pauses_by_end WHERE topic = ?1 AND ends_at <= ?2 LIMIT ?3) RETURNING partition_key`,

		stmtAwaitTurn: `INSERT OR REPLACE INTO outbox_turns (topic, partition_key, priority, behind)
			SELECT ?1, ?2, priority, (SELECT max(seq) FROM outbox_messages) FROM ` + bestOfKey,
		stmtNextTurn: `SELECT partition_key, priority, behind FROM outbox_turns INDEXED BY outbox_turns_in_order
			WHERE topic = ?1 ORDER BY priority DESC, place LIMIT 1`,
		stmtEndTurn: "DELETE FROM outbox_turns WHERE topic = ?1 AND partition_key = ?2",
		stmtEndTurns: `DELETE FROM outbox_turns WHERE place IN (SELECT place FROM outbox_turns WHERE topic = ?1 LIMIT ?2)
			RETURNING partition_key`,

		stmtLookup: "SELECT " + entryColumns(false) + " FROM outbox_messages INDEXED BY outbox_by_id WHERE " + amongIDs,
		stmtDelete: "DELETE FROM outbox_messages INDEXED BY outbox_by_id WHERE " + amongIDs + " AND status = ?3",
		stmtRetry: reviveByID + " AND status = 'pending' AND (gate IN ('timed', 'linger') AND " + dueAt + " > ?3" + `
			OR EXISTS (SELECT 1 FROM outbox_pauses p WHERE p.topic = ?1 AND p.partition_key = outbox_messages.partition_key AND ends_at > ?3))
			RETURNING partition_key`,
		stmtRevive: reviveByID + " AND status = ?4 RETURNING partition_key",

		stmtNextRange: "SELECT max(seq), min(created_at) <= " + nowMicros + " - ?4, count(*) FROM (SELECT seq, created_at FROM " + byStatus +
			" AND topic = ?1 AND seq > ?2 AND status = ?3 ORDER BY seq LIMIT ?5)",
		stmtReleaseRange: reviveInRange + " AND status = 'held' AND hold_reason = ?5 RETURNING partition_key",
		stmtRedriveRange: reviveInRange + " AND status = 'dlq' RETURNING partition_key",
		stmtDeleteRange:  "DELETE FROM outbox_messages INDEXED BY outbox_by_status WHERE " + inRange + " AND status = ?3 AND changed_at <= ?5",
	}
}
