-- Nothing here reads or rewrites the messages, so it is quick on a table of any size.

-- A binary message has a content type, its bytes in binary_payload, and 'null' as its payload.
ALTER TABLE outbox_messages ADD COLUMN content_type TEXT;
ALTER TABLE outbox_messages ADD COLUMN binary_payload BLOB;

-- Whether the lease was claimed under PerKey. A worker that knows only version 1 leaves it NULL.
ALTER TABLE outbox_leases ADD COLUMN per_key INTEGER;

-- Such a worker would deliver a binary message as 'null'. It adds the lease last,
-- in the transaction of its claim, so this undoes the whole claim.
CREATE TRIGGER outbox_guard_binary BEFORE INSERT ON outbox_leases
WHEN NEW.per_key IS NULL AND EXISTS (
    SELECT 1 FROM json_each(NEW.seqs) CROSS JOIN outbox_messages ON seq = value WHERE content_type IS NOT NULL)
BEGIN
    SELECT RAISE(ABORT, 'the next batch has a binary message, which only a worker started on schema version 2 can deliver');
END;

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

-- No message of a key is claimed while the key is here. Times are microseconds since 1970.
CREATE TABLE outbox_pauses (
    topic         TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    ends_at       INTEGER NOT NULL,
    PRIMARY KEY (topic, partition_key)
) WITHOUT ROWID;
CREATE INDEX outbox_pauses_by_end ON outbox_pauses (topic, ends_at);

-- The keys that have had a batch under PerKey, have more messages due, and wait
-- for their next turn. That comes after the messages of their priority up to the
-- seq in behind, and after the keys with a lower place.
CREATE TABLE outbox_turns (
    place         INTEGER PRIMARY KEY,
    topic         TEXT NOT NULL,
    partition_key TEXT NOT NULL,
    priority      INTEGER NOT NULL,
    behind        INTEGER NOT NULL,
    UNIQUE (topic, partition_key)
);
CREATE INDEX outbox_turns_in_order ON outbox_turns (topic, priority DESC);

-- Deleting a message may let its key be claimed again. A lingering message keeps
-- nothing back, so it is now left out: the search steps over the key's other
-- lingering messages, which made deleting many of them quadratic. One whose linger
-- ended as it began was redriven by a version 1 store, and does keep others back.
DROP TRIGGER outbox_deleted;
CREATE TRIGGER outbox_deleted AFTER DELETE ON outbox_messages
WHEN OLD.status <> 'acked' AND OLD.partition_key <> ''
    AND NOT (OLD.status = 'pending' AND OLD.gate = 'linger' AND OLD.due_at > OLD.changed_at)
BEGIN
    UPDATE outbox_messages SET gate = 'ready' WHERE gate <> 'ready' AND seq = (
        SELECT seq FROM outbox_messages INDEXED BY outbox_key_due
        WHERE topic = OLD.topic AND partition_key = OLD.partition_key
          AND partition_key <> '' AND status = 'pending' AND gate <> 'timed' AND gate <> 'linger'
        ORDER BY priority DESC, seq LIMIT 1);
END;
