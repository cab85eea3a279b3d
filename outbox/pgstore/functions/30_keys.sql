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
RETURNS TABLE (address tid, id text, seq bigint, priority integer, gate text, expiry_count integer, size integer)
LANGUAGE sql STABLE AS $$
    (SELECT ctid, id, seq, priority, gate, expiry_count, outbox_quick_size(payload, binary_payload, headers)
     FROM outbox_messages
     WHERE topic = p_topic AND partition_key = p_key AND partition_key <> '' AND priority > p_priority AND seq >= p_from
       AND gate IN ('keyed', 'linger', 'parked', 'blocked') AND status = 'pending'
     ORDER BY priority DESC, seq LIMIT p_limit)
    UNION ALL
    (SELECT ctid, id, seq, priority, gate, expiry_count, outbox_quick_size(payload, binary_payload, headers)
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
