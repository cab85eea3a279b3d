CREATE TABLE patrolsync_sessions (
    -- The SHA-256 of the cookie, in hex.
    token_hash text PRIMARY KEY,
    user_id bigint NOT NULL,
    -- Microseconds since 1970.
    expires_at bigint NOT NULL
);
CREATE INDEX patrolsync_sessions_user ON patrolsync_sessions (user_id);
CREATE INDEX patrolsync_sessions_expiry ON patrolsync_sessions (expires_at);
