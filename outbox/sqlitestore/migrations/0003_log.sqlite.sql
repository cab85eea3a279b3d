-- This step separates each message from its delivery. A worker that was left running then fails, and takes nothing.
DROP TRIGGER outbox_admit;
DROP TRIGGER outbox_schedule;
DROP TRIGGER outbox_deleted;
DROP TRIGGER outbox_guard_binary;
DROP INDEX outbox_by_status;
DROP INDEX outbox_ready;
DROP INDEX outbox_timers;
DROP INDEX outbox_blocked;
DROP INDEX outbox_key_due;
DROP INDEX outbox_key_open;
DROP INDEX outbox_key_acked;
DROP INDEX outbox_one_lease_per_key;
ALTER TABLE outbox_leases RENAME TO outbox_old_leases;

-- The tables below belong to the store. Package driver describes their columns, and their times are microseconds since 1970.
CREATE TABLE outbox_subscriptions (
    id     INTEGER PRIMARY KEY,
    topic  TEXT NOT NULL,
    name   TEXT NOT NULL,
    seq    INTEGER NOT NULL,
    ahead  INTEGER NOT NULL,
    since  INTEGER NOT NULL,
    -- These two are JSON arrays.
    types  TEXT NOT NULL,
    leases TEXT NOT NULL,
    memo   TEXT NOT NULL,
    UNIQUE (topic, name)
);

CREATE TABLE outbox_leases (
    subscription INTEGER NOT NULL,
    id           INTEGER NOT NULL,
    token        TEXT NOT NULL,
    owner        TEXT NOT NULL,
    reach        INTEGER NOT NULL,
    claimed_at   INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    ended_at     INTEGER NOT NULL,
    seqs         TEXT NOT NULL,
    memo         TEXT NOT NULL,
    -- The places in seqs, from 0, of the messages that handlers have acked in their own transactions. Each follows a comma.
    acked        TEXT NOT NULL,
    PRIMARY KEY (subscription, id)
);
CREATE INDEX outbox_leases_by_reach ON outbox_leases (subscription, reach);

CREATE TABLE outbox_waiting (
    subscription  INTEGER NOT NULL,
    seq           INTEGER NOT NULL,
    partition_key TEXT NOT NULL,
    rank          INTEGER NOT NULL,
    size          INTEGER NOT NULL,
    status        TEXT NOT NULL,
    line          INTEGER NOT NULL,
    wake          INTEGER NOT NULL,
    due_at        INTEGER NOT NULL,
    changed_at    INTEGER NOT NULL,
    attempts      INTEGER NOT NULL,
    expiries      INTEGER NOT NULL,
    replays       INTEGER NOT NULL,
    error         TEXT,
    code          TEXT,
    reason        TEXT,
    claimed_by    TEXT,
    PRIMARY KEY (subscription, seq)
) WITHOUT ROWID;
CREATE INDEX outbox_waiting_timers ON outbox_waiting (subscription, wake, seq) WHERE wake <> 0;
CREATE INDEX outbox_waiting_lines ON outbox_waiting (subscription, partition_key, line, rank, seq) WHERE line <> 0;
CREATE INDEX outbox_waiting_by_status ON outbox_waiting (subscription, status, seq) WHERE status <> 'acked' AND status <> 'discarded';
CREATE INDEX outbox_waiting_open ON outbox_waiting (subscription, partition_key, seq)
    WHERE status <> 'acked' AND status <> 'discarded' AND partition_key <> '';

CREATE TABLE outbox_keys (
    subscription INTEGER NOT NULL,
    name         TEXT NOT NULL,
    rank         INTEGER NOT NULL,
    turn         INTEGER NOT NULL,
    memo         TEXT NOT NULL,
    PRIMARY KEY (subscription, name)
) WITHOUT ROWID;
CREATE INDEX outbox_keys_queue ON outbox_keys (subscription, rank, turn) WHERE turn <> 0;

-- The rows whose messages may have been deleted, for the next claim to drop.
CREATE TABLE outbox_deletions (
    subscription INTEGER NOT NULL,
    seq          INTEGER NOT NULL,
    PRIMARY KEY (subscription, seq)
) WITHOUT ROWID;

-- Each of these ends in seq by itself.
CREATE INDEX outbox_in_order ON outbox_messages (topic);
CREATE INDEX outbox_by_key ON outbox_messages (topic, partition_key) WHERE partition_key <> '';
CREATE INDEX outbox_urgent ON outbox_messages (topic) WHERE priority > 0;

-- Each topic that a worker or an operator has touched gets its default subscription. Its cursor stands after
-- the last message that was touched or is delayed, and every message up to there gets a row.
INSERT INTO outbox_subscriptions (topic, name, seq, ahead, since, types, leases, memo)
SELECT topic, '', max(seq), max(seq), 0, '[]', '[]', '' FROM (
    SELECT topic, seq FROM outbox_messages
    WHERE status <> 'pending' OR gate = 'timed' OR changed_at <> created_at OR attempt_count + expiry_count > 0 OR claimed_by IS NOT NULL
    UNION ALL SELECT topic, 0 FROM outbox_topics UNION ALL SELECT topic, 0 FROM outbox_pauses)
GROUP BY topic;

INSERT INTO outbox_waiting
SELECT s.id, m.seq, coalesce(partition_key, ''), -priority,
    length(CAST(coalesce(binary_payload, payload) AS BLOB)) + coalesce(length(CAST(headers AS BLOB)), 0),
    replace(status, 'claimed', 'pending'), status IN ('pending', 'claimed') AND NOT timed,
    CASE WHEN NOT timed THEN 0 WHEN gate = 'linger' THEN 1 ELSE max(due_at, 1) END,
    CASE WHEN NOT timed THEN changed_at WHEN gate = 'timed' AND claimed_by IS NULL THEN due_at + max(linger_micros, 0) ELSE due_at END,
    changed_at, attempt_count, expiry_count, 0, last_error, last_error_code,
    CASE status WHEN 'dlq' THEN dlq_reason WHEN 'held' THEN hold_reason END, claimed_by
FROM outbox_subscriptions s CROSS JOIN (
    SELECT *, status = 'pending' AND gate IN ('timed', 'linger') AND due_at IS NOT NULL AS timed FROM outbox_messages) m
WHERE m.topic = s.topic AND m.seq <= s.seq;

-- The keys are in hex, since JSON would change one that is not UTF-8.
INSERT INTO outbox_leases
SELECT s.id, min(m.seq), l.token, coalesce(max(claimed_by), ''), 0, max(changed_at), l.expires_at, 0, json_group_array(m.seq),
    json_object('keys', json('[' || group_concat(DISTINCT '"\u0000' || hex(partition_key) || '"') FILTER (WHERE partition_key <> '') || ']'),
        'rows', count(*), 'ttl', 30000000, 'max_attempts', l.max_attempts, 'alone', json(iif(l.alone, 'true', 'false'))), ''
FROM outbox_old_leases l CROSS JOIN json_each(l.seqs) j CROSS JOIN outbox_messages m CROSS JOIN outbox_subscriptions s
WHERE m.seq = j.value AND m.lease_token = l.token AND m.status = 'claimed' AND s.topic = l.topic
GROUP BY l.token;

INSERT INTO outbox_keys
SELECT s.id, partition_key, -4294967296, ends_at, json_object('paused_until', ends_at)
FROM outbox_pauses p JOIN outbox_subscriptions s ON s.topic = p.topic;

-- The memo starts a review, in which the first claims work out what each key has.
UPDATE outbox_subscriptions AS s SET leases = (SELECT json_group_array(id) FROM outbox_leases WHERE subscription = s.id), memo = json_object(
    'counter', s.seq, 'review', json('{"a": 0, "b": 1}'),
    'keys', (SELECT count(*) FROM outbox_keys WHERE subscription = s.id), 'queue', json('[{"a": -4294967296, "b": 1}]'),
    'clock', 0, 'created', CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000,
    'succeeded', (SELECT last_success_at FROM outbox_topics WHERE topic = s.topic),
    'failed', (SELECT last_error_at FROM outbox_topics WHERE topic = s.topic));

DROP TABLE outbox_old_leases;
DROP TABLE outbox_topics;
DROP TABLE outbox_pauses;
DROP TABLE outbox_turns;

-- Copying to a new table would be quicker, but would lose the indexes, triggers and foreign keys that a program has added.
ALTER TABLE outbox_messages DROP COLUMN status;
ALTER TABLE outbox_messages DROP COLUMN gate;
ALTER TABLE outbox_messages DROP COLUMN attempt_count;
ALTER TABLE outbox_messages DROP COLUMN expiry_count;
ALTER TABLE outbox_messages DROP COLUMN changed_at;
ALTER TABLE outbox_messages DROP COLUMN due_at;
ALTER TABLE outbox_messages DROP COLUMN acked_at;
ALTER TABLE outbox_messages DROP COLUMN last_error;
ALTER TABLE outbox_messages DROP COLUMN last_error_code;
ALTER TABLE outbox_messages DROP COLUMN dlq_reason;
ALTER TABLE outbox_messages DROP COLUMN hold_reason;
ALTER TABLE outbox_messages DROP COLUMN claimed_by;
ALTER TABLE outbox_messages DROP COLUMN lease_token;

-- No worker would find such a message. It comes of copying the tables without sqlite_sequence.
CREATE TRIGGER outbox_admit AFTER INSERT ON outbox_messages
WHEN typeof(NEW.created_at) <> 'integer' OR EXISTS (SELECT 1 FROM outbox_subscriptions WHERE topic = NEW.topic AND max(seq, ahead) >= NEW.seq)
BEGIN
    SELECT RAISE(ABORT, 'new row for outbox_messages breaks the rule created_at_must_be_left_to_its_default') WHERE typeof(NEW.created_at) <> 'integer';
    SELECT RAISE(ABORT, 'the outbox''s sequence is behind its subscriptions. Run: DELETE FROM sqlite_sequence WHERE name = ''outbox_messages''; INSERT INTO sqlite_sequence SELECT ''outbox_messages'', max(max(seq, ahead)) FROM outbox_subscriptions');
END;

CREATE TRIGGER outbox_deleted AFTER DELETE ON outbox_messages
BEGIN
    INSERT INTO outbox_deletions SELECT subscription, w.seq FROM outbox_subscriptions s CROSS JOIN outbox_waiting w
    WHERE s.topic = OLD.topic AND subscription = s.id AND w.seq = OLD.seq ON CONFLICT DO NOTHING;
END;

-- INSERT OR REPLACE fires no trigger for the row that it deletes. So any repeat of an id leaves a note, and the claim checks it.
CREATE TRIGGER outbox_repeated BEFORE INSERT ON outbox_messages
WHEN EXISTS (SELECT 1 FROM outbox_messages WHERE id = NEW.id)
BEGIN
    INSERT INTO outbox_deletions SELECT subscription, w.seq FROM outbox_messages m CROSS JOIN outbox_subscriptions s CROSS JOIN outbox_waiting w
    WHERE m.id = NEW.id AND s.topic = m.topic AND subscription = s.id AND w.seq = m.seq ON CONFLICT DO NOTHING;
END;

-- A row for each message and each subscription that has it. Until a topic has a subscription, its messages are pending for the default one.
CREATE VIEW outbox_deliveries AS
SELECT m.id, m.topic, coalesce(s.name, '') AS subscription,
    CASE WHEN l.ended_at = 0 THEN 'claimed' WHEN l.ended_at > 0 THEN 'acked' ELSE coalesce(w.status, 'pending') END AS status,
    coalesce(w.attempts, 0) AS attempt_count, w.error AS last_error, w.code AS last_error_code,
    CASE WHEN w.status = 'dlq' THEN w.reason END AS dlq_reason, coalesce(l.owner, w.claimed_by) AS claimed_by,
    strftime('%Y-%m-%dT%H:%M:%fZ', CASE WHEN w.status = 'acked' THEN w.changed_at ELSE nullif(l.ended_at, 0) END / 1e6, 'unixepoch') AS acked_at
FROM outbox_messages m
LEFT JOIN outbox_subscriptions s ON s.topic = m.topic AND s.memo <> ''
LEFT JOIN outbox_waiting w ON w.subscription = s.id AND w.seq = m.seq
LEFT JOIN outbox_leases l ON l.rowid = CASE
    WHEN w.status = 'pending' THEN (
        SELECT o.rowid FROM json_each(s.leases) j CROSS JOIN outbox_leases o
        WHERE o.subscription = s.id AND o.id = j.value AND instr(replace(replace(o.seqs, '[', ','), ']', ','), ',' || m.seq || ','))
    WHEN w.seq IS NULL AND m.seq <= s.seq THEN (
        SELECT o.rowid FROM outbox_leases o
        WHERE o.subscription = s.id AND instr(replace(replace(o.seqs, '[', ','), ']', ','), ',' || m.seq || ',')
            AND o.reach = (SELECT min(reach) FROM outbox_leases WHERE subscription = s.id AND reach >= m.seq)) END
WHERE CASE WHEN w.seq IS NOT NULL THEN w.status <> 'discarded' WHEN l.id IS NOT NULL OR s.id IS NULL THEN 1
    ELSE m.seq > s.seq AND m.created_at >= s.since AND (s.types = '[]' OR m.event_type IN (SELECT value FROM json_each(s.types))) END;
