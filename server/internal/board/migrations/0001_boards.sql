-- Times are microseconds since 1970.
CREATE TABLE patrolsync_boards (
    id text PRIMARY KEY,
    -- The SHA-256 of the token, in hex. NULL until the board has fetched it.
    token_hash text UNIQUE,
    -- The leader whose login reads OSM, and whose game teams are section 0.
    user_id bigint NOT NULL,
    name text NOT NULL,
    section_id bigint,
    -- JSON.
    schedule text NOT NULL,
    timer text NOT NULL,
    -- Raised by each change to the five columns above.
    version bigint NOT NULL,
    created_at bigint NOT NULL,
    last_seen_at bigint NOT NULL
);
CREATE INDEX patrolsync_boards_user ON patrolsync_boards (user_id);

-- Each section of OSM that a board shows at some time, to find a leader's boards.
CREATE TABLE patrolsync_board_sections (
    board_id text NOT NULL REFERENCES patrolsync_boards (id) ON DELETE CASCADE,
    section_id bigint NOT NULL,
    PRIMARY KEY (board_id, section_id)
);
CREATE INDEX patrolsync_board_sections_section ON patrolsync_board_sections (section_id);

-- A replica renews its rows while it has the sockets, so those of a dead one lapse.
CREATE TABLE patrolsync_board_sockets (
    board_id text NOT NULL REFERENCES patrolsync_boards (id) ON DELETE CASCADE,
    replica text NOT NULL,
    seen_at bigint NOT NULL,
    PRIMARY KEY (board_id, replica)
);
