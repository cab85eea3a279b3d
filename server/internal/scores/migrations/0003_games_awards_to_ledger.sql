-- In the ledger, a leader's game teams are the section whose id is the negative of theirs.
-- That is also the user of its batches. An undo's batch has the id of its opposite award.
UPDATE patrolsync_game_entries SET batch_id = id WHERE undoes <> '';

INSERT INTO score_batches (id, user_id, idempotency_key, fingerprint, created_at)
SELECT batch_id, -user_id, coalesce(nullif(idempotency_key, ''), batch_id), fingerprint, min(created_at)
FROM patrolsync_game_entries GROUP BY batch_id, user_id, idempotency_key, fingerprint;

-- An entry with no made_at is from before undos were recorded, so it may have been undone by hand.
INSERT INTO score_awards (
    id, batch_id, section_id, patrol_id, patrol_name, points, note, user_id, user_name, helper_id,
    created_at, applied_at, made_at, total_before, total_after,
    undoable, resets, undoes, undo_id, undo_user_id,
    status, reason, write_id, resolved_action, resolved_write_id, resolved_user_id, resolved_user_name, revision, message_id, message_dead)
SELECT
    id, batch_id, -user_id, team_id, team_name, points, note, user_id, user_name, helper_id,
    created_at, created_at, coalesce(nullif(made_at, 0), created_at), total_before, total_before + points,
    idempotency_key <> '' AND made_at <> 0, idempotency_key = '' AND undoes = '', undoes, undone_by, CASE WHEN undone_by = '' THEN 0 ELSE user_id END,
    'applied', '', '', '', '', 0, '', 0, '', FALSE
FROM patrolsync_game_entries AS entry ORDER BY entry.user_id, entry.seq;

DROP TABLE patrolsync_game_entries;
