-- Other programs insert with their own SQLite, so the defaults, checks and
-- triggers use nothing newer than its JSON functions.
--
-- A message is written once. AUTOINCREMENT keeps an emptied table from starting again behind the cursors.
CREATE TABLE outbox_messages (
    seq        INTEGER PRIMARY KEY AUTOINCREMENT,
    created_at INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),

    -- Content. Any program may insert these; only topic and payload are required.
    -- Times are ISO 8601 text, in UTC unless they give an offset.
    id            TEXT NOT NULL DEFAULT (lower(
        hex(randomblob(4)) || '-' || hex(randomblob(2)) || '-4' || substr(hex(randomblob(2)), 2) || '-' ||
        substr('89ab', 1 + (random() & 3), 1) || substr(hex(randomblob(2)), 2) || '-' || hex(randomblob(6)))),
    topic         TEXT NOT NULL,
    partition_key TEXT,
    event_type    TEXT,
    tenant_id     TEXT,
    priority      INTEGER NOT NULL DEFAULT 0,
    occurred_at   TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    available_at  TEXT NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ', 'now')),
    linger_micros INTEGER NOT NULL DEFAULT 0,
    headers       TEXT,
    payload       TEXT NOT NULL,
    -- A binary message has a content type, its bytes in binary_payload, and 'null' as its payload.
    content_type   TEXT,
    binary_payload BLOB,

    CONSTRAINT payload_must_be_at_most_1_mib CHECK (length(CAST(payload AS BLOB)) <= 1048576),
    CONSTRAINT payload_must_be_valid_json
        CHECK (json_valid(CAST(payload AS TEXT)) AND instr(CAST(payload AS BLOB), x'00') = 0),
    CONSTRAINT headers_must_be_a_json_object_of_at_most_1_mib CHECK (headers IS NULL OR (
        json_valid(CAST(headers AS TEXT)) AND json_type(CAST(headers AS TEXT)) = 'object'
        AND length(CAST(headers AS BLOB)) <= 1048576)),
    CONSTRAINT id_topic_key_and_type_must_be_text CHECK (
        typeof(id) <> 'blob' AND typeof(topic) <> 'blob' AND typeof(partition_key) <> 'blob' AND typeof(event_type) <> 'blob'),
    CONSTRAINT id_and_topic_must_be_1_to_512_bytes
        CHECK (length(CAST(id AS BLOB)) BETWEEN 1 AND 512 AND length(CAST(topic AS BLOB)) BETWEEN 1 AND 512),
    CONSTRAINT key_type_and_tenant_must_be_at_most_512_bytes CHECK (length(CAST(partition_key AS BLOB)) <= 512
        AND length(CAST(event_type AS BLOB)) <= 512 AND length(CAST(tenant_id AS BLOB)) <= 512),
    CONSTRAINT priority_must_be_a_32_bit_integer CHECK (
        typeof(priority) = 'integer' AND priority BETWEEN -2147483648 AND 2147483647),
    CONSTRAINT linger_micros_must_be_an_integer_under_1e16 CHECK (typeof(linger_micros) = 'integer' AND linger_micros < 1e16),
    CONSTRAINT times_must_be_iso_8601_text CHECK (
        occurred_at GLOB '????-??-??*' AND julianday(occurred_at) IS NOT NULL
        AND available_at GLOB '????-??-??*' AND julianday(available_at) IS NOT NULL)
);
CREATE UNIQUE INDEX outbox_by_id ON outbox_messages (id);
CREATE INDEX outbox_by_type ON outbox_messages (topic, event_type) WHERE event_type <> '';

CREATE TRIGGER outbox_admit_content BEFORE INSERT ON outbox_messages
WHEN NEW.linger_micros < 0 OR NEW.content_type IS NOT NULL OR NEW.binary_payload IS NOT NULL
BEGIN
    SELECT RAISE(ABORT, 'new row for outbox_messages breaks the rule linger_micros_must_not_be_negative')
    WHERE NEW.linger_micros < 0;
    SELECT RAISE(ABORT, 'new row for outbox_messages breaks the rule binary_payload_must_be_a_blob_of_at_most_1_mib_with_a_content_type')
    WHERE typeof(NEW.content_type) <> 'text' OR typeof(NEW.binary_payload) <> 'blob' OR length(NEW.binary_payload) > 1048576;
    SELECT RAISE(ABORT, 'new row for outbox_messages breaks the rule content_type_must_be_1_to_255_printable_characters')
    WHERE length(NEW.content_type) > 255 OR trim(NEW.content_type) = '' OR NEW.content_type GLOB '*[^ -~]*';
    SELECT RAISE(ABORT, 'new row for outbox_messages breaks the rule json_must_go_in_payload_with_no_content_type')
    WHERE lower(replace(replace(NEW.content_type, ' ', ''), '"', '')) IN ('application/json', 'application/json;charset=utf-8');
END;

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
