-- Replicas of the first release keep running on this schema. They name the
-- columns that they read and write, so each new one is optional or has a default.
-- The tables are altered in the order in which their transactions lock them.

-- The writes that were closed without proof and may still land, as JSON.
ALTER TABLE score_patrols ADD COLUMN watchlist text;
-- The last restore since which last_total has been read from OSM.
ALTER TABLE score_patrols ADD COLUMN rebased_at bigint;

-- NULL stands for created_at.
ALTER TABLE score_awards ADD COLUMN made_at bigint;
ALTER TABLE score_awards ADD COLUMN outage_since bigint;
ALTER TABLE score_awards ADD COLUMN undoable boolean NOT NULL DEFAULT FALSE;
ALTER TABLE score_awards ADD COLUMN correction boolean NOT NULL DEFAULT FALSE;
ALTER TABLE score_awards ADD COLUMN undoes text NOT NULL DEFAULT '';
ALTER TABLE score_awards ADD COLUMN helper_id text NOT NULL DEFAULT '';
ALTER TABLE score_awards ADD COLUMN resets boolean NOT NULL DEFAULT FALSE;
-- A change that was seen in OSM is stored with its section_id negated. It is then
-- ordered and pruned with the awards, yet the first release lists it in no section.
ALTER TABLE score_awards ADD COLUMN seen_in_osm boolean NOT NULL DEFAULT FALSE;
CREATE INDEX score_awards_time ON score_awards (section_id, created_at);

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

-- Each section's running term and last reset, as JSON.
CREATE TABLE score_terms (
    section_id bigint PRIMARY KEY,
    version bigint NOT NULL,
    state text NOT NULL
);

CREATE TABLE score_standings (
    id text PRIMARY KEY,
    section_id bigint NOT NULL,
    term_id bigint NOT NULL,
    name text NOT NULL,
    saved_at bigint NOT NULL,
    -- 0 if nobody ended the term.
    user_id bigint NOT NULL,
    user_name text NOT NULL,
    idempotency_key text NOT NULL,
    resets boolean NOT NULL,
    -- Each patrol's id, name and total, as JSON.
    patrols text NOT NULL,
    UNIQUE (user_id, idempotency_key)
);
CREATE INDEX score_standings_section ON score_standings (section_id, saved_at);
