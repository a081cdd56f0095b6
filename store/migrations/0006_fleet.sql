-- What an enrolled worker offers.
ALTER TABLE leases ADD COLUMN enrolment BYTEA;

-- The attachments and logs of sessions that run on other machines.
CREATE TABLE files (
    session TEXT NOT NULL REFERENCES sessions (id),
    name    TEXT NOT NULL,
    content BYTEA NOT NULL,
    PRIMARY KEY (session, name)
);
