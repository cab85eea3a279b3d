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
