-- outbox_admit checks a new message and sets its gate. Content never changes, and
-- CHECK constraints would be parsed and run again at each claim and each ack.
CREATE OR REPLACE FUNCTION outbox_admit() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_broken text := CASE
        WHEN greatest(octet_length(NEW.payload::text), octet_length(NEW.binary_payload)) > 1048576 THEN 'payload_must_be_at_most_1_mib'
        WHEN (NEW.content_type IS NULL) <> (NEW.binary_payload IS NULL) OR NEW.content_type IS NOT NULL AND NEW.payload::text <> 'null'
            THEN 'binary_payload_must_come_with_a_content_type_and_a_null_payload'
        WHEN NEW.content_type COLLATE "C" !~ '^[ -~]{1,255}$'
            OR lower(translate(NEW.content_type, ' "', '') COLLATE "C") IN ('application/json', 'application/json;charset=utf-8')
            THEN 'content_type_must_be_1_to_255_printable_ascii_and_not_json'
        WHEN json_typeof(NEW.headers) <> 'object' OR octet_length(NEW.headers::text) > 1048576
            THEN 'headers_must_be_a_json_object_of_at_most_1_mib'
        WHEN NEW.id = '' OR NEW.topic = '' OR greatest(octet_length(NEW.id), octet_length(NEW.topic)) > 512
            THEN 'id_and_topic_must_be_1_to_512_bytes'
        WHEN greatest(octet_length(NEW.partition_key), octet_length(NEW.event_type), octet_length(NEW.tenant_id)) > 512
            THEN 'key_type_and_tenant_must_be_at_most_512_bytes'
        WHEN least(NEW.occurred_at, NEW.available_at) < '0001-01-01Z' OR greatest(NEW.occurred_at, NEW.available_at) >= '10000-01-01Z'
            THEN 'times_must_lie_in_the_years_1_to_9999'
        WHEN NEW.linger_micros < 0 OR NEW.linger_micros >= 1e16::bigint THEN 'linger_micros_must_be_under_1e16_and_not_negative'
        -- No worker would find such a row, or be able to read it.
        WHEN NEW.status NOT IN ('pending', 'held', 'dlq', 'acked')
            OR NEW.gate NOT IN ('ready', 'keyed', 'timed', 'linger', 'parked', 'blocked', 'held', 'dlq', 'acked')
            OR NOT isfinite(NEW.created_at) OR NOT isfinite(NEW.changed_at) OR NOT isfinite(NEW.due_at)
            OR NEW.attempt_count NOT BETWEEN 0 AND 2000000000 OR NEW.expiry_count NOT BETWEEN 0 AND 2000000000
            THEN 'delivery_state_must_be_left_to_its_defaults'
    END;
BEGIN
    IF v_broken IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = 'new row for outbox_messages breaks the rule ' || v_broken,
            CONSTRAINT = v_broken, TABLE = TG_TABLE_NAME, SCHEMA = TG_TABLE_SCHEMA;
    END IF;
    IF NEW.content_type IS NOT NULL THEN
        NEW.payload := 'null';
    END IF;
    IF NEW.status <> 'pending' THEN
        NEW.gate := NEW.status;
    ELSIF NEW.available_at > NEW.created_at THEN
        NEW.gate := 'timed';
        NEW.due_at := NEW.available_at;
    ELSIF NEW.linger_micros > 0 THEN
        NEW.gate := 'linger';
        NEW.due_at := NEW.created_at + NEW.linger_micros * interval '1 microsecond';
    ELSIF NEW.gate NOT IN ('timed', 'linger') OR NEW.due_at IS NULL THEN -- A copied row keeps its backoff.
        NEW.gate := CASE WHEN NEW.partition_key <> '' THEN 'keyed' ELSE 'ready' END;
    END IF;
    -- Workers may have read past a time that is over.
    IF NEW.due_at < clock_timestamp() THEN
        NEW.due_at := clock_timestamp();
    END IF;
    RETURN NEW;
END $$;

-- The triggers below run as their owner, so that an edit needs rights on the messages
-- alone. They take no lock on the topic, and leave the waking of keys to the next claim.

CREATE OR REPLACE FUNCTION outbox_count_edit() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    PERFORM nextval('outbox_edits');
    RETURN NULL;
END $$;

-- Deleting a message frees those behind it. A key's row goes once the messages of its last batch do.
CREATE OR REPLACE FUNCTION outbox_deleted() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    v_turn bigint := outbox_ticket();
BEGIN
    IF TG_OP = 'TRUNCATE' THEN -- It may restart the sequence, which would leave the keys' floors above their new messages.
        DELETE FROM outbox_keys;
        DELETE FROM outbox_turns;
        RETURN NULL;
    END IF;
    WITH touched AS MATERIALIZED (
        SELECT topic, partition_key, max(seq) AS seq, bool_or(status <> 'acked') AS was_open
        FROM deleted WHERE partition_key <> '' GROUP BY topic, partition_key
    ), edits AS (
        INSERT INTO outbox_turns (turn, seq, topic, partition_key) SELECT v_turn, seq, topic, partition_key FROM touched WHERE was_open)
    DELETE FROM outbox_keys WHERE ctid = ANY (ARRAY(
        SELECT idle.ctid FROM touched, outbox_key(touched.topic, touched.partition_key) AS k, LATERAL (
            SELECT ctid FROM outbox_keys
            WHERE topic = k.topic AND partition_key = k.partition_key AND revision <= k.revision
              AND k.due_from <= touched.seq AND k.paused_until IS NULL
              AND NOT EXISTS (SELECT FROM outbox_leases WHERE token = k.lease_token OFFSET 0)
            FOR UPDATE SKIP LOCKED) idle));
    RETURN NULL;
END $$;

-- When a status is changed by hand, the gate follows it, and the message leaves its lease.
CREATE OR REPLACE FUNCTION outbox_edited() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    UPDATE outbox_messages SET lease_token = NULL,
        gate = CASE WHEN status = 'pending' AND due_at > statement_timestamp() THEN 'timed' ELSE outbox_gate(status, partition_key) END
    WHERE id = NEW.id;
    IF NEW.partition_key <> '' THEN
        INSERT INTO outbox_turns (turn, seq, topic, partition_key) VALUES (outbox_ticket(), NEW.seq, NEW.topic, NEW.partition_key);
        -- The key is free once none of its messages is left in the lease.
        UPDATE outbox_keys SET lease_token = NULL
        WHERE OLD.status = 'claimed' AND topic = NEW.topic AND partition_key = NEW.partition_key AND lease_token = OLD.lease_token
          AND NOT EXISTS (
            SELECT FROM outbox_messages
            WHERE topic = NEW.topic AND partition_key = NEW.partition_key AND partition_key <> '' AND gate <> 'acked' AND status = 'claimed'
            ORDER BY seq OFFSET 0);
    END IF;
    RETURN NULL;
END $$;
