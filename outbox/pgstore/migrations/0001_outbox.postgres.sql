-- Any program may insert the columns marked as content; only topic and payload
-- are required. The rest are delivery state. Fixed widths come first, then what
-- the indexes read, because Postgres walks a row from its start.
CREATE TABLE outbox_messages (
    seq             bigint GENERATED ALWAYS AS IDENTITY,
    occurred_at     timestamptz NOT NULL DEFAULT statement_timestamp(), -- content
    available_at    timestamptz NOT NULL DEFAULT statement_timestamp(), -- content
    linger_micros   bigint NOT NULL DEFAULT 0,                          -- content
    created_at      timestamptz NOT NULL DEFAULT statement_timestamp(),
    changed_at      timestamptz NOT NULL DEFAULT statement_timestamp(),
    priority        integer NOT NULL DEFAULT 0,                         -- content
    attempt_count   integer NOT NULL DEFAULT 0,
    expiry_count    integer NOT NULL DEFAULT 0,
    -- The store sets this on a message that it has validated and that is due at once.
    admitted        boolean NOT NULL DEFAULT false,
    topic           text COLLATE "C" NOT NULL,                          -- content
    status          text COLLATE "C" NOT NULL DEFAULT 'pending',
    -- The indexes go by the gate, and never by the status. While a message is pending:
    --   ready    it is due, and has no key
    --   keyed    it makes its key due
    --   timed    it waits for due_at
    --   linger   likewise, but a claim of its key sweeps it along
    --   parked   it is due, and its key was in hand
    --   blocked  it is due, behind an earlier message of its key that is not
    -- While it is claimed:
    --   lead     it is the first of its key in the batch
    --   taken    it is any other, unless it was claimed in place and is still ready or keyed
    -- The gate of any other message is its status.
    gate            text COLLATE "C" NOT NULL DEFAULT 'ready',
    id              text COLLATE "C" DEFAULT gen_random_uuid()::text,   -- content
    partition_key   text COLLATE "C",                                   -- content
    event_type      text COLLATE "C",                                   -- content
    tenant_id       text,                                               -- content
    headers         json,                                               -- content
    payload         json NOT NULL,                                      -- content
    due_at          timestamptz,
    acked_at        timestamptz,
    last_error      text,
    last_error_code text,
    dlq_reason      text,
    hold_reason     text,
    claimed_by      text,
    lease_token     text COLLATE "C",
    -- The room is for the second entry that each id gets at its ack.
    PRIMARY KEY (id) WITH (fillfactor = 45)
);

-- The fillfactor leaves each page room for its rows' claimed versions. Until a
-- vacuum, each claim steps over the index entries of the messages delivered
-- before it, and by default a vacuum would wait for a fifth of the table.
ALTER TABLE outbox_messages SET (fillfactor = 45, autovacuum_vacuum_scale_factor = 0.02);

-- Each insert prepares all these conditions, so they are kept short. A message with
-- no key, type, priority or delay is in the primary key and in just one of these.
CREATE INDEX outbox_by_gate ON outbox_messages (topic, gate, seq) WHERE gate <> 'ready' OR priority <> 0;
CREATE INDEX outbox_by_type ON outbox_messages (topic, event_type, seq) WHERE event_type <> '';
CREATE INDEX outbox_ready ON outbox_messages (topic, gate, priority DESC, seq) WHERE gate IN ('ready', 'keyed');
CREATE INDEX outbox_timers ON outbox_messages (topic, due_at) WHERE gate IN ('timed', 'linger');
CREATE INDEX outbox_key_due ON outbox_messages (topic, partition_key, priority DESC, seq)
    WHERE partition_key <> '' AND gate IN ('keyed', 'linger', 'parked', 'blocked');
CREATE INDEX outbox_key_open ON outbox_messages (topic, partition_key, seq) WHERE partition_key <> '' AND gate <> 'acked';
CREATE INDEX outbox_key_acked ON outbox_messages (topic, partition_key, seq) WHERE partition_key <> '' AND gate = 'acked';
CREATE UNIQUE INDEX outbox_one_lease_per_key ON outbox_messages (topic, partition_key) WHERE gate = 'lead';

-- One row for each batch in hand, so that renewing writes one row.
CREATE TABLE outbox_leases (
    token        text COLLATE "C" PRIMARY KEY,
    topic        text COLLATE "C" NOT NULL,
    expires_at   timestamptz NOT NULL,
    alone        boolean NOT NULL,
    max_attempts integer NOT NULL,
    -- Where the claim left its messages. It is a hint: their lease_token decides.
    addresses    tid[] NOT NULL
);
CREATE INDEX outbox_leases_by_expiry ON outbox_leases (topic, expires_at);

CREATE TABLE outbox_topics (
    topic           text COLLATE "C" PRIMARY KEY,
    last_success_at timestamptz,
    last_error_at   timestamptz
);

CREATE FUNCTION outbox_micros(micros bigint) RETURNS interval LANGUAGE sql IMMUTABLE
AS 'SELECT micros * interval ''1 microsecond''';

-- outbox_gate is the gate of a message that is not claimed and waits for no time.
CREATE FUNCTION outbox_gate(status text, partition_key text) RETURNS text LANGUAGE sql IMMUTABLE
AS $$ SELECT CASE WHEN status <> 'pending' THEN status WHEN partition_key <> '' THEN 'keyed' ELSE 'ready' END $$;

-- outbox_admit checks a new message and sets its gate. Content never changes, and
-- CHECK constraints would be parsed and run again at each claim and each ack.
CREATE FUNCTION outbox_admit() RETURNS trigger LANGUAGE plpgsql AS $$
DECLARE
    v_broken text := CASE
        WHEN octet_length(NEW.payload::text) > 1048576 THEN 'payload_must_be_at_most_1_mib'
        WHEN json_typeof(NEW.headers) <> 'object' OR octet_length(NEW.headers::text) > 1048576
            THEN 'headers_must_be_a_json_object_of_at_most_1_mib'
        WHEN NEW.id = '' OR NEW.topic = '' OR greatest(octet_length(NEW.id), octet_length(NEW.topic)) > 512
            THEN 'id_and_topic_must_be_1_to_512_bytes'
        WHEN greatest(octet_length(NEW.partition_key), octet_length(NEW.event_type), octet_length(NEW.tenant_id)) > 512
            THEN 'key_type_and_tenant_must_be_at_most_512_bytes'
        WHEN least(NEW.occurred_at, NEW.available_at) < '0001-01-01Z' OR greatest(NEW.occurred_at, NEW.available_at) >= '10000-01-01Z'
            THEN 'times_must_lie_in_the_years_1_to_9999'
        WHEN NEW.linger_micros >= 1e16::bigint THEN 'linger_micros_must_be_under_1e16'
        -- No worker would find such a row, or be able to read it.
        WHEN NEW.status NOT IN ('pending', 'held', 'dlq', 'acked')
            OR NEW.gate NOT IN ('ready', 'keyed', 'timed', 'linger', 'parked', 'blocked', 'held', 'dlq', 'acked')
            OR NOT isfinite(NEW.created_at) OR NOT isfinite(NEW.changed_at)
            THEN 'delivery_state_must_be_left_to_its_defaults'
    END;
BEGIN
    IF v_broken IS NOT NULL THEN
        RAISE check_violation USING MESSAGE = 'new row for outbox_messages breaks the rule ' || v_broken,
            CONSTRAINT = v_broken, TABLE = TG_TABLE_NAME, SCHEMA = TG_TABLE_SCHEMA;
    ELSIF NEW.status <> 'pending' THEN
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
    RETURN NEW;
END $$;

CREATE TRIGGER outbox_admit BEFORE INSERT ON outbox_messages FOR EACH ROW
WHEN (NOT NEW.admitted) EXECUTE FUNCTION outbox_admit();

-- Claims and finishes are functions, so that each is one round trip and holds
-- no lock while it waits for its client. Their settings pin each statement to
-- the index that gives its order: a queue's statistics are always out of date.
-- For the same reason no statement joins the table but by a row's address (ctid),
-- since a plan that was made while it was small would scan it once for each message.

-- outbox_lock orders the parking of a topic's keyed messages against their
-- unparking. Claims take it alone, finishes share it, and producers never take it.
CREATE FUNCTION outbox_lock(p_topic text, p_shared boolean) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('transaction_isolation') <> 'read committed' THEN
        RAISE 'the outbox needs READ COMMITTED here, to see what the last holder of its lock did';
    ELSIF p_shared THEN
        PERFORM pg_advisory_xact_lock_shared('outbox_messages'::regclass::oid::integer, hashtext(p_topic));
    ELSE
        PERFORM pg_advisory_xact_lock('outbox_messages'::regclass::oid::integer, hashtext(p_topic));
    END IF;
END $$;

-- outbox_unpark makes keys compete for a claim again. The best message of each
-- is enough, since claiming it sweeps the others along. It needs outbox_lock.
CREATE FUNCTION outbox_unpark(p_topic text, p_keys text[]) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    UPDATE outbox_messages SET gate = 'keyed' WHERE id = ANY (ARRAY(
        SELECT best.id FROM unnest(p_keys) AS k (key), LATERAL (
            SELECT id, gate FROM outbox_messages
            WHERE topic = p_topic AND partition_key = k.key COLLATE "C" AND partition_key <> ''
              AND gate IN ('keyed', 'parked', 'blocked') AND status = 'pending'
            ORDER BY priority DESC, seq LIMIT 1) best
        WHERE best.gate <> 'keyed'));
END $$;

-- A trigger, so that deleting a dead message by hand frees its key too.
CREATE FUNCTION outbox_deleted() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    PERFORM outbox_lock(OLD.topic, false);
    PERFORM outbox_unpark(OLD.topic, ARRAY[OLD.partition_key]);
    RETURN NULL;
END $$;

CREATE TRIGGER outbox_deleted AFTER DELETE ON outbox_messages FOR EACH ROW
WHEN (OLD.status <> 'acked' AND OLD.partition_key <> '') EXECUTE FUNCTION outbox_deleted();

-- When a status is changed by hand, the gate follows it, and the message leaves its lease.
CREATE FUNCTION outbox_edited() RETURNS trigger LANGUAGE plpgsql
SET search_path FROM CURRENT SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
BEGIN
    UPDATE outbox_messages SET lease_token = NULL,
        gate = CASE WHEN status = 'pending' AND due_at > statement_timestamp() THEN 'timed' ELSE outbox_gate(status, partition_key) END
    WHERE id = NEW.id;
    IF OLD.gate = 'lead' THEN -- The rest of its key may still be in hand.
        UPDATE outbox_messages SET gate = 'lead' WHERE id = (
            SELECT id FROM outbox_messages
            WHERE topic = NEW.topic AND partition_key = NEW.partition_key AND partition_key <> ''
              AND gate <> 'acked' AND status = 'claimed' ORDER BY seq LIMIT 1);
    END IF;
    IF NEW.partition_key <> '' THEN
        PERFORM outbox_lock(NEW.topic, false);
        PERFORM outbox_unpark(NEW.topic, ARRAY[NEW.partition_key]);
    END IF;
    RETURN NULL;
END $$;

CREATE TRIGGER outbox_edited AFTER UPDATE OF status ON outbox_messages FOR EACH ROW
WHEN (NEW.status <> NEW.gate AND NEW.status <> 'claimed'
    AND (NEW.status <> 'pending' OR NEW.lease_token IS NOT NULL OR NEW.gate IN ('lead', 'taken', 'held', 'dlq', 'acked')
        OR NEW.gate = 'ready' AND NEW.partition_key <> ''))
EXECUTE FUNCTION outbox_edited();

-- outbox_leased returns the ids of the messages that a lease holds. It searches
-- for them if they have left their addresses, as VACUUM FULL makes them.
CREATE FUNCTION outbox_leased(p_topic text, p_token text, p_addresses tid[]) RETURNS text[] LANGUAGE plpgsql STABLE AS $$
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

-- outbox_expire frees the leases that ended p_age ago, and counts their messages.
CREATE FUNCTION outbox_expire(p_topic text, p_age bigint, p_error text) RETURNS integer LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off SET jit = off AS $$
DECLARE
    v_lease outbox_leases;
    v_ids   text[];
    v_keys  text[];
    v_count integer;
    v_total integer := 0;
BEGIN
    PERFORM outbox_lock(p_topic, false);
    FOR v_lease IN
        SELECT * FROM outbox_leases
        WHERE topic = p_topic AND expires_at <= statement_timestamp() - outbox_micros(p_age) FOR UPDATE SKIP LOCKED
    LOOP
        DELETE FROM outbox_leases WHERE token = v_lease.token;
        v_ids := outbox_leased(p_topic, v_lease.token, v_lease.addresses);
        WITH freed AS (
            UPDATE outbox_messages SET
                status = CASE WHEN v_lease.alone AND attempt_count + 1 >= v_lease.max_attempts THEN 'dlq' ELSE 'pending' END,
                gate = CASE WHEN v_lease.alone AND attempt_count + 1 >= v_lease.max_attempts THEN 'dlq'
                    ELSE outbox_gate('pending', partition_key) END,
                dlq_reason = CASE WHEN v_lease.alone AND attempt_count + 1 >= v_lease.max_attempts THEN 'lease_expired' END,
                attempt_count = attempt_count + v_lease.alone::integer,
                last_error = CASE WHEN v_lease.alone THEN p_error ELSE last_error END,
                last_error_code = CASE WHEN v_lease.alone THEN 'lease_expired' ELSE last_error_code END,
                expiry_count = expiry_count + 1, lease_token = NULL, changed_at = statement_timestamp()
            WHERE id = ANY (v_ids) AND lease_token = v_lease.token
            RETURNING partition_key)
        SELECT count(*), array_agg(DISTINCT partition_key) FILTER (WHERE partition_key <> '') INTO v_count, v_keys FROM freed;
        PERFORM outbox_unpark(p_topic, v_keys);
        v_total := v_total + v_count;
    END LOOP;
    RETURN v_total;
END $$;

-- outbox_promote opens the gates of up to p_chunk messages whose time has come,
-- and of as many blocked ones if order no longer matters. It needs outbox_lock.
CREATE FUNCTION outbox_promote(p_topic text, p_ordered boolean, p_chunk integer) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    v_now  timestamptz := statement_timestamp();
    v_keys text[];
    v_any  boolean;
BEGIN
    WITH promoted AS (
        UPDATE outbox_messages SET
            gate = CASE WHEN gate = 'timed' AND claimed_by IS NULL AND due_at + outbox_micros(linger_micros) > v_now
                THEN 'linger' ELSE outbox_gate(status, partition_key) END,
            due_at = due_at + outbox_micros(CASE WHEN gate = 'timed' AND claimed_by IS NULL THEN linger_micros ELSE 0 END)
        WHERE id = ANY (ARRAY(
            SELECT id FROM outbox_messages
            WHERE topic = p_topic AND gate IN ('timed', 'linger') AND due_at <= v_now
            ORDER BY due_at LIMIT p_chunk FOR UPDATE SKIP LOCKED))
        RETURNING partition_key)
    SELECT count(*) > 0, array_agg(DISTINCT partition_key) FILTER (WHERE partition_key <> '') INTO v_any, v_keys FROM promoted;
    PERFORM outbox_unpark(p_topic, v_keys);
    IF NOT p_ordered THEN
        UPDATE outbox_messages SET gate = 'keyed' WHERE id = ANY (ARRAY(
            SELECT id FROM outbox_messages WHERE topic = p_topic AND gate = 'blocked' ORDER BY seq LIMIT p_chunk));
        v_any := v_any OR FOUND;
    END IF;
    RETURN v_any;
END $$;

-- outbox_pick chooses a batch when some ready messages have keys, and parks up
-- to p_chunk that it cannot take. It needs outbox_lock.
CREATE FUNCTION outbox_pick(p_topic text, p_limit integer, p_per_key boolean, p_ordered boolean, p_chunk integer,
    OUT batch tid[], OUT expiries integer[], OUT leads boolean[], OUT parked boolean) LANGUAGE plpgsql AS $$
DECLARE
    v_next    record;
    v_row     record;
    v_before  integer;
    v_busy    text[] := '{}'; -- The keys found to be so.
    v_stuck   text[] := '{}';
    v_taken   text[] := '{}';
    v_parked  tid[] := '{}';
    v_blocked tid[] := '{}';
BEGIN
    batch := '{}';
    leads := '{false}';
    FOR v_next IN
        (SELECT * FROM (
            SELECT ctid, NULL::text COLLATE "C" AS key, expiry_count, priority, seq FROM outbox_messages
            WHERE topic = p_topic AND gate = 'ready' AND status = 'pending'
            ORDER BY priority DESC, seq LIMIT CASE WHEN p_per_key THEN 1 ELSE p_limit END FOR UPDATE SKIP LOCKED) keyless)
        UNION ALL
        (SELECT ctid, partition_key, expiry_count, priority, seq FROM outbox_messages
         WHERE topic = p_topic AND gate = 'keyed' AND status = 'pending'
         ORDER BY priority DESC, seq LIMIT p_limit + p_chunk)
        ORDER BY priority DESC, seq LIMIT p_limit + p_chunk
    LOOP
        v_before := cardinality(batch);
        IF v_next.key IS NULL THEN
            batch := batch || v_next.ctid;
            expiries := expiries || v_next.expiry_count;
        ELSIF v_next.key = ANY (v_taken) THEN
            CONTINUE;
        ELSIF v_next.key = ANY (v_stuck) THEN
            v_blocked := v_blocked || v_next.ctid;
        ELSIF v_next.key = ANY (v_busy) THEN
            v_parked := v_parked || v_next.ctid;
        ELSIF (SELECT true FROM outbox_messages WHERE topic = p_topic AND gate = 'lead'
               AND partition_key BETWEEN v_next.key AND v_next.key ORDER BY partition_key LIMIT 1) THEN -- The order picks the index.
            v_busy := v_busy || v_next.key;
            v_parked := v_parked || v_next.ctid;
        ELSE
            IF p_ordered THEN
                FOR v_row IN
                    SELECT ctid, expiry_count, status = 'pending' AND gate <> 'timed' AS due FROM outbox_messages
                    WHERE topic = p_topic AND partition_key = v_next.key AND partition_key <> '' AND gate <> 'acked'
                    ORDER BY seq LIMIT p_limit - v_before
                LOOP
                    EXIT WHEN NOT v_row.due;
                    batch := batch || v_row.ctid;
                    expiries := expiries || v_row.expiry_count;
                END LOOP;
            ELSE
                FOR v_row IN
                    SELECT ctid, expiry_count FROM outbox_messages
                    WHERE topic = p_topic AND partition_key = v_next.key AND partition_key <> ''
                      AND gate IN ('keyed', 'linger', 'parked', 'blocked') AND status = 'pending'
                    ORDER BY priority DESC, seq LIMIT p_limit - v_before
                LOOP
                    batch := batch || v_row.ctid;
                    expiries := expiries || v_row.expiry_count;
                END LOOP;
            END IF;
            IF cardinality(batch) = v_before THEN
                v_stuck := v_stuck || v_next.key;
                v_blocked := v_blocked || v_next.ctid;
            ELSE
                v_taken := v_taken || v_next.key;
                leads[v_before + 1] := true;
            END IF;
        END IF;
        EXIT WHEN cardinality(batch) >= CASE WHEN p_per_key THEN 1 ELSE p_limit END;
    END LOOP;

    parked := cardinality(v_parked) + cardinality(v_blocked) > 0;
    IF parked THEN
        UPDATE outbox_messages SET gate = 'parked' WHERE ctid = ANY (v_parked);
        UPDATE outbox_messages SET gate = 'blocked' WHERE ctid = ANY (v_blocked);
    END IF;
END $$;

-- outbox_claim returns a row for each message that it leased, or else one row
-- with the place 0. In that row, again asks for another call at once.
--
-- It claims most messages in place: no indexed column changes, so Postgres writes no
-- index entry (a heap-only update). Later claims must step over those messages until
-- they are finished, so it stops doing this while the topic has eight batches in hand.
CREATE FUNCTION outbox_claim(p_topic text, p_token text, p_owner text, p_limit integer, p_ttl bigint, p_max_attempts integer,
    p_per_key boolean, p_ordered boolean, p_idle boolean, p_alone_after integer, p_chunk integer, p_error text)
RETURNS TABLE (place integer, alone boolean, again boolean, next_due bigint,
    id text, partition_key text, payload json, event_type text, tenant_id text, headers json, priority integer,
    occurred_at timestamptz, available_at timestamptz, linger_micros bigint, created_at timestamptz, attempt_count integer)
LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
#variable_conflict use_column
DECLARE
    v_now      timestamptz := statement_timestamp();
    v_expiry   timestamptz;
    v_in_place boolean;
    v_timer    timestamptz;
    v_keyed    boolean;
    v_blocked  boolean;
    v_parked   boolean := false;
    v_alone    boolean := false;
    v_batch    tid[];
    v_leads    boolean[];
    v_expiries integer[];
    v_inline   integer;
    v_count    integer;
BEGIN
    SELECT min(expires_at), count(*) < 8,
        (SELECT due_at FROM outbox_messages WHERE topic = p_topic AND gate IN ('timed', 'linger') ORDER BY due_at LIMIT 1),
        (SELECT true FROM outbox_messages WHERE topic = p_topic AND gate = 'keyed' AND status = 'pending'
         ORDER BY priority DESC, seq LIMIT 1),
        (SELECT true FROM outbox_messages WHERE NOT p_ordered AND topic = p_topic AND gate = 'blocked' ORDER BY seq LIMIT 1)
    INTO v_expiry, v_in_place, v_timer, v_keyed, v_blocked
    FROM (SELECT expires_at FROM outbox_leases WHERE topic = p_topic ORDER BY expires_at LIMIT 8) in_hand;

    again := false;
    IF v_keyed OR v_blocked OR v_expiry <= v_now OR v_timer <= v_now THEN
        PERFORM outbox_lock(p_topic, false);
        IF v_expiry <= v_now THEN
            again := outbox_expire(p_topic, 0, p_error) > 0;
        END IF;
        IF v_blocked OR v_timer <= v_now THEN
            again := outbox_promote(p_topic, p_ordered, p_chunk) OR again;
        END IF;
        SELECT * INTO v_batch, v_expiries, v_leads, v_parked FROM outbox_pick(p_topic, p_limit, p_per_key, p_ordered, p_chunk);
    ELSE
        SELECT coalesce(array_agg(ctid), '{}'), array_agg(expiry_count) INTO v_batch, v_expiries FROM (
            SELECT ctid, expiry_count FROM outbox_messages
            WHERE topic = p_topic AND gate = 'ready' AND status = 'pending'
            ORDER BY priority DESC, seq LIMIT CASE WHEN p_per_key THEN 1 ELSE p_limit END FOR UPDATE SKIP LOCKED) keyless;
    END IF;

    -- A batch ends before a message that must run alone, unless that comes first.
    IF p_alone_after <= ANY (v_expiries) THEN
        FOR i IN 1 .. cardinality(v_batch) LOOP
            CONTINUE WHEN v_expiries[i] < p_alone_after;
            v_alone := i = 1;
            v_batch := v_batch[1 : CASE WHEN v_alone THEN p_idle::integer ELSE i - 1 END];
            EXIT;
        END LOOP;
    END IF;

    IF cardinality(v_batch) = 0 THEN
        place := 0;
        alone := v_alone;
        again := (again OR v_parked) AND NOT v_alone;
        next_due := extract(epoch FROM least(v_expiry, v_timer) - v_now) * 1000000;
        RETURN NEXT;
        RETURN;
    END IF;

    -- The rows are sent before the commit. Large contents are left for the client
    -- to fetch, or one that stopped reading would keep the topic's lock.
    v_inline := 131072 / cardinality(v_batch);
    RETURN QUERY
    WITH claimed AS (
        UPDATE outbox_messages m SET status = 'claimed',
            gate = CASE WHEN v_leads[picked.place] THEN 'lead'
                WHEN v_in_place AND m.gate IN ('ready', 'keyed') THEN m.gate ELSE 'taken' END,
            lease_token = p_token, claimed_by = p_owner, changed_at = v_now, due_at = NULL
        FROM unnest(v_batch) WITH ORDINALITY AS picked (address, place) WHERE m.ctid = picked.address
        RETURNING m.ctid AS address, picked.place::integer, m.id, m.partition_key,
            CASE WHEN octet_length(m.payload::text) + coalesce(octet_length(m.headers::text), 0) <= v_inline THEN m.payload END AS payload,
            m.event_type, m.tenant_id, CASE WHEN octet_length(m.headers::text) <= v_inline THEN m.headers END AS headers,
            m.priority, m.occurred_at, m.available_at, m.linger_micros, m.created_at, m.attempt_count
    ), lease AS (
        INSERT INTO outbox_leases (token, topic, expires_at, alone, max_attempts, addresses)
        VALUES (p_token, p_topic, v_now + outbox_micros(p_ttl), v_alone, p_max_attempts, ARRAY(SELECT address FROM claimed)))
    SELECT place, v_alone, false, NULL::bigint, id, partition_key, payload, event_type, tenant_id, headers,
        priority, occurred_at, available_at, linger_micros, created_at, attempt_count FROM claimed;

    -- Messages with keys are not locked, so one that was edited by hand may have moved.
    GET DIAGNOSTICS v_count = ROW_COUNT;
    IF v_count < cardinality(v_batch) THEN
        RAISE serialization_failure USING MESSAGE = 'a message was changed while it was being claimed';
    END IF;
END $$;

-- outbox_finish records the outcomes in p_unacked, by id, and acks the rest of
-- the lease. It returns false, and records nothing, if the lease is lost.
CREATE FUNCTION outbox_finish(p_topic text, p_token text, p_unacked jsonb, p_keys text[], p_acked boolean, p_failed boolean)
RETURNS boolean LANGUAGE plpgsql
SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
SET jit = off SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    v_now       timestamptz := statement_timestamp();
    v_addresses tid[];
    v_moved     text[];
    v_unacked   integer := 0;
    v_acked     integer;
BEGIN
    DELETE FROM outbox_leases WHERE token = p_token RETURNING addresses INTO v_addresses;
    IF NOT FOUND THEN
        RETURN false;
    END IF;
    IF p_unacked IS NOT NULL THEN
        UPDATE outbox_messages m SET lease_token = NULL, changed_at = v_now,
            (status, attempt_count, gate, due_at, dlq_reason, hold_reason, last_error, last_error_code) = (
                SELECT o.status, m.attempt_count + o.spent::integer,
                    CASE WHEN o.delay > 0 THEN 'timed' ELSE outbox_gate(o.status, m.partition_key) END,
                    CASE WHEN o.delay > 0 THEN v_now + outbox_micros(o.delay) END,
                    CASE WHEN o.status = 'dlq' THEN o.reason END,
                    CASE WHEN o.status = 'held' THEN o.reason END,
                    CASE WHEN o.error <> '' THEN o.error ELSE m.last_error END,
                    CASE WHEN o.error <> '' THEN nullif(o.code, '') ELSE m.last_error_code END
                FROM jsonb_to_record(p_unacked -> m.id)
                    AS o (status text, spent boolean, delay bigint, reason text, error text, code text))
        WHERE m.id = ANY (ARRAY(SELECT jsonb_object_keys(p_unacked))) AND m.lease_token = p_token;
        GET DIAGNOSTICS v_unacked = ROW_COUNT;
    END IF;
    IF p_acked THEN
        UPDATE outbox_messages SET status = 'acked', gate = 'acked', lease_token = NULL, changed_at = v_now, acked_at = v_now
        WHERE ctid = ANY (v_addresses) AND lease_token = p_token;
        GET DIAGNOSTICS v_acked = ROW_COUNT;
        IF v_acked + v_unacked < cardinality(v_addresses) THEN
            v_moved := outbox_leased(p_topic, p_token, v_addresses);
            UPDATE outbox_messages SET status = 'acked', gate = 'acked', lease_token = NULL, changed_at = v_now, acked_at = v_now
            WHERE id = ANY (v_moved) AND lease_token = p_token;
        END IF;
    END IF;
    IF cardinality(p_keys) > 0 THEN
        PERFORM outbox_lock(p_topic, true);
        PERFORM outbox_unpark(p_topic, p_keys);
    END IF;

    -- At most once a second, or every finish would queue for this row.
    IF (p_acked OR p_failed) AND NOT EXISTS (
        SELECT FROM outbox_topics WHERE topic = p_topic
        AND (NOT p_acked OR last_success_at > v_now - interval '1 second')
        AND (NOT p_failed OR last_error_at > v_now - interval '1 second'))
    THEN
        INSERT INTO outbox_topics AS t VALUES (p_topic, CASE WHEN p_acked THEN v_now END, CASE WHEN p_failed THEN v_now END)
        ON CONFLICT (topic) DO UPDATE SET last_success_at = greatest(t.last_success_at, excluded.last_success_at),
            last_error_at = greatest(t.last_error_at, excluded.last_error_at);
    END IF;
    RETURN true;
END $$;
