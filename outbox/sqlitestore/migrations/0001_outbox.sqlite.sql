-- Other programs insert with their own SQLite, so the defaults, checks and
-- triggers use nothing newer than its JSON functions.
CREATE TABLE outbox_messages (
    seq INTEGER PRIMARY KEY AUTOINCREMENT,

    -- Delivery state. It comes first so that reading it never walks a large payload.
    -- Times are microseconds since 1970, but for acked_at.
    status          TEXT NOT NULL DEFAULT 'pending',
    -- The gate keeps a pending message that cannot be claimed out of a claim's way:
    --   ready    it makes its key due
    --   timed    it waits for due_at
    --   linger   likewise, but a claim of its key sweeps it along
    --   parked   it is due, and its key was in hand
    --   blocked  it is due, behind an earlier message of its key that is not
    -- One claimed message of each key has the gate lead.
    gate            TEXT NOT NULL DEFAULT 'ready',
    attempt_count   INTEGER NOT NULL DEFAULT 0,
    expiry_count    INTEGER NOT NULL DEFAULT 0,
    created_at      INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
    changed_at      INTEGER NOT NULL DEFAULT (CAST(round((julianday('now') - 2440587.5) * 86400000) AS INTEGER) * 1000),
    due_at          INTEGER,
    acked_at        TEXT,
    last_error      TEXT,
    last_error_code TEXT,
    dlq_reason      TEXT,
    hold_reason     TEXT,
    claimed_by      TEXT,
    lease_token     TEXT,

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

-- Every index ends in seq by itself.
CREATE UNIQUE INDEX outbox_by_id ON outbox_messages (id);
-- This leaves out the usual message until it is finished: outbox_ready lists it, and then its lease does.
CREATE INDEX outbox_by_status ON outbox_messages (topic, status)
    WHERE status <> 'claimed' AND (status <> 'pending' OR gate <> 'ready' OR priority <> 0);
CREATE INDEX outbox_by_type ON outbox_messages (topic, event_type) WHERE event_type <> '';
CREATE INDEX outbox_ready ON outbox_messages (topic, priority DESC) WHERE status = 'pending' AND gate = 'ready';
CREATE INDEX outbox_timers ON outbox_messages (topic, due_at) WHERE gate IN ('timed', 'linger') AND status = 'pending';
CREATE INDEX outbox_blocked ON outbox_messages (topic) WHERE gate = 'blocked' AND status = 'pending';
CREATE INDEX outbox_key_due ON outbox_messages (topic, partition_key, priority DESC)
    WHERE partition_key <> '' AND status = 'pending' AND gate <> 'timed';
CREATE INDEX outbox_key_open ON outbox_messages (topic, partition_key) WHERE partition_key <> '' AND status <> 'acked';
CREATE INDEX outbox_key_acked ON outbox_messages (topic, partition_key) WHERE partition_key <> '' AND status = 'acked';
CREATE UNIQUE INDEX outbox_one_lease_per_key ON outbox_messages (topic, partition_key) WHERE gate = 'lead';

-- One row for each batch in hand, so that renewing writes one row.
CREATE TABLE outbox_leases (
    token        TEXT PRIMARY KEY,
    topic        TEXT NOT NULL,
    expires_at   INTEGER NOT NULL,
    alone        INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    -- Its messages, as a JSON array. No index lists a topic's claimed messages.
    seqs         TEXT NOT NULL
) WITHOUT ROWID;

CREATE TABLE outbox_topics (
    topic           TEXT PRIMARY KEY,
    last_success_at INTEGER,
    last_error_at   INTEGER
) WITHOUT ROWID;

-- No worker would find such a row, or be able to read it. A CHECK would run again at each claim.
CREATE TRIGGER outbox_admit BEFORE INSERT ON outbox_messages
WHEN NEW.status <> 'pending' AND NEW.status NOT IN ('held', 'dlq', 'acked')
    OR NEW.gate <> 'ready' AND NEW.gate NOT IN ('timed', 'linger', 'parked', 'blocked')
    OR typeof(NEW.created_at) <> 'integer' OR typeof(NEW.changed_at) <> 'integer' OR typeof(coalesce(NEW.due_at, 0)) <> 'integer'
    OR typeof(NEW.attempt_count) <> 'integer' OR typeof(NEW.expiry_count) <> 'integer'
BEGIN
    SELECT RAISE(ABORT, 'new row for outbox_messages breaks the rule delivery_state_must_be_left_to_its_defaults');
END;

-- The clock ticks in milliseconds, so one is added to keep a delay from ending early.
CREATE TRIGGER outbox_schedule AFTER INSERT ON outbox_messages
WHEN NEW.linger_micros > 0 OR julianday(NEW.available_at) > julianday('now')
BEGIN
    UPDATE outbox_messages SET
        gate = CASE WHEN julianday(available_at) > julianday('now') THEN 'timed' ELSE 'linger' END,
        due_at = 1000 + CASE WHEN julianday(available_at) > julianday('now')
            THEN CAST(round((julianday(available_at) - 2440587.5) * 86400000) AS INTEGER) * 1000
            ELSE created_at + linger_micros END
    WHERE seq = NEW.seq;
END;

-- A trigger, so that deleting a dead message by hand frees its key too.
CREATE TRIGGER outbox_deleted AFTER DELETE ON outbox_messages
WHEN OLD.status <> 'acked' AND OLD.partition_key <> ''
BEGIN
    UPDATE outbox_messages SET gate = 'ready' WHERE gate <> 'ready' AND seq = (
        SELECT seq FROM outbox_messages INDEXED BY outbox_key_due
        WHERE topic = OLD.topic AND partition_key = OLD.partition_key
          AND partition_key <> '' AND status = 'pending' AND gate <> 'timed' AND gate <> 'linger'
        ORDER BY priority DESC, seq LIMIT 1);
END;
