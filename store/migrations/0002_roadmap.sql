-- A repository is its git folder, so that all its checkouts share their claims.
CREATE TABLE claims (
    repository TEXT NOT NULL,
    task       TEXT NOT NULL,
    holder     TEXT NOT NULL,
    session    TEXT NOT NULL,
    expires    BIGINT NOT NULL,
    PRIMARY KEY (repository, task)
);

CREATE TABLE requirements (
    id      TEXT PRIMARY KEY,
    origin  TEXT NOT NULL,
    target  TEXT NOT NULL,
    title   TEXT NOT NULL,
    state   TEXT NOT NULL,
    ended   BOOLEAN NOT NULL,
    created BIGINT NOT NULL,
    body    BYTEA NOT NULL
);
CREATE INDEX requirements_by_age ON requirements (ended, created);
