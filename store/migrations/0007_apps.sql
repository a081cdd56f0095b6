-- How much of something that has a monthly cap was used. month is such as 2027-01, in UTC.
CREATE TABLE meters (
    name  TEXT NOT NULL,
    month TEXT NOT NULL,
    used  BIGINT NOT NULL,
    PRIMARY KEY (name, month)
);

-- Each app's latest deploy: a digest of what was sent, and the mark by which the host finds it.
CREATE TABLE deploys (
    app     TEXT PRIMARY KEY,
    content TEXT NOT NULL,
    mark    TEXT NOT NULL
);
