-- A leader's row is locked by every change to their teams, and numbers their entries.
CREATE TABLE patrolsync_games (
    user_id bigint PRIMARY KEY,
    last_seq bigint NOT NULL
);

CREATE TABLE patrolsync_game_teams (
    user_id bigint NOT NULL,
    id bigint NOT NULL,
    name text NOT NULL,
    total bigint NOT NULL,
    PRIMARY KEY (user_id, id)
);

-- One row an award. It outlives its team.
CREATE TABLE patrolsync_game_entries (
    user_id bigint NOT NULL,
    seq bigint NOT NULL,
    id text NOT NULL,
    batch_id text NOT NULL,
    -- Both are empty for the entries of a reset.
    idempotency_key text NOT NULL,
    fingerprint text NOT NULL,
    team_id bigint NOT NULL,
    team_name text NOT NULL,
    user_name text NOT NULL,
    points bigint NOT NULL,
    note text NOT NULL,
    total_before bigint NOT NULL,
    -- Microseconds since 1970.
    created_at bigint NOT NULL,
    PRIMARY KEY (user_id, seq)
);
CREATE INDEX patrolsync_game_entries_key ON patrolsync_game_entries (user_id, idempotency_key);
CREATE INDEX patrolsync_game_entries_age ON patrolsync_game_entries (created_at);
