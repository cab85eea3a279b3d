CREATE TABLE patrolsync_values (
    name text PRIMARY KEY,
    value bytea NOT NULL,
    -- Microseconds since 1970, on the database's clock.
    expires_at bigint NOT NULL
);
CREATE INDEX patrolsync_values_expiry ON patrolsync_values (expires_at);
