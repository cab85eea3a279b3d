-- Nothing in this step reads or rewrites the messages, so it is as quick on a
-- million rows as on none. It does need the tables to itself for that moment, and
-- producers queue behind a session that waits for a table. So it waits briefly,
-- lets them through, and tries again.
DO $$
DECLARE
    v_timeout text := current_setting('lock_timeout');
BEGIN
    FOR attempt IN 1 .. 10 LOOP
        BEGIN
            -- This lock holds up no producer, and a wait of over a second makes autovacuum give way.
            PERFORM set_config('lock_timeout', '2s', true);
            LOCK outbox_leases, outbox_messages, outbox_topics IN SHARE UPDATE EXCLUSIVE MODE;
            PERFORM set_config('lock_timeout', '200ms', true);
            LOCK outbox_leases, outbox_messages, outbox_topics IN ACCESS EXCLUSIVE MODE;
            PERFORM set_config('lock_timeout', v_timeout, true);
            RETURN;
        EXCEPTION WHEN lock_not_available OR deadlock_detected THEN
            PERFORM pg_sleep(0.5);
        END;
    END LOOP;
    RAISE lock_not_available USING MESSAGE = 'a long transaction or pg_dump holds the outbox''s tables: run this step again later';
END $$;

-- A binary message has both of these, and its payload is the JSON null.
ALTER TABLE outbox_messages ADD content_type text, ADD binary_payload bytea;

-- What the claims know about a key. Each change writes a higher revision, so the
-- current row is the first that a backward scan meets, however many dead ones remain.
CREATE TABLE outbox_keys (
    revision      bigint NOT NULL,
    -- No message of the key with a lower seq is unacked.
    open_from     bigint NOT NULL,
    -- No message of the key with a lower seq is due, lingering or claimed.
    due_from      bigint NOT NULL,
    -- The key's entry in outbox_turns, if its last batch sent it to the back.
    turn          bigint,
    paused_until  timestamptz,
    -- The priority at which the key was last claimed.
    priority      integer NOT NULL,
    topic         text COLLATE "C" NOT NULL,
    partition_key text COLLATE "C" NOT NULL,
    -- The key is busy for as long as this lease exists.
    lease_token   text COLLATE "C",
    PRIMARY KEY (topic, partition_key, revision)
);
CREATE INDEX outbox_keys_by_pause ON outbox_keys (topic, paused_until) WHERE paused_until IS NOT NULL;

-- Messages that became due again, perhaps behind a worker's position. A row with
-- no priority instead asks the next claim to look at a key that was edited.
CREATE TABLE outbox_turns (
    turn          bigint NOT NULL,
    seq           bigint NOT NULL,
    priority      integer,
    -- The key has had a batch, so its place among the others is turn and not seq.
    at_back       boolean NOT NULL DEFAULT false,
    topic         text COLLATE "C" NOT NULL,
    id            text COLLATE "C",
    partition_key text COLLATE "C"
);
-- Without a key or this, a publication of all tables would refuse each delete.
ALTER TABLE outbox_turns REPLICA IDENTITY FULL;
CREATE INDEX outbox_turns_in_order ON outbox_turns (topic, priority DESC, turn, seq);

-- A lease now names its keys. They have no default, so that a claim which began
-- under the first version's functions fails instead of taking a key unseen.
ALTER TABLE outbox_leases ADD keys text[] NOT NULL DEFAULT '{}', ADD per_key boolean NOT NULL DEFAULT false;
ALTER TABLE outbox_leases ALTER keys DROP DEFAULT;

DO $$
DECLARE
    v_lease record;
    v_ids   text[];
    v_keys  text[];
    v_scan  text := current_setting('enable_seqscan');
BEGIN
    PERFORM set_config('enable_seqscan', 'off', true);
    FOR v_lease IN SELECT token, topic, addresses FROM outbox_leases LOOP
        v_ids := outbox_leased(v_lease.topic, v_lease.token, v_lease.addresses);
        v_keys := ARRAY(SELECT DISTINCT partition_key FROM outbox_messages WHERE id = ANY (v_ids) AND nullif(partition_key, '') IS NOT NULL);
        UPDATE outbox_leases SET keys = v_keys WHERE token = v_lease.token;
        INSERT INTO outbox_keys (revision, open_from, due_from, priority, topic, partition_key, lease_token)
        SELECT 0, 0, 0, 0, v_lease.topic, unnest(v_keys), v_lease.token ON CONFLICT DO NOTHING;
    END LOOP;
    PERFORM set_config('enable_seqscan', v_scan, true);
END $$;

DROP INDEX outbox_one_lease_per_key;
DROP FUNCTION outbox_promote, outbox_pick;

-- A topic's row takes revisions for the same reason as a key's.
ALTER TABLE outbox_topics ADD revision bigint NOT NULL DEFAULT 0, DROP CONSTRAINT outbox_topics_pkey, ADD PRIMARY KEY (topic, revision);

-- This counts the updates that did not come from the store, after which no position can be trusted.
CREATE SEQUENCE outbox_edits;

-- The bodies of the triggers' functions are with the other functions.
CREATE FUNCTION outbox_count_edit() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';

CREATE TRIGGER outbox_count_edit AFTER UPDATE OF seq, topic, partition_key, priority, status, gate, due_at ON outbox_messages
FOR EACH STATEMENT WHEN (current_setting('outbox.store', true) IS DISTINCT FROM 'on') EXECUTE FUNCTION outbox_count_edit();

CREATE TRIGGER outbox_count_edit AFTER UPDATE OF expires_at ON outbox_leases
FOR EACH ROW WHEN (NEW.expires_at < least(OLD.expires_at, clock_timestamp())) EXECUTE FUNCTION outbox_count_edit();

DROP TRIGGER outbox_deleted ON outbox_messages;
CREATE TRIGGER outbox_deleted AFTER DELETE ON outbox_messages REFERENCING OLD TABLE AS deleted
FOR EACH STATEMENT EXECUTE FUNCTION outbox_deleted();
CREATE TRIGGER outbox_truncated AFTER TRUNCATE ON outbox_messages FOR EACH STATEMENT EXECUTE FUNCTION outbox_deleted();

-- Whoever could work on the leases can work on the new tables, which get the same owner.
DO $$
DECLARE
    v_grant record;
    v_owner regrole := (SELECT relowner FROM pg_class WHERE oid = 'outbox_leases'::regclass);
BEGIN
    IF v_owner <> quote_ident(current_user)::regrole THEN
        EXECUTE format('ALTER TABLE outbox_keys OWNER TO %1$s; ALTER TABLE outbox_turns OWNER TO %1$s;
            ALTER SEQUENCE outbox_edits OWNER TO %1$s', v_owner);
    END IF;
    FOR v_grant IN SELECT acl.* FROM pg_class, aclexplode(relacl) AS acl WHERE oid = 'outbox_leases'::regclass LOOP
        EXECUTE format('GRANT %s ON outbox_keys, outbox_turns TO %s', v_grant.privilege_type,
            CASE WHEN v_grant.grantee = 0 THEN 'PUBLIC' ELSE v_grant.grantee::regrole::text END);
        IF v_grant.privilege_type = 'SELECT' THEN -- pg_dump reads sequences too.
            EXECUTE format('GRANT SELECT ON outbox_edits TO %s',
                CASE WHEN v_grant.grantee = 0 THEN 'PUBLIC' ELSE v_grant.grantee::regrole::text END);
        END IF;
    END LOOP;
END $$;
