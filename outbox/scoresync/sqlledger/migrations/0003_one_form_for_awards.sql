-- Every read and write of an award names this column. So a process of an earlier
-- release that was left running fails, and stores no row in the forms that end here.
ALTER TABLE score_awards RENAME COLUMN total_seen TO total_shown;

DROP INDEX score_awards_history;
DROP INDEX score_awards_status;
DROP INDEX score_awards_time;
DROP INDEX score_awards_undos;
DROP INDEX score_batches_age;

-- From here on made_at is always set, and a negative section is a leader's game teams.
UPDATE score_awards SET made_at = created_at WHERE made_at IS NULL;
UPDATE score_awards SET section_id = -section_id WHERE seen_in_osm;

CREATE INDEX score_awards_history ON score_awards (section_id, seen_in_osm, seq);
-- With the patrol and points, so that what is owed is summed from the index alone.
CREATE INDEX score_awards_status ON score_awards (status, section_id, seen_in_osm, seq, patrol_id, points);
CREATE INDEX score_awards_time ON score_awards (section_id, seen_in_osm, made_at, seq);
CREATE INDEX score_awards_undos ON score_awards (section_id, seen_in_osm, patrol_id) WHERE undo_waiting;
CREATE INDEX score_awards_applied ON score_awards (section_id, seen_in_osm, patrol_id, applied_at, seq) WHERE applied_at IS NOT NULL;
CREATE INDEX score_awards_late ON score_awards (section_id, seen_in_osm, applied_at, made_at) WHERE applied_at - made_at > 86400000000;
CREATE INDEX score_batches_age ON score_batches (created_at, id);
