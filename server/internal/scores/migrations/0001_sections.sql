-- owner_id is 0, but for a leader's game teams, whose section_id is 0.
CREATE TABLE patrolsync_section_settings (
    section_id bigint NOT NULL,
    owner_id bigint NOT NULL,
    -- JSON, as the API shows it.
    settings text NOT NULL,
    PRIMARY KEY (section_id, owner_id)
);
