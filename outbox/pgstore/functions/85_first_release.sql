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
