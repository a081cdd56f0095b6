-- Where a worker runs, which build it is, and whether it has been asked to make way.
ALTER TABLE leases ADD COLUMN home TEXT NOT NULL DEFAULT '';
ALTER TABLE leases ADD COLUMN version TEXT NOT NULL DEFAULT '';
ALTER TABLE leases ADD COLUMN built BIGINT NOT NULL DEFAULT 0;
ALTER TABLE leases ADD COLUMN size BIGINT NOT NULL DEFAULT 0;
ALTER TABLE leases ADD COLUMN successor TEXT NOT NULL DEFAULT '';
ALTER TABLE leases ADD COLUMN dismissed BOOLEAN NOT NULL DEFAULT FALSE;

-- The id is a digest of origin and message, so that a failure that repeats is one row.
CREATE TABLE failures (
    id      TEXT PRIMARY KEY,
    origin  TEXT NOT NULL,
    message BYTEA NOT NULL,
    stack   BYTEA NOT NULL,
    times   BIGINT NOT NULL,
    began   BIGINT NOT NULL,
    latest  BIGINT NOT NULL,
    unread  BOOLEAN NOT NULL
);
CREATE INDEX failures_by_age ON failures (unread, latest);
