-- The latest moment at which the database may have gone back in time, as JSON. There is at most one row.
CREATE TABLE score_start (
    one integer PRIMARY KEY,
    version bigint NOT NULL,
    state text NOT NULL
);

-- The last start since which last_total has been checked against OSM, and the end of the last gap that was found.
ALTER TABLE score_patrols ADD COLUMN checked_in bigint NOT NULL DEFAULT 0;
ALTER TABLE score_patrols ADD COLUMN gap_until bigint;

-- NULL stands for created_at.
ALTER TABLE score_awards ADD COLUMN first_sent_at bigint;
ALTER TABLE score_awards ADD COLUMN discarded_in bigint NOT NULL DEFAULT 0;

-- The series of taps that an award is part of, if any.
ALTER TABLE score_awards ADD COLUMN burst text NOT NULL DEFAULT '';
-- Whether the leader who undid it agreed to a negative total.
ALTER TABLE score_awards ADD COLUMN undo_below_zero boolean NOT NULL DEFAULT FALSE;

-- Standings no longer expire. The clean-up of an earlier release deletes them by
-- this column, and so fails if such a process is left running.
ALTER TABLE score_standings RENAME COLUMN saved_at TO taken_at;
-- The name that standings were saved under, once they have been renamed.
ALTER TABLE score_standings ADD COLUMN first_name text NOT NULL DEFAULT '';
-- For standings that were added up from others: how, and from which, as JSON.
ALTER TABLE score_standings ADD COLUMN sum_of text;
