-- sealed is the value, encrypted to the age key whose id is sealed_to. A pending secret has neither.
CREATE TABLE secrets (
    name      TEXT PRIMARY KEY,
    about     BYTEA NOT NULL,
    sealed    BYTEA,
    sealed_to TEXT NOT NULL
);
