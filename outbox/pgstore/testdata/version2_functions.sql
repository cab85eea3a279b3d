-- The functions of schema version 2, as they were released. Never edit this file.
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
        RAISE 'the outbox needs READ COMMITTED here, to see what the last holder of its lock did';
    ELSIF p_shared THEN
        PERFORM pg_advisory_xact_lock_shared('outbox_messages'::regclass::oid::integer, hashtext(p_topic));
    ELSE
        PERFORM pg_advisory_xact_lock('outbox_messages'::regclass::oid::integer, hashtext(p_topic));
    END IF;
END $$;

-- outbox_mark_store tells the triggers that this transaction's updates are the store's own.
CREATE OR REPLACE FUNCTION outbox_mark_store() RETURNS text LANGUAGE sql
AS $$ SELECT set_config('outbox.store', 'on', true) $$;
-- A worker's process remembers how far it has read, and these two tell it how far that is safe.

-- outbox_epoch changes whenever a row may have appeared behind a position: at an
-- edit by hand, a restart or failover, a restore, a TRUNCATE or a rewrite. It is
-- NULL if the sequence or the clock is now below what the caller last saw.
CREATE OR REPLACE FUNCTION outbox_epoch(p_seq bigint, p_time timestamptz) RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN CASE WHEN coalesce(pg_sequence_last_value('outbox_messages_seq_seq'), 0) >= p_seq AND clock_timestamp() >= p_time THEN
        concat_ws(' ', pg_sequence_last_value('outbox_edits'), pg_relation_filenode('outbox_messages'),
            outbox_unix(pg_postmaster_start_time())) END;
END $$;

-- outbox_horizon reads the sequence and the clock, and then lists the transactions
-- that are writing to the outbox. A writer takes its locks before it draws a number
-- or reads the clock, and keeps them until its rows are visible. So whoever is not
-- in the list has either finished, or will write only above these two readings.
CREATE OR REPLACE FUNCTION outbox_horizon() RETURNS json LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    v_epoch text := outbox_epoch(0, '-infinity');
    v_seq   bigint := coalesce(pg_sequence_last_value('outbox_messages_seq_seq'), 0);
    v_time  timestamptz := clock_timestamp();
BEGIN
    RETURN json_build_object('epoch', v_epoch, 'seq', v_seq, 'time', outbox_unix(v_time), 'writers', ARRAY(
        SELECT CASE WHEN pid IS NULL THEN 'prepared ' ELSE '' END || virtualtransaction FROM pg_locks
        WHERE relation IN ('outbox_messages'::regclass, 'outbox_messages_seq_seq'::regclass, 'outbox_edits'::regclass)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()));
END $$;
-- outbox_key returns a key's current row, or the row that it would start with.
CREATE OR REPLACE FUNCTION outbox_key(p_topic text, p_key text) RETURNS SETOF outbox_keys LANGUAGE sql STABLE AS $$
    (SELECT * FROM outbox_keys WHERE topic = p_topic AND partition_key = p_key COLLATE "C" AND revision >= 0
     ORDER BY revision DESC LIMIT 1)
    UNION ALL
    SELECT -1::bigint, 0::bigint, 0::bigint, NULL, NULL, 0, p_topic COLLATE "C", p_key COLLATE "C", NULL
    LIMIT 1
$$;

-- outbox_save_keys replaces rows that came from outbox_key. It needs outbox_lock.
-- A row that is locked is being deleted already.
CREATE OR REPLACE FUNCTION outbox_save_keys(p_keys outbox_keys[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_revision bigint := outbox_ticket();
BEGIN
    WITH replaced AS (
        DELETE FROM outbox_keys WHERE ctid = ANY (ARRAY(
            SELECT stale.ctid FROM unnest(p_keys) AS k, LATERAL (
                SELECT ctid FROM outbox_keys
                WHERE topic = k.topic AND partition_key = k.partition_key AND revision = k.revision FOR UPDATE SKIP LOCKED) stale
            WHERE k.revision >= 0)))
    INSERT INTO outbox_keys
    SELECT v_revision, open_from, due_from, turn, paused_until, priority, topic, partition_key, lease_token FROM unnest(p_keys);
END $$;

-- outbox_due returns a key's due and lingering messages, best first. It scans in two
-- parts, so that the key's usual priority is read from p_from and not from its start.
CREATE OR REPLACE FUNCTION outbox_due(p_topic text, p_key text, p_priority integer, p_from bigint, p_limit integer)
RETURNS TABLE (address tid, id text, seq bigint, priority integer, gate text, expiry_count integer, size integer, is_json boolean)
LANGUAGE sql STABLE AS $$
    (SELECT ctid, id, seq, priority, gate, expiry_count, outbox_quick_size(payload, binary_payload, headers), content_type IS NULL
     FROM outbox_messages
     WHERE topic = p_topic AND partition_key = p_key AND partition_key <> '' AND priority > p_priority AND seq >= p_from
       AND gate IN ('keyed', 'linger', 'parked', 'blocked') AND status = 'pending'
     ORDER BY priority DESC, seq LIMIT p_limit)
    UNION ALL
    (SELECT ctid, id, seq, priority, gate, expiry_count, outbox_quick_size(payload, binary_payload, headers), content_type IS NULL
     FROM outbox_messages
     WHERE topic = p_topic AND partition_key = p_key AND partition_key <> '' AND priority <= p_priority AND seq >= p_from
       AND gate IN ('keyed', 'linger', 'parked', 'blocked') AND status = 'pending'
     ORDER BY priority DESC, seq LIMIT p_limit)
$$;

-- outbox_wake makes keys compete for a claim again, after claims may have passed
-- over their messages. A turn for the best message of each is enough, since claiming
-- it sweeps the others along. p_seqs, if given, has for each key the lowest seq that
-- has come back. With p_seqs or p_to_back it changes the keys' rows, and needs outbox_lock.
CREATE OR REPLACE FUNCTION outbox_wake(p_topic text, p_keys text[], p_seqs bigint[], p_to_back boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_turn    bigint := outbox_ticket();
    v_changed outbox_keys[];
    v_parked  tid[];
BEGIN
    WITH woken AS MATERIALIZED (
        SELECT k.*, best.*, least(k.due_from, given.seq) AS due_now, least(k.open_from, given.seq) AS open_now
        FROM unnest(p_keys, p_seqs) AS given (key, seq), outbox_key(p_topic, given.key) AS k LEFT JOIN LATERAL (
            SELECT address, id, seq, priority AS best_priority, gate
            FROM outbox_due(p_topic, k.partition_key, k.priority, least(k.due_from, given.seq), NULL)
            WHERE gate <> 'linger' LIMIT 1) best ON true
    ), turns AS (
        INSERT INTO outbox_turns (turn, seq, priority, at_back, topic, id, partition_key)
        SELECT v_turn, seq, best_priority, p_to_back, p_topic, id, partition_key FROM woken WHERE id IS NOT NULL)
    SELECT array_agg(ROW(revision, open_now, due_now, CASE WHEN p_to_back THEN v_turn ELSE turn END,
                paused_until, priority, topic, partition_key, lease_token)::outbox_keys)
            FILTER (WHERE due_now < due_from OR open_now < open_from OR p_to_back AND id IS NOT NULL),
        array_agg(address) FILTER (WHERE gate <> 'keyed')
    INTO v_changed, v_parked FROM woken;

    IF v_changed IS NOT NULL THEN
        PERFORM outbox_save_keys(v_changed);
    END IF;
    -- A look from the start must find the key even without its turn.
    IF v_parked IS NOT NULL THEN
        UPDATE outbox_messages SET gate = 'keyed' WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox_messages WHERE ctid = ANY (v_parked) FOR NO KEY UPDATE SKIP LOCKED));
    END IF;
END $$;

-- outbox_pass makes sure that the busy keys which a claim has passed over are woken again,
-- and returns false if it had to wake any itself. A finish deletes its lease and then wakes
-- its keys, so sharing the lease's lock makes it wait until it can see all that the claim saw.
-- A finish that has begun may have looked too soon. Under PerKey a finish waits for the topic's
-- lock anyway, and locking its lease as well could deadlock: on a row that has just been
-- renewed, FOR KEY SHARE waits in spite of SKIP LOCKED. It needs outbox_lock.
CREATE OR REPLACE FUNCTION outbox_pass(p_topic text, p_keys text[]) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_missed text[] := ARRAY(
        SELECT key FROM unnest(p_keys) AS passed (key), outbox_key(p_topic, passed.key) AS k
        WHERE k.paused_until IS NULL
          AND NOT EXISTS (SELECT FROM outbox_leases WHERE token = k.lease_token AND NOT per_key FOR KEY SHARE SKIP LOCKED)
          AND NOT EXISTS (SELECT FROM outbox_leases WHERE token = k.lease_token AND per_key OFFSET 0));
BEGIN
    IF cardinality(v_missed) > 0 THEN
        PERFORM outbox_wake(p_topic, v_missed, NULL, false);
    END IF;
    RETURN cardinality(v_missed) = 0;
END $$;

-- outbox_requeue announces messages that are due again, or whose keys are free again. It needs outbox_lock if any has a key.
CREATE OR REPLACE FUNCTION outbox_requeue(p_topic text, p_addresses tid[]) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_turn bigint := outbox_ticket();
    v_keys text[];
    v_seqs bigint[];
BEGIN
    WITH returned AS MATERIALIZED (
        SELECT id, seq, priority, gate, nullif(partition_key, '') AS key FROM outbox_messages WHERE ctid = ANY (p_addresses)
    ), turns AS (
        INSERT INTO outbox_turns (turn, seq, priority, topic, id)
        SELECT v_turn, seq, priority, p_topic, id FROM returned WHERE gate = 'ready')
    SELECT array_agg(key), array_agg(seq) INTO v_keys, v_seqs
    FROM (SELECT key, min(seq) AS seq FROM returned WHERE key IS NOT NULL GROUP BY key) lowest;
    IF v_keys IS NOT NULL THEN
        PERFORM outbox_wake(p_topic, v_keys, v_seqs, false);
    END IF;
END $$;

-- outbox_pause keeps claims off a key for p_delay microseconds, unless it is paused for longer.
CREATE OR REPLACE FUNCTION outbox_pause(p_topic text, p_key text, p_delay bigint) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_key outbox_keys;
BEGIN
    PERFORM outbox_lock(p_topic, false), outbox_ticket(); -- The ticket makes this a writer, as outbox_horizon needs.
    SELECT * INTO v_key FROM outbox_key(p_topic, p_key);
    v_key.paused_until := greatest(v_key.paused_until, clock_timestamp() + outbox_micros(p_delay));
    PERFORM outbox_save_keys(ARRAY[v_key]);
END $$;

-- outbox_resume ends the pauses of keys. It needs outbox_lock.
CREATE OR REPLACE FUNCTION outbox_resume(p_topic text, p_keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM outbox_save_keys(ARRAY(
        SELECT ROW(revision, open_from, due_from, turn, NULL, priority, topic, partition_key, lease_token)::outbox_keys
        FROM unnest(p_keys) AS given (key), outbox_key(p_topic, given.key)));
    PERFORM outbox_wake(p_topic, p_keys, NULL, false);
END $$;
-- outbox_leased returns the ids of the messages that a lease holds. It searches
-- for them if they have left their addresses, as VACUUM FULL makes them.
CREATE OR REPLACE FUNCTION outbox_leased(p_topic text, p_token text, p_addresses tid[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
DECLARE
    v_ids text[] := ARRAY(SELECT id FROM outbox_messages WHERE ctid = ANY (p_addresses) AND lease_token = p_token);
BEGIN
    IF cardinality(v_ids) = cardinality(p_addresses) THEN
        RETURN v_ids;
    END IF;
    RETURN ARRAY(
        SELECT id FROM outbox_messages WHERE topic = p_topic AND gate IN ('ready', 'keyed') AND lease_token = p_token
        UNION ALL
        SELECT id FROM outbox_messages WHERE topic = p_topic AND gate IN ('lead', 'taken') AND lease_token = p_token);
END $$;

-- outbox_free frees the leases that ended between two times, and counts their messages. It needs outbox_lock.
CREATE OR REPLACE FUNCTION outbox_free(p_topic text, p_from timestamptz, p_to timestamptz, p_error text) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_lease outbox_leases;
    v_ids   text[];
    v_freed tid[];
    v_total integer := 0;
BEGIN
    FOR v_lease IN
        SELECT * FROM outbox_leases WHERE topic = p_topic AND expires_at BETWEEN p_from AND p_to FOR UPDATE SKIP LOCKED
    LOOP
        v_ids := outbox_leased(p_topic, v_lease.token, v_lease.addresses);
        -- Waiting for an open edit of one of them would keep the topic's lock, so a later claim frees this lease.
        CONTINUE WHEN cardinality(v_ids) > (
            SELECT count(*) FROM (SELECT FROM outbox_messages WHERE id = ANY (v_ids) FOR NO KEY UPDATE SKIP LOCKED) unlocked);
        DELETE FROM outbox_leases WHERE token = v_lease.token;
        WITH freed AS (
            UPDATE outbox_messages SET
                status = CASE WHEN v_lease.alone AND attempt_count + 1 >= v_lease.max_attempts THEN 'dlq' ELSE 'pending' END,
                gate = CASE WHEN v_lease.alone AND attempt_count + 1 >= v_lease.max_attempts THEN 'dlq'
                    ELSE outbox_gate('pending', partition_key) END,
                dlq_reason = CASE WHEN v_lease.alone AND attempt_count + 1 >= v_lease.max_attempts THEN 'lease_expired' END,
                attempt_count = attempt_count + v_lease.alone::integer,
                last_error = CASE WHEN v_lease.alone THEN p_error ELSE last_error END,
                last_error_code = CASE WHEN v_lease.alone THEN 'lease_expired' ELSE last_error_code END,
                expiry_count = expiry_count + 1, lease_token = NULL, due_at = NULL, changed_at = statement_timestamp()
            WHERE id = ANY (v_ids) AND lease_token = v_lease.token
            RETURNING ctid)
        SELECT coalesce(array_agg(ctid), '{}') INTO v_freed FROM freed;
        PERFORM outbox_requeue(p_topic, v_freed);
        IF cardinality(v_freed) < cardinality(v_lease.addresses) THEN -- A key's claimed messages were edited away.
            PERFORM outbox_wake(p_topic, v_lease.keys, NULL, false);
        END IF;
        v_total := v_total + cardinality(v_freed);
    END LOOP;
    RETURN v_total;
END $$;

-- outbox_promote opens the gates of up to p_chunk messages whose time has come. It needs outbox_lock.
CREATE OR REPLACE FUNCTION outbox_promote(p_topic text, p_from timestamptz, p_chunk integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_now      timestamptz;
    v_promoted tid[];
BEGIN
    PERFORM outbox_ticket(); -- It makes this a writer before it reads the clock, as outbox_horizon needs.
    v_now := clock_timestamp();
    -- A message lingers after its delay, but not after a backoff. The first version let a negative linger in.
    WITH promoted AS (
        UPDATE outbox_messages SET
            gate = CASE WHEN gate = 'timed' AND claimed_by IS NULL AND due_at + outbox_micros(greatest(linger_micros, 0)) > v_now
                THEN 'linger' ELSE outbox_gate(status, partition_key) END,
            due_at = due_at + outbox_micros(CASE WHEN gate = 'timed' AND claimed_by IS NULL THEN greatest(linger_micros, 0) ELSE 0 END)
        WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox_messages
            WHERE topic = p_topic AND gate IN ('timed', 'linger') AND due_at BETWEEN p_from AND v_now
            ORDER BY due_at LIMIT p_chunk FOR UPDATE SKIP LOCKED))
        RETURNING ctid)
    SELECT array_agg(ctid) INTO v_promoted FROM promoted;
    PERFORM outbox_requeue(p_topic, v_promoted);
    RETURN v_promoted IS NOT NULL;
END $$;

-- outbox_chores does what must come before a claim: it frees expired leases, ends
-- delays and pauses, and wakes the keys that were edited. It looks from the given
-- positions, and returns the first time and the first edit that it found.
CREATE OR REPLACE FUNCTION outbox_chores(p_topic text, p_ordered boolean, p_time timestamptz, p_edit bigint, p_chunk integer, p_error text,
    OUT first_time timestamptz, OUT first_edit bigint, OUT worked boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_now       timestamptz := clock_timestamp();
    v_expiry    timestamptz;
    v_timer     timestamptz;
    v_pause     timestamptz;
    v_blocked   boolean;
    v_addresses tid[];
    v_keys      text[];
    v_seqs      bigint[];
BEGIN
    SELECT (SELECT expires_at FROM outbox_leases WHERE topic = p_topic AND expires_at BETWEEN p_time AND v_now ORDER BY expires_at LIMIT 1),
        (SELECT due_at FROM outbox_messages WHERE topic = p_topic AND gate IN ('timed', 'linger') AND due_at BETWEEN p_time AND v_now
         ORDER BY due_at LIMIT 1),
        (SELECT paused_until FROM outbox_keys WHERE topic = p_topic AND paused_until BETWEEN p_time AND v_now ORDER BY paused_until LIMIT 1),
        (SELECT turn FROM outbox_turns WHERE topic = p_topic AND priority IS NULL AND turn >= p_edit ORDER BY priority DESC, turn LIMIT 1),
        (SELECT true FROM outbox_messages WHERE NOT p_ordered AND topic = p_topic AND gate = 'blocked' ORDER BY seq LIMIT 1)
    INTO v_expiry, v_timer, v_pause, first_edit, v_blocked;
    first_time := least(v_expiry, v_timer, v_pause);
    worked := false;
    IF first_time IS NULL AND first_edit IS NULL AND v_blocked IS NULL THEN
        RETURN;
    END IF;

    PERFORM outbox_lock(p_topic, false);
    IF v_expiry IS NOT NULL THEN
        worked := outbox_free(p_topic, v_expiry, v_now, p_error) > 0;
    END IF;
    IF v_timer IS NOT NULL THEN
        worked := outbox_promote(p_topic, v_timer, p_chunk) OR worked;
    END IF;
    IF v_pause IS NOT NULL THEN
        -- Deleting them here also clears a row that a higher revision has outlived.
        SELECT array_agg(ctid), array_agg(DISTINCT partition_key) FILTER (WHERE revision = latest) INTO v_addresses, v_keys FROM (
            SELECT ctid, partition_key, revision, (SELECT revision FROM outbox_key(p_topic, k.partition_key)) AS latest
            FROM outbox_keys k WHERE topic = p_topic AND paused_until BETWEEN v_pause AND v_now
            ORDER BY paused_until LIMIT p_chunk FOR UPDATE SKIP LOCKED) ended;
        PERFORM outbox_resume(p_topic, v_keys);
        DELETE FROM outbox_keys WHERE ctid = ANY (v_addresses);
        worked := worked OR v_addresses IS NOT NULL;
    END IF;
    IF first_edit IS NOT NULL THEN
        WITH edits AS (
            DELETE FROM outbox_turns WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM outbox_turns WHERE topic = p_topic AND priority IS NULL AND turn >= first_edit
                ORDER BY priority DESC, turn LIMIT p_chunk))
            RETURNING partition_key, seq)
        SELECT array_agg(partition_key), array_agg(seq) INTO v_keys, v_seqs
        FROM (SELECT partition_key, min(seq) AS seq FROM edits GROUP BY partition_key) lowest;
        PERFORM outbox_wake(p_topic, v_keys, v_seqs, false);
        worked := true;
    END IF;
    IF v_blocked THEN -- An ordered worker blocked them, and this one keeps no order.
        WITH unblocked AS (
            UPDATE outbox_messages SET gate = 'keyed' WHERE ctid = ANY (ARRAY(
                SELECT ctid FROM outbox_messages WHERE topic = p_topic AND gate = 'blocked' ORDER BY seq LIMIT p_chunk FOR UPDATE SKIP LOCKED))
            RETURNING ctid)
        SELECT array_agg(ctid) INTO v_addresses FROM unblocked;
        PERFORM outbox_requeue(p_topic, v_addresses);
        worked := worked OR v_addresses IS NOT NULL;
    END IF;
END $$;
-- outbox_sweep returns the messages that a claim of a free key would take, and the
-- key's row with its two floors raised. No floor passes p_safe, above which a
-- message may yet commit. p_binary is whether the worker can take binary messages.
CREATE OR REPLACE FUNCTION outbox_sweep(INOUT key outbox_keys, p_limit integer, p_ordered boolean, p_binary boolean, p_safe bigint,
    OUT batch tid[], OUT sizes integer[], OUT expiries integer[], OUT stuck boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_row   record;
    v_first bigint;
BEGIN
    stuck := false;
    IF p_ordered THEN
        FOR v_row IN
            SELECT ctid, seq, expiry_count, outbox_quick_size(payload, binary_payload, headers) AS size,
                status = 'pending' AND gate <> 'timed' AS due, content_type IS NULL AS is_json
            FROM outbox_messages
            WHERE topic = key.topic AND partition_key = key.partition_key AND partition_key <> '' AND gate <> 'acked' AND seq >= key.open_from
            ORDER BY seq LIMIT p_limit
        LOOP
            stuck := v_first IS NULL AND NOT v_row.due;
            EXIT WHEN NOT v_row.due OR NOT (v_row.is_json OR p_binary);
            v_first := coalesce(v_first, v_row.seq);
            batch := batch || v_row.ctid;
            sizes := sizes || v_row.size;
            expiries := expiries || v_row.expiry_count;
        END LOOP;
        key.open_from := greatest(key.open_from, least(v_first, p_safe + 1));
    ELSE
        SELECT array_agg(address), array_agg(size), array_agg(expiry_count), (
            SELECT seq FROM outbox_messages
            WHERE topic = key.topic AND partition_key = key.partition_key AND partition_key <> '' AND seq >= key.due_from
              AND gate NOT IN ('acked', 'timed', 'held', 'dlq') ORDER BY seq LIMIT 1)
        INTO batch, sizes, expiries, v_first FROM (
            SELECT * FROM outbox_due(key.topic, key.partition_key, key.priority, key.due_from, NULL)
            WHERE is_json OR p_binary LIMIT p_limit) swept;
    END IF;
    key.due_from := greatest(key.due_from, least(v_first, p_safe + 1));
END $$;
-- outbox_bands returns the bands of priorities that have rows from their positions on,
-- highest first. Each position has moved up to its first row, or is NULL if there is none.
-- In a band of several priorities the first row need not have the lowest number, so there it stays.
-- No scan of the messages, here or in outbox_pick, goes more than p_span past its position.
CREATE OR REPLACE FUNCTION outbox_bands(p_topic text, p_bands jsonb, p_span bigint)
RETURNS TABLE (top integer, bottom integer, ready bigint, keyed bigint, turn bigint, priority integer) LANGUAGE sql STABLE AS $$
    SELECT b.top, b.bottom,
        CASE WHEN b.top = b.bottom OR r.seq IS NULL THEN r.seq ELSE b.ready END,
        CASE WHEN b.top = b.bottom OR k.seq IS NULL THEN k.seq ELSE b.keyed END,
        CASE WHEN b.top = b.bottom OR t.turn IS NULL THEN t.turn ELSE b.turn END,
        greatest(r.priority, k.priority, t.priority)
    FROM jsonb_to_recordset(p_bands) AS b (top integer, bottom integer, ready bigint, keyed bigint, turn bigint)
    LEFT JOIN LATERAL (
        SELECT priority, seq FROM outbox_messages
        WHERE topic = p_topic AND gate = 'ready' AND priority BETWEEN b.bottom AND b.top
          AND seq BETWEEN b.ready AND b.ready + p_span AND status = 'pending'
        ORDER BY priority DESC, seq LIMIT 1) r ON true
    LEFT JOIN LATERAL (
        SELECT priority, seq FROM outbox_messages
        WHERE topic = p_topic AND gate = 'keyed' AND priority BETWEEN b.bottom AND b.top
          AND seq BETWEEN b.keyed AND b.keyed + p_span AND status = 'pending'
        ORDER BY priority DESC, seq LIMIT 1) k ON true
    LEFT JOIN LATERAL (
        SELECT priority, turn FROM outbox_turns
        WHERE topic = p_topic AND priority BETWEEN b.bottom AND b.top AND turn >= b.turn
        ORDER BY priority DESC, turn LIMIT 1) t ON true
    WHERE coalesce(r.seq, k.seq, t.turn) IS NOT NULL
$$;

-- outbox_pick chooses a batch. It reads each band of priorities from that band's
-- positions, and merges new messages with those that have a turn. It passes over the
-- messages of a key that is busy, paused or stuck, since whatever ends that wakes the key.
--
-- keys and turns are what the batch uses, and the arrays beside them say from which place
-- in the batch on. seen has, for each band with any rows, where the next claim may start.
-- again says that there may be more turns to read, and behind that there are more new messages to pass.
CREATE OR REPLACE FUNCTION outbox_pick(p_topic text, p_bands jsonb, p_span bigint, p_limit integer, p_per_key boolean, p_ordered boolean,
    p_binary boolean, p_safe bigint, p_chunk integer,
    OUT batch tid[], OUT sizes integer[], OUT expiries integer[], OUT keys outbox_keys[], OUT key_places integer[],
    OUT turns tid[], OUT turn_places integer[], OUT seen jsonb, OUT again boolean, OUT behind boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_want     integer := CASE WHEN p_per_key THEN 1 ELSE p_limit END;
    v_band     record;
    v_fresh    refcursor; -- The new messages that have keys.
    v_others   refcursor; -- The new messages that have none, and the turns.
    v_new      record;    -- The head of v_fresh.
    v_other    record;    -- The head of v_others.
    v_next     record;
    v_row      record;
    v_key      outbox_keys;
    v_sweep    record;
    v_is_fresh boolean;
    v_budget   bigint;  -- How many more new messages to read.
    v_settled  boolean; -- The next position of v_fresh is known.
    v_taken    text[] := '{}';
    v_passed   text[] := '{}'; -- The keys that are busy or paused.
    v_later    text[] := '{}';
    v_stuck    text[] := '{}';
    v_returned tid[] := '{}';
    v_blocked  tid[] := '{}';
BEGIN
    batch := '{}';
    seen := '[]';
    again := false;
    behind := false;
    FOR v_band IN SELECT * FROM outbox_bands(p_topic, p_bands, p_span) LOOP
        IF cardinality(batch) >= v_want THEN
            NULL; -- The band's positions still move.
        ELSIF v_band.keyed IS NULL AND v_band.turn IS NULL THEN
            -- This needs no lock on the topic, so such claims run side by side.
            IF v_band.ready IS NOT NULL THEN
                SELECT batch || array_agg(ctid), sizes || array_agg(size), expiries || array_agg(expiry_count)
                INTO batch, sizes, expiries FROM (
                    SELECT ctid, expiry_count, outbox_quick_size(payload, binary_payload, headers) AS size FROM outbox_messages
                    WHERE topic = p_topic AND gate = 'ready' AND priority BETWEEN v_band.bottom AND v_band.top
                      AND seq BETWEEN v_band.ready AND v_band.ready + p_span AND status = 'pending' AND (p_binary OR content_type IS NULL)
                    ORDER BY priority DESC, seq LIMIT v_want - cardinality(batch) FOR UPDATE SKIP LOCKED) keyless;
            END IF;
        ELSE
            PERFORM outbox_lock(p_topic, false);
            OPEN v_fresh FOR
                SELECT ctid AS address, NULL::tid AS entry, NULL::text COLLATE "C" AS id, partition_key AS key, priority, seq, seq AS place
                FROM outbox_messages
                WHERE topic = p_topic AND gate = 'keyed' AND priority BETWEEN v_band.bottom AND v_band.top
                  AND seq BETWEEN v_band.keyed AND v_band.keyed + p_span AND status = 'pending'
                ORDER BY priority DESC, seq;
            OPEN v_others FOR
                SELECT * FROM (
                    SELECT ctid AS address, NULL::tid AS entry, NULL::text COLLATE "C" AS id, NULL::text COLLATE "C" AS key, priority, seq, seq AS place
                    FROM outbox_messages
                    WHERE topic = p_topic AND gate = 'ready' AND priority BETWEEN v_band.bottom AND v_band.top
                      AND seq BETWEEN v_band.ready AND v_band.ready + p_span AND status = 'pending' AND (p_binary OR content_type IS NULL)
                    ORDER BY priority DESC, seq LIMIT v_want - cardinality(batch) FOR UPDATE SKIP LOCKED) keyless
                UNION ALL (
                    SELECT NULL, ctid, id, partition_key, priority, seq, CASE WHEN at_back AND p_per_key THEN turn ELSE seq END AS place
                    FROM outbox_turns WHERE topic = p_topic AND priority BETWEEN v_band.bottom AND v_band.top AND turn >= v_band.turn
                    ORDER BY priority DESC, turn, seq LIMIT greatest(v_want, 100))
                ORDER BY priority DESC, place, entry;
            FETCH v_fresh INTO v_new;
            FETCH v_others INTO v_other;
            v_settled := v_band.top <> v_band.bottom; -- Such a band's position cannot move part of the way, so it has no budget.
            v_budget := CASE WHEN NOT v_settled THEN p_limit::bigint + p_chunk END;

            WHILE cardinality(batch) < v_want AND coalesce(v_new.seq, v_other.seq) IS NOT NULL LOOP
                v_is_fresh := v_other.seq IS NULL OR coalesce(v_new.priority > v_other.priority OR v_new.priority = v_other.priority AND v_new.place < v_other.place, false);
                IF v_is_fresh THEN
                    v_next := v_new;
                    v_budget := v_budget - 1;
                    IF v_budget = 0 THEN
                        -- A long run of messages cannot be taken. The next call goes on from here, and
                        -- this one tries the newest, so that other keys need not wait for the end of the run.
                        behind := true;
                        v_band.keyed := CASE WHEN v_settled THEN v_band.keyed ELSE v_next.seq END;
                        v_settled := true;
                        CLOSE v_fresh;
                        OPEN v_fresh FOR
                            SELECT ctid AS address, NULL::tid AS entry, NULL::text COLLATE "C" AS id, partition_key AS key, priority, seq, seq AS place
                            FROM outbox_messages
                            WHERE topic = p_topic AND gate = 'keyed' AND priority BETWEEN v_band.bottom AND v_band.top AND seq > v_next.seq
                              AND status = 'pending'
                            ORDER BY priority, seq DESC LIMIT 100;
                    END IF;
                    FETCH v_fresh INTO v_new;
                ELSE
                    v_next := v_other;
                    FETCH v_others INTO v_other;
                END IF;

                IF v_next.entry IS NOT NULL THEN
                    -- The id may since have gone to a new message, and an edit by hand may have moved this one.
                    SELECT ctid, content_type IS NULL AS is_json, status = 'pending' AND gate NOT IN ('timed', 'linger')
                        AND (seq, topic, priority, coalesce(partition_key, '')) = (v_next.seq, p_topic, v_next.priority, coalesce(v_next.key, '')) AS due
                    INTO v_row FROM outbox_messages WHERE id = v_next.id;
                    CONTINUE WHEN v_row.due AND NOT (v_row.is_json OR p_binary);
                    IF v_row.due IS NOT true THEN -- The message has moved on since it got its turn.
                        turns := turns || v_next.entry;
                        turn_places := turn_places || 0;
                        again := true;
                        IF v_next.place <> v_next.seq THEN -- Claims have passed over the key's others, trusting in this turn.
                            PERFORM outbox_wake(p_topic, ARRAY[v_next.key], NULL, true);
                        END IF;
                        CONTINUE;
                    END IF;
                    v_next.address := v_row.ctid;
                END IF;

                IF v_next.key IS NULL THEN
                    CONTINUE WHEN v_next.entry IS NULL AND v_next.address = ANY (v_returned);
                    SELECT expiry_count, outbox_quick_size(payload, binary_payload, headers) AS size INTO v_row FROM outbox_messages
                    WHERE ctid = v_next.address AND status = 'pending' FOR UPDATE SKIP LOCKED;
                    CONTINUE WHEN NOT FOUND;
                    IF v_next.address <> ALL (v_returned) THEN
                        batch := batch || v_next.address;
                        sizes := sizes || v_row.size;
                        expiries := expiries || v_row.expiry_count;
                    END IF;
                    IF v_next.entry IS NOT NULL THEN
                        v_returned := v_returned || v_next.address;
                    END IF;
                ELSIF v_next.key <> ALL (v_passed) AND v_next.key <> ALL (v_stuck) AND v_next.key <> ALL (v_taken)
                    AND NOT (v_is_fresh AND v_next.key = ANY (v_later))
                THEN
                    SELECT k.* INTO v_key FROM outbox_key(p_topic, v_next.key) AS k
                    WHERE k.paused_until IS NULL AND NOT EXISTS (SELECT FROM outbox_leases WHERE token = k.lease_token OFFSET 0);
                    IF NOT FOUND THEN
                        v_passed := v_passed || v_next.key;
                    ELSIF p_per_key AND v_next.place < v_key.turn AND EXISTS (
                        SELECT FROM outbox_turns WHERE topic = p_topic AND priority = v_next.priority AND turn = v_key.turn)
                    THEN
                        v_later := v_later || v_next.key; -- It comes up again at its turn.
                    ELSE
                        v_key.priority := v_next.priority;
                        v_key.open_from := least(v_key.open_from, v_next.seq);
                        v_key.due_from := least(v_key.due_from, v_next.seq);
                        v_sweep := outbox_sweep(v_key, p_limit - cardinality(batch), p_ordered, p_binary, p_safe);
                        IF v_sweep.batch IS NOT NULL THEN
                            v_taken := v_taken || v_next.key;
                            keys := keys || v_sweep.key;
                            key_places := key_places || cardinality(batch) + 1;
                            batch := batch || v_sweep.batch;
                            sizes := sizes || v_sweep.sizes;
                            expiries := expiries || v_sweep.expiries;
                        ELSIF v_sweep.stuck THEN
                            v_stuck := v_stuck || v_next.key;
                        ELSE
                            CONTINUE; -- It is for a worker that takes binary messages.
                        END IF;
                    END IF;
                END IF;

                IF v_next.entry IS NOT NULL THEN
                    turns := turns || v_next.entry;
                    turn_places := turn_places || CASE WHEN v_next.key IS NULL THEN array_position(batch, v_next.address)
                        ELSE coalesce(key_places[array_position(v_taken, v_next.key)], 0) END;
                    again := true; -- More turns may lie beyond those that were read.
                ELSIF v_is_fresh AND NOT v_settled AND v_next.key = ANY (v_taken) THEN
                    v_band.keyed := v_next.seq;
                    v_settled := true;
                END IF;
                -- A key can be stuck for days, so its messages leave the index that looks from the
                -- start read. Each call moves only a few, since that is far slower than passing over them.
                IF cardinality(v_blocked) < p_chunk / 20 AND v_next.key = ANY (v_stuck) THEN
                    v_blocked := v_blocked || v_next.address;
                END IF;
            END LOOP;

            IF NOT v_settled THEN
                v_band.keyed := v_new.seq;
            END IF;
            CLOSE v_fresh;
            CLOSE v_others;
        END IF;
        seen := seen || to_jsonb(v_band);
    END LOOP;

    IF cardinality(v_passed) > 0 AND NOT outbox_pass(p_topic, v_passed) THEN
        again := false; -- Another call would only meet the same finish.
    END IF;
    IF cardinality(v_blocked) > 0 THEN
        UPDATE outbox_messages SET gate = 'blocked' WHERE ctid = ANY (ARRAY(
            SELECT ctid FROM outbox_messages WHERE ctid = ANY (v_blocked) FOR UPDATE SKIP LOCKED));
    END IF;
END $$;
-- outbox_cut returns how many messages of a batch to lease. The batch ends before
-- the message that would take it past p_max_bytes, and before its first suspect. If a
-- suspect comes first, an idle worker gets a group of them, and a busy one gets nothing.
CREATE OR REPLACE FUNCTION outbox_cut(p_batch tid[], INOUT sizes integer[], p_expiries integer[], p_max_bytes bigint,
    p_idle boolean, p_alone_after integer, p_suspects integer, OUT kept integer, OUT alone boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_bytes bigint := 0;
BEGIN
    kept := cardinality(p_batch);
    alone := coalesce(p_expiries[1] >= p_alone_after, false);
    IF alone THEN
        kept := CASE WHEN p_idle THEN least(kept, greatest(1, p_suspects >> 3 * least(p_expiries[1] - p_alone_after, 10))) ELSE 0 END;
    ELSIF p_alone_after > ALL (p_expiries) AND coalesce(p_max_bytes, 1e18::bigint) / greatest(kept, 1) >= ALL (sizes) THEN
        RETURN; -- This is usual, and far quicker to test than the loop.
    END IF;
    FOR i IN 1 .. kept LOOP
        IF sizes[i] IS NULL THEN
            sizes[i] := (SELECT outbox_size(payload, binary_payload, headers) FROM outbox_messages WHERE ctid = p_batch[i]);
        END IF;
        v_bytes := v_bytes + sizes[i];
        IF i > 1 AND (v_bytes > p_max_bytes OR CASE WHEN alone THEN p_expiries[i] <> p_expiries[1] ELSE p_expiries[i] >= p_alone_after END) THEN
            kept := i - 1;
            RETURN;
        END IF;
    END LOOP;
END $$;

-- outbox_pause_locked pauses for a second each key in a batch of which an open transaction
-- has locked a message, and says if there was any. Waiting for that transaction would keep the
-- topic's lock. A row whose xmax is 0 has never been locked, which spares most of them the test.
CREATE OR REPLACE FUNCTION outbox_pause_locked(p_topic text, p_batch tid[]) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    PERFORM outbox_pause(p_topic, partition_key, 1000000) FROM (
        SELECT DISTINCT partition_key FROM outbox_messages m
        WHERE ctid = ANY (p_batch) AND xmax <> '0' AND partition_key <> ''
          AND NOT EXISTS (SELECT FROM outbox_messages WHERE ctid = m.ctid FOR NO KEY UPDATE SKIP LOCKED)) locked;
    RETURN FOUND;
END $$;

-- outbox_take leases a batch. It returns a row for each message, and a row with the
-- place 0 whose payload reports on the claim. p_request has the worker's settings, and
-- p_from the positions to look from.
--
-- Most messages are claimed in place: no indexed column changes, so Postgres writes
-- no index entry (a heap-only update).
CREATE OR REPLACE FUNCTION outbox_take(p_topic text, p_token text, p_request jsonb, p_from jsonb)
RETURNS TABLE (place integer, id text, partition_key text, payload text, event_type text, tenant_id text, headers text, priority integer,
    occurred_at timestamptz, available_at timestamptz, linger_micros bigint, created_at timestamptz, attempt_count integer,
    content_type text, binary_payload bytea)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
DECLARE
    r         record;
    v_stale   boolean;
    v_locked  boolean := false;
    v_chores  record;
    v_pick    record;
    v_cut     record;
    v_keys    outbox_keys[];
    v_names   text[] := '{}';
    v_expiry  timestamptz;
    v_next    timestamptz;
    v_count   integer;
BEGIN
    -- Otherwise a worker that a failover left on the old server would just find nothing to do.
    IF current_setting('transaction_read_only') = 'on' THEN
        RAISE read_only_sql_transaction USING MESSAGE = 'cannot claim messages in a read-only transaction';
    END IF;
    SELECT *, 'epoch'::timestamptz + outbox_micros(f.time) AS since, 'epoch'::timestamptz + outbox_micros(f.lease) AS lease_since,
        outbox_mark_store()
    INTO r FROM jsonb_to_record(p_request) AS q (owner text, "limit" integer, ttl bigint, max_attempts integer, max_bytes bigint,
            per_key boolean, ordered boolean, idle boolean, suspects integer, "binary" boolean, alone_after integer, chunk integer, error text),
        jsonb_to_record(p_from) AS f (epoch text, safe bigint, time bigint, lease bigint, edit bigint, bands jsonb, span bigint);
    v_stale := r.epoch IS DISTINCT FROM coalesce(outbox_epoch(r.safe, r.since), 'unknown');
    IF v_stale OR r.time = 0 THEN
        r.since := '-infinity';
    END IF;
    IF v_stale THEN
        SELECT 0, 0, '-infinity', NULL, '[{"top": 2147483647, "bottom": -2147483648, "ready": 0, "keyed": 0, "turn": 0}]'
        INTO r.safe, r.edit, r.lease_since, r.span, r.bands;
    END IF;

    v_chores := outbox_chores(p_topic, r.ordered, r.since, r.edit, greatest(r.chunk, r.limit), r.error);
    v_pick := outbox_pick(p_topic, r.bands, coalesce(r.span, 1e18::bigint), r.limit, r.per_key, r.ordered, r.binary, r.safe, r.chunk);
    v_cut := outbox_cut(v_pick.batch, v_pick.sizes, v_pick.expiries, r.max_bytes, r.idle, r.alone_after, r.suspects);
    IF v_pick.keys IS NOT NULL AND outbox_pause_locked(p_topic, v_pick.batch[1 : v_cut.kept]) THEN
        v_locked := true;
        v_cut.kept := 0;
        v_cut.alone := false;
    END IF;
    IF v_pick.turns IS NOT NULL THEN
        DELETE FROM outbox_turns WHERE ctid = ANY (ARRAY(
            SELECT address FROM unnest(v_pick.turns, v_pick.turn_places) AS used (address, at) WHERE at <= v_cut.kept));
    END IF;

    IF v_cut.kept = 0 THEN
        SELECT (SELECT expires_at FROM outbox_leases WHERE topic = p_topic AND expires_at >= greatest(r.since, r.lease_since)
                ORDER BY expires_at LIMIT 1),
            least((SELECT due_at FROM outbox_messages WHERE topic = p_topic AND gate IN ('timed', 'linger') AND due_at >= r.since
                   ORDER BY due_at LIMIT 1),
                (SELECT paused_until FROM outbox_keys WHERE topic = p_topic AND paused_until >= r.since ORDER BY paused_until LIMIT 1))
        INTO v_expiry, v_next;
        v_next := least(v_next, v_expiry);
    ELSE
        v_expiry := r.lease_since;
        IF v_pick.keys IS NOT NULL THEN
            SELECT array_agg(ROW(revision, open_from, due_from, NULL, NULL, priority, topic, partition_key, p_token)::outbox_keys),
                coalesce(array_agg(partition_key), '{}')
            INTO v_keys, v_names FROM unnest(v_pick.keys) WITH ORDINALITY WHERE v_pick.key_places[ordinality] <= v_cut.kept;
            PERFORM outbox_save_keys(v_keys);
        END IF;

        -- The rows are sent before the commit. Large contents are left for the client
        -- to fetch, or one that stopped reading would keep the topic's lock.
        RETURN QUERY
        WITH claimed AS (
            UPDATE outbox_messages m SET status = 'claimed', gate = CASE WHEN m.gate IN ('ready', 'keyed') THEN m.gate ELSE 'taken' END,
                due_at = CASE WHEN m.gate IN ('ready', 'keyed') THEN m.due_at END,
                lease_token = p_token, claimed_by = r.owner, changed_at = statement_timestamp()
            FROM unnest(v_pick.batch[1 : v_cut.kept], v_cut.sizes[1 : v_cut.kept]) WITH ORDINALITY AS picked (address, size, place)
            WHERE m.ctid = picked.address
            RETURNING m.ctid AS address, picked.place::integer, picked.size <= 131072 / v_cut.kept AS small, m.id, m.partition_key, m.payload,
                m.event_type, m.tenant_id, m.headers, m.priority, m.occurred_at, m.available_at, m.linger_micros, m.created_at,
                m.attempt_count, m.content_type, m.binary_payload
        ), lease AS (
            INSERT INTO outbox_leases (token, topic, expires_at, alone, max_attempts, addresses, keys, per_key)
            VALUES (p_token, p_topic, clock_timestamp() + outbox_micros(r.ttl), v_cut.alone AND v_cut.kept = 1, r.max_attempts,
                ARRAY(SELECT address FROM claimed), v_names, r.per_key))
        SELECT place, id, partition_key, CASE WHEN small THEN payload::text END, event_type, tenant_id, CASE WHEN small THEN headers::text END,
            priority, occurred_at, available_at, linger_micros, created_at, attempt_count, content_type, CASE WHEN small THEN binary_payload END
        FROM claimed;

        -- Messages with keys are not locked, so one that was edited by hand may have moved.
        GET DIAGNOSTICS v_count = ROW_COUNT;
        IF v_count < v_cut.kept THEN
            RAISE serialization_failure USING MESSAGE = 'a message was changed while it was being claimed';
        END IF;
    END IF;

    place := 0;
    payload := jsonb_build_object('stale', v_stale, 'behind', v_pick.behind, 'alone', v_cut.alone, 'locked', v_locked,
        'again', (v_chores.worked OR v_pick.again OR v_pick.behind) AND v_cut.kept = 0 AND NOT v_cut.alone AND NOT v_locked,
        'next_due', (extract(epoch FROM v_next - statement_timestamp()) * 1000000)::bigint,
        'time', outbox_unix(v_chores.first_time),
        'lease', outbox_unix(least(v_expiry, statement_timestamp() + outbox_micros(r.ttl))),
        'edit', v_chores.first_edit, 'bands', v_pick.seen);
    RETURN NEXT;
END $$;
-- outbox_note records when a topic last had a success and an error. It writes at
-- most once a second, or every finish would queue for this row.
CREATE OR REPLACE FUNCTION outbox_note(p_topic text, p_acked boolean, p_failed boolean) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    v_now timestamptz := statement_timestamp();
BEGIN
    IF (SELECT (NOT p_acked OR last_success_at > v_now - interval '1 second') AND (NOT p_failed OR last_error_at > v_now - interval '1 second')
        FROM outbox_topics WHERE topic = p_topic ORDER BY revision DESC LIMIT 1)
    THEN
        RETURN;
    END IF;
    PERFORM pg_advisory_xact_lock('outbox_topics'::regclass::oid::integer, hashtext(p_topic));
    UPDATE outbox_topics SET revision = revision + 1, last_success_at = greatest(last_success_at, CASE WHEN p_acked THEN v_now END),
        last_error_at = greatest(last_error_at, CASE WHEN p_failed THEN v_now END)
    WHERE ctid = (SELECT ctid FROM outbox_topics WHERE topic = p_topic ORDER BY revision DESC LIMIT 1);
    IF NOT FOUND THEN
        INSERT INTO outbox_topics VALUES (p_topic, CASE WHEN p_acked THEN v_now END, CASE WHEN p_failed THEN v_now END);
    END IF;
END $$;

-- outbox_finish records the outcomes in p_unacked, by id, and acks the rest of
-- the lease. It returns false, and records nothing, if the lease is lost. p_keys
-- is unused, since the lease names its keys.
CREATE OR REPLACE FUNCTION outbox_finish(p_topic text, p_token text, p_unacked jsonb, p_keys text[], p_acked boolean, p_failed boolean)
RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_now     timestamptz := statement_timestamp();
    v_clock   timestamptz;
    v_lease   record;
    v_moved   text[];
    v_ready   tid[];
    v_unacked integer := 0;
    v_acked   integer;
BEGIN
    DELETE FROM outbox_leases WHERE token = p_token RETURNING addresses, keys, per_key, outbox_mark_store() INTO v_lease;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF p_unacked IS NOT NULL THEN
        -- Messages with one delay must come due together, or a key's batch would come back in pieces.
        PERFORM outbox_ticket(); -- It makes this a writer before it reads the clock, as outbox_horizon needs.
        v_clock := clock_timestamp();
        WITH recorded AS (
            UPDATE outbox_messages m SET lease_token = NULL, changed_at = v_now,
                (status, attempt_count, gate, due_at, dlq_reason, hold_reason, last_error, last_error_code) = (
                    SELECT o.status, m.attempt_count + o.spent::integer,
                        CASE WHEN o.delay > 0 THEN 'timed' ELSE outbox_gate(o.status, m.partition_key) END,
                        CASE WHEN o.delay > 0 THEN v_clock + outbox_micros(o.delay) END,
                        CASE WHEN o.status = 'dlq' THEN o.reason END,
                        CASE WHEN o.status = 'held' THEN o.reason END,
                        CASE WHEN o.error <> '' THEN o.error ELSE m.last_error END,
                        CASE WHEN o.error <> '' THEN nullif(o.code, '') ELSE m.last_error_code END
                    FROM jsonb_to_record(p_unacked -> m.id)
                        AS o (status text, spent boolean, delay bigint, reason text, error text, code text))
            WHERE m.id = ANY (ARRAY(SELECT jsonb_object_keys(p_unacked))) AND m.lease_token = p_token
            RETURNING ctid, gate)
        SELECT count(*), array_agg(ctid) FILTER (WHERE gate = 'ready') INTO v_unacked, v_ready FROM recorded;
        IF v_ready IS NOT NULL THEN
            PERFORM outbox_requeue(p_topic, v_ready);
        END IF;
    END IF;
    IF p_acked THEN
        UPDATE outbox_messages SET status = 'acked', gate = 'acked', lease_token = NULL, changed_at = v_now, acked_at = v_now
        WHERE ctid = ANY (v_lease.addresses) AND lease_token = p_token;
        GET DIAGNOSTICS v_acked = ROW_COUNT;
        IF v_acked + v_unacked < cardinality(v_lease.addresses) THEN
            v_moved := outbox_leased(p_topic, p_token, v_lease.addresses);
            UPDATE outbox_messages SET status = 'acked', gate = 'acked', lease_token = NULL, changed_at = v_now, acked_at = v_now
            WHERE id = ANY (v_moved) AND lease_token = p_token;
        END IF;
    END IF;
    IF cardinality(v_lease.keys) > 0 THEN
        IF v_lease.per_key THEN
            PERFORM outbox_lock(p_topic, true);
        END IF;
        PERFORM outbox_wake(p_topic, v_lease.keys, NULL, v_lease.per_key);
    END IF;
    IF p_acked OR p_failed THEN
        PERFORM outbox_note(p_topic, p_acked, p_failed);
    END IF;
    RETURN true;
END $$;
-- outbox_expire frees the leases that ended p_age microseconds ago, and counts their messages.
CREATE OR REPLACE FUNCTION outbox_expire(p_topic text, p_age bigint, p_error text) RETURNS integer LANGUAGE plpgsql AS $$
BEGIN
    PERFORM outbox_lock(p_topic, false), outbox_mark_store();
    RETURN outbox_free(p_topic, '-infinity', statement_timestamp() - outbox_micros(p_age), p_error);
END $$;

-- outbox_retry makes due now those of the messages that wait for a time or for a
-- pause, ends those pauses, and counts the messages.
CREATE OR REPLACE FUNCTION outbox_retry(p_topic text, p_ids text[]) RETURNS integer LANGUAGE plpgsql AS $$
DECLARE
    v_now     timestamptz := statement_timestamp();
    v_retried tid[];
    v_paused  text[];
BEGIN
    PERFORM outbox_lock(p_topic, false), outbox_mark_store();
    WITH retried AS (
        UPDATE outbox_messages m SET gate = outbox_gate(status, partition_key), due_at = v_now
        WHERE id = ANY (p_ids) AND topic || '' = p_topic AND status = 'pending' AND (
            due_at + outbox_micros(CASE WHEN gate = 'timed' AND claimed_by IS NULL THEN greatest(linger_micros, 0) ELSE 0 END) > v_now
            OR (SELECT paused_until > v_now FROM outbox_key(p_topic, m.partition_key)))
        RETURNING ctid, partition_key, (SELECT paused_until IS NOT NULL FROM outbox_key(p_topic, m.partition_key)) AS paused)
    SELECT coalesce(array_agg(ctid), '{}'), array_agg(DISTINCT partition_key) FILTER (WHERE paused) INTO v_retried, v_paused FROM retried;
    PERFORM outbox_resume(p_topic, v_paused);
    PERFORM outbox_requeue(p_topic, v_retried);
    RETURN cardinality(v_retried);
END $$;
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
-- The first release's workers call these. They now run on today's functions, so old
-- and new workers keep each other's order.

-- outbox_claim looks from the start, and never takes a binary message.
CREATE OR REPLACE FUNCTION outbox_claim(p_topic text, p_token text, p_owner text, p_limit integer, p_ttl bigint, p_max_attempts integer,
    p_per_key boolean, p_ordered boolean, p_idle boolean, p_alone_after integer, p_chunk integer, p_error text)
RETURNS TABLE (place integer, alone boolean, again boolean, next_due bigint,
    id text, partition_key text, payload json, event_type text, tenant_id text, headers json, priority integer,
    occurred_at timestamptz, available_at timestamptz, linger_micros bigint, created_at timestamptz, attempt_count integer)
LANGUAGE plpgsql AS $$
#variable_conflict use_column
BEGIN
    RETURN QUERY
    WITH taken AS MATERIALIZED (
        SELECT * FROM outbox_take(p_topic, p_token, jsonb_build_object('owner', p_owner, 'limit', p_limit, 'ttl', p_ttl,
            'max_attempts', p_max_attempts, 'per_key', p_per_key, 'ordered', p_ordered, 'idle', p_idle, 'suspects', 1, 'binary', false,
            'alone_after', p_alone_after, 'chunk', 20 * p_chunk, 'error', p_error), '{}'))
    SELECT place, report.alone, report.again, report.next_due, id, partition_key, CASE WHEN place > 0 THEN payload::json END,
        event_type, tenant_id, headers::json, priority, occurred_at, available_at, linger_micros, created_at, attempt_count
    FROM taken, json_to_record((SELECT payload::json FROM taken WHERE place = 0)) AS report (alone boolean, again boolean, next_due bigint);
END $$;

-- A finish that began before the upgrade ends by calling this.
CREATE OR REPLACE FUNCTION outbox_unpark(p_topic text, p_keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM outbox_wake(p_topic, ARRAY(SELECT DISTINCT unnest(p_keys)), NULL, false);
END $$;
-- The functions that clients and triggers call find the tables whatever the session's
-- search path is, and keep the planner on the indexes. The others inherit this.
-- All belong to the tables' owner, and whoever may lease messages may call them.
DO $$
DECLARE
    v_table    pg_class := (SELECT c FROM pg_class c WHERE oid = 'outbox_leases'::regclass);
    v_function record;
    v_grantee  oid;
BEGIN
    FOR v_function IN
        SELECT oid::regprocedure AS name, proowner, proname, prosecdef FROM pg_proc
        WHERE pronamespace = v_table.relnamespace AND proname IN (
            'outbox_micros', 'outbox_unix', 'outbox_gate', 'outbox_size', 'outbox_quick_size', 'outbox_ticket', 'outbox_lock',
            'outbox_mark_store', 'outbox_epoch', 'outbox_horizon', 'outbox_key', 'outbox_save_keys', 'outbox_due', 'outbox_wake',
            'outbox_pass', 'outbox_requeue', 'outbox_pause', 'outbox_resume', 'outbox_leased', 'outbox_free', 'outbox_promote', 'outbox_chores',
            'outbox_sweep', 'outbox_bands', 'outbox_pick', 'outbox_cut', 'outbox_take', 'outbox_note', 'outbox_finish', 'outbox_expire', 'outbox_retry',
            'outbox_pause_locked', 'outbox_admit', 'outbox_count_edit', 'outbox_deleted', 'outbox_edited', 'outbox_claim', 'outbox_unpark')
    LOOP
        IF v_function.proowner <> v_table.relowner THEN
            EXECUTE format('ALTER FUNCTION %s OWNER TO %s', v_function.name, v_table.relowner::regrole);
        END IF;
        IF v_function.prosecdef OR v_function.proname IN ('outbox_take', 'outbox_finish', 'outbox_pause', 'outbox_expire', 'outbox_retry') THEN
            EXECUTE format('ALTER FUNCTION %s SET search_path = %s, pg_temp', v_function.name, v_table.relnamespace::regnamespace);
        END IF;
        IF v_function.proname IN ('outbox_take', 'outbox_finish', 'outbox_pause', 'outbox_expire', 'outbox_retry', 'outbox_deleted', 'outbox_edited') THEN
            EXECUTE format('ALTER FUNCTION %s SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
                SET jit = off SET plan_cache_mode = force_generic_plan', v_function.name);
        END IF;
        FOR v_grantee IN SELECT grantee FROM aclexplode(v_table.relacl) WHERE privilege_type = 'INSERT' AND grantee <> 0 LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', v_function.name, v_grantee::regrole);
        END LOOP;
    END LOOP;
END $$;
