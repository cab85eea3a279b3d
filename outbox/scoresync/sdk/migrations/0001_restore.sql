-- One row at most, about the latest restore.
CREATE TABLE patrolsync_restore (
    one integer PRIMARY KEY CHECK (one = 1),
    id text NOT NULL,
    quarantined boolean NOT NULL
);
