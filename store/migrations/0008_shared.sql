-- A token itself is never stored: only its SHA-256.
CREATE TABLE tokens (
    name    TEXT PRIMARY KEY,
    hash    TEXT NOT NULL UNIQUE,
    caller  BYTEA NOT NULL,
    created BIGINT NOT NULL,
    expires BIGINT NOT NULL
);

CREATE TABLE audit (
    id      TEXT PRIMARY KEY,
    at      BIGINT NOT NULL,
    caller  TEXT NOT NULL,
    action  TEXT NOT NULL,
    subject TEXT NOT NULL,
    outcome TEXT NOT NULL
);
CREATE INDEX audit_by_age ON audit (at);

CREATE TABLE budgets (
    payer       TEXT PRIMARY KEY,
    daily_usd   DOUBLE PRECISION NOT NULL,
    monthly_usd DOUBLE PRECISION NOT NULL
);

-- Apart from the turns, so that removing a session gives no budget back. A day is YYYY-MM-DD in UTC.
CREATE TABLE spending (
    payer TEXT NOT NULL,
    day   TEXT NOT NULL,
    usd   DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (payer, day)
);
ALTER TABLE live_turns ADD COLUMN token TEXT NOT NULL DEFAULT '';
ALTER TABLE live_turns ADD COLUMN reserved_usd DOUBLE PRECISION NOT NULL DEFAULT 0;

CREATE TABLE schedules (
    name    TEXT PRIMARY KEY,
    cron    TEXT NOT NULL,
    request BYTEA NOT NULL,
    due     BIGINT NOT NULL,
    latest  TEXT NOT NULL,
    problem TEXT NOT NULL
);

-- The slow calls of a server, for the other replicas.
CREATE TABLE slow_calls (
    id      TEXT PRIMARY KEY,
    caller  TEXT NOT NULL,
    alive   BIGINT NOT NULL,
    result  BYTEA,
    failure TEXT NOT NULL
);
