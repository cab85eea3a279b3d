-- Times are microseconds since 1970.
CREATE TABLE patrolsync_pairings (
    -- The SHA-256 of the device code, in hex.
    device_hash text PRIMARY KEY,
    user_code text NOT NULL UNIQUE,
    client_id text NOT NULL,
    address text NOT NULL,
    -- waiting, approved or denied. board_id is set once it is approved.
    state text NOT NULL,
    board_id text NOT NULL,
    polled_at bigint NOT NULL,
    -- Whether that poll had an Authorization header.
    polled_with_header boolean NOT NULL,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL
);

CREATE TABLE patrolsync_pairing_guesses (
    user_id bigint PRIMARY KEY,
    guesses integer NOT NULL,
    expires_at bigint NOT NULL
);
