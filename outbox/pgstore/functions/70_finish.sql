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
