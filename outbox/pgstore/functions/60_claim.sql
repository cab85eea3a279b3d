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

-- outbox_claim leases a batch. It returns a row for each message, and a row with the
-- place 0 whose payload reports on the claim. p_request has the worker's settings, and
-- p_from the positions to look from.
--
-- Most messages are claimed in place: no indexed column changes, so Postgres writes
-- no index entry (a heap-only update).
CREATE OR REPLACE FUNCTION outbox_claim(p_topic text, p_token text, p_request jsonb, p_from jsonb)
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
            per_key boolean, ordered boolean, idle boolean, suspects integer, alone_after integer, chunk integer, error text),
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
    v_pick := outbox_pick(p_topic, r.bands, coalesce(r.span, 1e18::bigint), r.limit, r.per_key, r.ordered, r.safe, r.chunk);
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
