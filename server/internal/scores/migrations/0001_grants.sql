-- Passes and links have tables of their own, and not rows among the sessions and
-- the boards, where a release that does not know their limits would honour them.
-- Times are in microseconds since 1970. Section 0 is the game teams of user_id.

CREATE TABLE patrolsync_passes (
    id text PRIMARY KEY,
    user_id bigint NOT NULL,
    section_id bigint NOT NULL,
    name text NOT NULL,
    token_hash text NOT NULL UNIQUE,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL,
    max_points bigint NOT NULL,
    -- The hash of the helper's cookie. It is NULL until the pass is redeemed.
    session_hash text UNIQUE
);
CREATE INDEX patrolsync_passes_section ON patrolsync_passes (section_id, user_id);

CREATE TABLE patrolsync_links (
    id text PRIMARY KEY,
    user_id bigint NOT NULL,
    section_id bigint NOT NULL,
    name text NOT NULL,
    token_hash text NOT NULL UNIQUE,
    created_at bigint NOT NULL,
    expires_at bigint NOT NULL
);
CREATE INDEX patrolsync_links_section ON patrolsync_links (section_id, user_id);
