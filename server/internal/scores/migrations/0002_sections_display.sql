-- JSON: whether boards show tonight's points, or hide the scores. It is not part of settings,
-- since a replica of the first release rewrites that column without the keys that it does not know.
ALTER TABLE patrolsync_section_settings ADD COLUMN display text NOT NULL DEFAULT '{}';
-- When all of display has ended, in microseconds since 1970. It is 0 while display is empty.
ALTER TABLE patrolsync_section_settings ADD COLUMN display_until bigint NOT NULL DEFAULT 0;
