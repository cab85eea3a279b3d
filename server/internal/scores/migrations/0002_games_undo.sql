-- When the leader made the award, in microseconds since 1970. It is 0 in the rows
-- that a release without undo writes, which are therefore not offered for undoing.
ALTER TABLE patrolsync_game_entries ADD COLUMN made_at bigint NOT NULL DEFAULT 0;
-- The ids of the entry that this one takes back, and of the one that took it back.
-- An undo, like a reset, has an empty idempotency key.
ALTER TABLE patrolsync_game_entries ADD COLUMN undoes text NOT NULL DEFAULT '';
ALTER TABLE patrolsync_game_entries ADD COLUMN undone_by text NOT NULL DEFAULT '';
-- The pass under which a helper made the award. It is empty if the leader did.
ALTER TABLE patrolsync_game_entries ADD COLUMN helper_id text NOT NULL DEFAULT '';
CREATE INDEX patrolsync_game_entries_id ON patrolsync_game_entries (id);
