-- outbox_sweep returns the messages that a claim of a free key would take, and the
-- key's row with its two floors raised. No floor passes p_safe, above which a
-- message may yet commit.
CREATE OR REPLACE FUNCTION outbox_sweep(INOUT key outbox_keys, p_limit integer, p_ordered boolean, p_safe bigint,
    OUT batch tid[], OUT sizes integer[], OUT expiries integer[], OUT stuck boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_row   record;
    v_first bigint;
BEGIN
    stuck := false;
    IF p_ordered THEN
        FOR v_row IN
            SELECT ctid, seq, expiry_count, outbox_quick_size(payload, binary_payload, headers) AS size,
                status = 'pending' AND gate <> 'timed' AS due
            FROM outbox_messages
            WHERE topic = key.topic AND partition_key = key.partition_key AND partition_key <> '' AND gate <> 'acked' AND seq >= key.open_from
            ORDER BY seq LIMIT p_limit
        LOOP
            stuck := v_first IS NULL AND NOT v_row.due;
            EXIT WHEN NOT v_row.due;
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
            SELECT * FROM outbox_due(key.topic, key.partition_key, key.priority, key.due_from, NULL) LIMIT p_limit) swept;
    END IF;
    key.due_from := greatest(key.due_from, least(v_first, p_safe + 1));
END $$;
