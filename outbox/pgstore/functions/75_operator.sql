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
