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
    p_safe bigint, p_chunk integer,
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
                      AND seq BETWEEN v_band.ready AND v_band.ready + p_span AND status = 'pending'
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
                      AND seq BETWEEN v_band.ready AND v_band.ready + p_span AND status = 'pending'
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
                    SELECT ctid, status = 'pending' AND gate NOT IN ('timed', 'linger')
                        AND (seq, topic, priority, coalesce(partition_key, '')) = (v_next.seq, p_topic, v_next.priority, coalesce(v_next.key, '')) AS due
                    INTO v_row FROM outbox_messages WHERE id = v_next.id;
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
                        v_sweep := outbox_sweep(v_key, p_limit - cardinality(batch), p_ordered, p_safe);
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
                            CONTINUE; -- Its messages have been deleted since this call began.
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
