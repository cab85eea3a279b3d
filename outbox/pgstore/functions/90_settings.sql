-- The functions that clients and triggers call find the tables whatever the session's
-- search path is, and keep the planner on the indexes. The others inherit this.
-- All belong to the tables' owner, and whoever may lease messages may call them.
DO $$
DECLARE
    v_table    pg_class := (SELECT c FROM pg_class c WHERE oid = 'outbox_leases'::regclass);
    v_function record;
    v_grantee  oid;
BEGIN
    FOR v_function IN
        SELECT oid::regprocedure AS name, proowner, proname, prosecdef FROM pg_proc
        WHERE pronamespace = v_table.relnamespace AND proname IN (
            'outbox_micros', 'outbox_unix', 'outbox_gate', 'outbox_size', 'outbox_quick_size', 'outbox_ticket', 'outbox_lock',
            'outbox_mark_store', 'outbox_epoch', 'outbox_horizon', 'outbox_key', 'outbox_save_keys', 'outbox_due', 'outbox_wake',
            'outbox_pass', 'outbox_requeue', 'outbox_pause', 'outbox_resume', 'outbox_leased', 'outbox_free', 'outbox_promote', 'outbox_chores',
            'outbox_sweep', 'outbox_bands', 'outbox_pick', 'outbox_cut', 'outbox_claim', 'outbox_note', 'outbox_finish', 'outbox_expire', 'outbox_retry',
            'outbox_pause_locked', 'outbox_admit', 'outbox_count_edit', 'outbox_deleted', 'outbox_edited')
    LOOP
        IF v_function.proowner <> v_table.relowner THEN
            EXECUTE format('ALTER FUNCTION %s OWNER TO %s', v_function.name, v_table.relowner::regrole);
        END IF;
        IF v_function.prosecdef OR v_function.proname IN ('outbox_claim', 'outbox_finish', 'outbox_pause', 'outbox_expire', 'outbox_retry') THEN
            EXECUTE format('ALTER FUNCTION %s SET search_path = %s, pg_temp', v_function.name, v_table.relnamespace::regnamespace);
        END IF;
        IF v_function.proname IN ('outbox_claim', 'outbox_finish', 'outbox_pause', 'outbox_expire', 'outbox_retry', 'outbox_deleted', 'outbox_edited') THEN
            EXECUTE format('ALTER FUNCTION %s SET enable_seqscan = off SET enable_bitmapscan = off SET enable_sort = off
                SET jit = off SET plan_cache_mode = force_generic_plan', v_function.name);
        END IF;
        FOR v_grantee IN SELECT grantee FROM aclexplode(v_table.relacl) WHERE privilege_type = 'INSERT' AND grantee <> 0 LOOP
            EXECUTE format('GRANT EXECUTE ON FUNCTION %s TO %s', v_function.name, v_grantee::regrole);
        END LOOP;
    END LOOP;
END $$;
