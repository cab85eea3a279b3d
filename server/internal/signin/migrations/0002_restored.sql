-- Set on every session of a database that has been restored, since some may have ended after the backup.
ALTER TABLE patrolsync_sessions ADD COLUMN restored boolean NOT NULL DEFAULT false;
