-- Claims and finishes are functions, so that each is one round trip and holds no
-- lock while it waits for its client. A queue's statistics are always out of date,
-- so each statement is written for the one index that gives its order, and joins
-- the messages only by a row's address (ctid) or id.

CREATE OR REPLACE FUNCTION outbox_micros(micros bigint) RETURNS interval LANGUAGE sql IMMUTABLE
AS 'SELECT micros * interval ''1 microsecond''';

-- outbox_unix is a time in microseconds since 1970, and 0 for any earlier one. It is
-- a microsecond early, which covers any rounding.
CREATE OR REPLACE FUNCTION outbox_unix(t timestamptz) RETURNS bigint LANGUAGE sql STABLE
AS $$ SELECT CASE WHEN t <= 'epoch' THEN 0 ELSE (date_part('epoch', t) * 1000000)::bigint - 1 END $$;

-- outbox_gate is the gate of a message that is not claimed and waits for no time.
CREATE OR REPLACE FUNCTION outbox_gate(status text, partition_key text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN status <> 'pending' THEN status WHEN partition_key <> '' THEN 'keyed' ELSE 'ready' END $$;

-- outbox_size is the bytes of a message's payload and headers.
CREATE OR REPLACE FUNCTION outbox_size(payload json, binary_payload bytea, headers json) RETURNS integer LANGUAGE sql STABLE
AS $$ SELECT coalesce(octet_length(binary_payload), octet_length(payload::text)) + coalesce(octet_length(headers::text), 0) $$;

-- outbox_quick_size is outbox_size, or NULL if that would have to fetch a large payload.
CREATE OR REPLACE FUNCTION outbox_quick_size(payload json, binary_payload bytea, headers json) RETURNS integer LANGUAGE sql STABLE
AS $$ SELECT CASE WHEN pg_column_size(payload) <= 2048 THEN outbox_size(payload, binary_payload, headers) END $$;

-- outbox_ticket draws a number that is above every seq so far. The caller needs no right on the sequence.
CREATE OR REPLACE FUNCTION outbox_ticket() RETURNS bigint LANGUAGE plpgsql SECURITY DEFINER
AS $$ BEGIN RETURN nextval('outbox_messages_seq_seq'); END $$;

-- outbox_lock puts a topic's claims of keys in sequence with whatever changes a key's row.
-- Claims take it alone, the finishes that send a key to the back share it, and producers never take it.
CREATE OR REPLACE FUNCTION outbox_lock(p_topic text, p_shared boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE invalid_transaction_state USING MESSAGE = 'the outbox needs READ COMMITTED here, to see what the last holder of its lock did';
    ELSIF p_shared THEN
        PERFORM pg_advisory_xact_lock_shared('outbox_messages'::regclass::oid::integer, hashtext(p_topic));
    ELSE
        PERFORM pg_advisory_xact_lock('outbox_messages'::regclass::oid::integer, hashtext(p_topic));
    END IF;
END $$;

-- outbox_mark_store tells the triggers that this transaction's updates are the store's own.
CREATE OR REPLACE FUNCTION outbox_mark_store() RETURNS text LANGUAGE sql
AS $$ SELECT set_config('outbox.store', 'on', true) $$;
