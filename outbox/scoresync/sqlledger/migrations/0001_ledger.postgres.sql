-- Times are microseconds since 1970.

CREATE TABLE score_batches (
    id text PRIMARY KEY,
    user_id bigint NOT NULL,
    idempotency_key text NOT NULL,
    fingerprint text NOT NULL,
    created_at bigint NOT NULL,
    UNIQUE (user_id, idempotency_key)
);
CREATE INDEX score_batches_age ON score_batches (created_at);

CREATE TABLE score_awards (
    seq bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    id text NOT NULL UNIQUE,
    batch_id text NOT NULL REFERENCES score_batches,
    section_id bigint NOT NULL,
    patrol_id bigint NOT NULL,
    patrol_name text NOT NULL,
    points bigint NOT NULL,
    note text NOT NULL,
    user_id bigint NOT NULL,
    user_name text NOT NULL,
    created_at bigint NOT NULL,
    status text NOT NULL,
    reason text NOT NULL,
    total_before bigint,
    total_after bigint,
    applied_at bigint,
    write_id text NOT NULL,
    total_target bigint,
    total_seen bigint,
    resolved_action text NOT NULL,
    resolved_write_id text NOT NULL,
    resolved_user_id bigint NOT NULL,
    resolved_user_name text NOT NULL,
    revision bigint NOT NULL,
    message_id text NOT NULL,
    message_dead boolean NOT NULL
);
CREATE INDEX score_awards_history ON score_awards (section_id, seq);
-- With the patrol and points, so that what is owed is summed from the index alone.
CREATE INDEX score_awards_status ON score_awards (status, section_id, patrol_id, points);
CREATE INDEX score_awards_batch ON score_awards (batch_id);

-- The open write lives in its patrol's row, so a patrol cannot have two.
CREATE TABLE score_patrols (
    section_id bigint NOT NULL,
    patrol_id bigint NOT NULL,
    version bigint NOT NULL,
    last_total bigint NOT NULL,
    write_id text,
    write_target bigint,
    write_settle_at bigint,
    write_refused boolean,
    PRIMARY KEY (section_id, patrol_id)
);
