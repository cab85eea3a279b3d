-- The first release's replicas may still be running. They take every section in section_id, schedule and
-- patrolsync_board_sections for a full right to the board, and section 0 for the game teams of user_id.
-- So whatever they would misread is kept here, where they never look.

-- JSON: guests, the nights of guests and of other leaders' game teams, and the board's newer settings.
ALTER TABLE patrolsync_boards ADD COLUMN extras text NOT NULL DEFAULT '{}';
-- A copy of the code of the invitation in extras, to find the board by.
ALTER TABLE patrolsync_boards ADD COLUMN invitation text;
CREATE UNIQUE INDEX patrolsync_boards_invitation ON patrolsync_boards (invitation);

-- Each section that has a share in a board, with the leader who brought it, or 0 if that is not known.
-- Section 0 is that leader's game teams. It is only an index: the board's row decides who may do what.
CREATE TABLE patrolsync_board_shares (
    board_id text NOT NULL REFERENCES patrolsync_boards (id) ON DELETE CASCADE,
    section_id bigint NOT NULL,
    user_id bigint NOT NULL,
    PRIMARY KEY (board_id, section_id, user_id)
);
CREATE INDEX patrolsync_board_shares_section ON patrolsync_board_shares (section_id);
CREATE INDEX patrolsync_board_shares_user ON patrolsync_board_shares (user_id);
