-- One row, whose stamp is new after each change of the catalog.
CREATE TABLE editions (
    name  TEXT PRIMARY KEY,
    stamp TEXT NOT NULL
);
