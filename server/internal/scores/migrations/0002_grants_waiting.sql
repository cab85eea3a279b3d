-- A backup can hold a pass or a link that was ended after it was taken. So a
-- restore sets waiting on each, and it does not work until a leader confirms it.

ALTER TABLE patrolsync_passes ADD COLUMN waiting boolean NOT NULL DEFAULT false;
ALTER TABLE patrolsync_links ADD COLUMN waiting boolean NOT NULL DEFAULT false;
