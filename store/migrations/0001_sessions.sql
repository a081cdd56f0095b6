-- Documents are JSON in BYTEA, which both SQLite and PostgreSQL store untouched.
-- Times are microseconds since 1970, which both sort and compare alike.

CREATE TABLE catalog (
    shelf TEXT NOT NULL,
    name  TEXT NOT NULL,
    item  BYTEA NOT NULL,
    PRIMARY KEY (shelf, name)
);

CREATE TABLE sessions (
    id       TEXT PRIMARY KEY,
    project  TEXT NOT NULL,
    agent    TEXT NOT NULL,
    title    TEXT NOT NULL,
    state    TEXT NOT NULL,
    busy     BOOLEAN NOT NULL,
    archived BOOLEAN NOT NULL,
    queue    TEXT NOT NULL,
    seq      BIGINT NOT NULL,
    created  BIGINT NOT NULL,
    updated  BIGINT NOT NULL,
    brief    BYTEA NOT NULL,
    body     BYTEA NOT NULL
);
CREATE INDEX sessions_by_state ON sessions (archived, state, created);
CREATE INDEX sessions_by_age ON sessions (archived, created);

CREATE TABLE events (
    session TEXT NOT NULL REFERENCES sessions (id),
    seq     BIGINT NOT NULL,
    kind    TEXT NOT NULL,
    node    TEXT NOT NULL,
    agent   TEXT NOT NULL,
    event   BYTEA NOT NULL,
    PRIMARY KEY (session, seq)
);
CREATE INDEX events_by_kind ON events (session, kind, seq);
CREATE INDEX events_by_node ON events (session, node, seq);
CREATE INDEX events_by_agent ON events (session, agent, seq);

-- One row for each turn that ended, so that totals need no pass over the log.
CREATE TABLE turns (
    session            TEXT NOT NULL REFERENCES sessions (id),
    turn               INTEGER NOT NULL,
    node               TEXT NOT NULL,
    duty               TEXT NOT NULL,
    agent              TEXT NOT NULL,
    model              TEXT NOT NULL,
    ending             TEXT NOT NULL,
    input_tokens       BIGINT NOT NULL,
    output_tokens      BIGINT NOT NULL,
    cache_read_tokens  BIGINT NOT NULL,
    cache_write_tokens BIGINT NOT NULL,
    cost_usd           DOUBLE PRECISION NOT NULL,
    unpriced           INTEGER NOT NULL,
    started            BIGINT NOT NULL,
    first_output_ms    DOUBLE PRECISION NOT NULL,
    duration_ms        DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (session, turn)
);

-- One row for each turn that runs, for the limits that span sessions.
CREATE TABLE live_turns (
    session  TEXT NOT NULL REFERENCES sessions (id),
    turn     INTEGER NOT NULL,
    project  TEXT NOT NULL,
    provider TEXT NOT NULL,
    PRIMARY KEY (session, turn)
);

CREATE TABLE prompts (
    session TEXT NOT NULL REFERENCES sessions (id),
    turn    INTEGER NOT NULL,
    system  BYTEA NOT NULL,
    message BYTEA NOT NULL,
    PRIMARY KEY (session, turn)
);

CREATE TABLE calls (
    idempotency_key TEXT PRIMARY KEY,
    fingerprint     TEXT NOT NULL,
    session         TEXT NOT NULL REFERENCES sessions (id)
);

CREATE TABLE leases (
    worker  TEXT PRIMARY KEY,
    queue   TEXT NOT NULL,
    pid     INTEGER NOT NULL,
    expires BIGINT NOT NULL
);

CREATE TABLE pauses (
    account TEXT PRIMARY KEY,
    resumes BIGINT NOT NULL
);
