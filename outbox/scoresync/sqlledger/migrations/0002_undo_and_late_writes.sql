-- Replicas of the first release keep running on this schema. They name the
-- columns that they read and write, so each new one is optional or has a default.
-- The tables are altered in the order in which their transactions lock them.

-- The writes that were closed without proof and may still land, as JSON.
ALTER TABLE score_patrols ADD COLUMN watchlist text;

-- NULL stands for created_at.
ALTER TABLE score_awards ADD COLUMN made_at bigint;
ALTER TABLE score_awards ADD COLUMN outage_since bigint;
ALTER TABLE score_awards ADD COLUMN undoable boolean NOT NULL DEFAULT FALSE;
ALTER TABLE score_awards ADD COLUMN correction boolean NOT NULL DEFAULT FALSE;
ALTER TABLE score_awards ADD COLUMN undoes text NOT NULL DEFAULT '';
ALTER TABLE score_awards ADD COLUMN helper_id text NOT NULL DEFAULT '';

-- The request to undo the award. It changes neither status nor revision, so a
-- worker that knows nothing of it can finish the award's write.
ALTER TABLE score_awards ADD COLUMN undo_id text NOT NULL DEFAULT '';
ALTER TABLE score_awards ADD COLUMN undo_user_id bigint NOT NULL DEFAULT 0;
ALTER TABLE score_awards ADD COLUMN undo_user_name text NOT NULL DEFAULT '';
ALTER TABLE score_awards ADD COLUMN undo_made_at bigint;
ALTER TABLE score_awards ADD COLUMN undo_first_attempt_at bigint;
ALTER TABLE score_awards ADD COLUMN undo_waiting boolean NOT NULL DEFAULT FALSE;
CREATE INDEX score_awards_undos ON score_awards (section_id, patrol_id) WHERE undo_waiting;

-- One row for each restore from a backup.
CREATE TABLE score_restores (
    restored_at bigint NOT NULL
);
