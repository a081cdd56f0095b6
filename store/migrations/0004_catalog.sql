-- The files of skills, and of knowledge bases that came in a package, as a zip.
CREATE TABLE bundles (
    digest  TEXT PRIMARY KEY,
    archive BYTEA NOT NULL
);

CREATE TABLE board_versions (
    board   TEXT NOT NULL,
    version INTEGER NOT NULL,
    author  TEXT NOT NULL,
    saved   BIGINT NOT NULL,
    body    BYTEA NOT NULL,
    PRIMARY KEY (board, version)
);
