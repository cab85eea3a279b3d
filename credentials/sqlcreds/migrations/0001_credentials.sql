CREATE TABLE patrolsync_credentials (
    user_id bigint PRIMARY KEY,
    version bigint NOT NULL,
    -- The tokens, encrypted and bound to user_id.
    sealed bytea NOT NULL,
    revoked boolean NOT NULL,
    -- JSON: the leader's name, sections and terms.
    profile text NOT NULL,
    -- Microseconds since 1970.
    profile_at bigint NOT NULL,
    used_at bigint NOT NULL
);
