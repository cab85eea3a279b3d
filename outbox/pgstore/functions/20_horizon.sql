-- A worker's process remembers how far it has read, and these two tell it how far that is safe.

-- outbox_epoch changes whenever a row may have appeared behind a position: at an
-- edit by hand, a restart or failover, a restore, a TRUNCATE or a rewrite. It is
-- NULL if the sequence or the clock is now below what the caller last saw.
CREATE OR REPLACE FUNCTION outbox_epoch(p_seq bigint, p_time timestamptz) RETURNS text LANGUAGE plpgsql SECURITY DEFINER AS $$
BEGIN
    RETURN CASE WHEN coalesce(pg_sequence_last_value('outbox_messages_seq_seq'), 0) >= p_seq AND clock_timestamp() >= p_time THEN
        concat_ws(' ', pg_sequence_last_value('outbox_edits'), pg_relation_filenode('outbox_messages'),
            outbox_unix(pg_postmaster_start_time())) END;
END $$;

-- outbox_horizon reads the sequence and the clock, and then lists the transactions
-- that are writing to the outbox. A writer takes its locks before it draws a number
-- or reads the clock, and keeps them until its rows are visible. So whoever is not
-- in the list has either finished, or will write only above these two readings.
CREATE OR REPLACE FUNCTION outbox_horizon() RETURNS json LANGUAGE plpgsql SECURITY DEFINER AS $$
DECLARE
    v_epoch text := outbox_epoch(0, '-infinity');
    v_seq   bigint := coalesce(pg_sequence_last_value('outbox_messages_seq_seq'), 0);
    v_time  timestamptz := clock_timestamp();
BEGIN
    RETURN json_build_object('epoch', v_epoch, 'seq', v_seq, 'time', outbox_unix(v_time), 'writers', ARRAY(
        SELECT CASE WHEN pid IS NULL THEN 'prepared ' ELSE '' END || virtualtransaction FROM pg_locks
        WHERE relation IN ('outbox_messages'::regclass, 'outbox_messages_seq_seq'::regclass, 'outbox_edits'::regclass)
          AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
          AND mode = 'RowExclusiveLock' AND pid IS DISTINCT FROM pg_backend_pid()));
END $$;
