-- A lease always says whether it was claimed under PerKey. The column has a new name and no
-- default, so the claim of a worker that was left running through the upgrade fails and takes nothing.
CREATE TABLE outbox_leases_3 (
    token        TEXT PRIMARY KEY,
    topic        TEXT NOT NULL,
    expires_at   INTEGER NOT NULL,
    alone        INTEGER NOT NULL,
    max_attempts INTEGER NOT NULL,
    -- Its messages, as a JSON array. No index lists a topic's claimed messages.
    seqs         TEXT NOT NULL,
    one_key      INTEGER NOT NULL
) WITHOUT ROWID;
INSERT INTO outbox_leases_3 SELECT token, topic, expires_at, alone, max_attempts, seqs, coalesce(per_key, 0) FROM outbox_leases;
DROP TABLE outbox_leases;
ALTER TABLE outbox_leases_3 RENAME TO outbox_leases;
