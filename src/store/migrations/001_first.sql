-- Ids are microseconds since 1970, so rows are in order of age without an index.

CREATE TABLE runs (
    id INTEGER PRIMARY KEY,
    -- JSON: the hashes by which the run is found again.
    head TEXT NOT NULL,
    -- JSON: what the run did, in LZ4 with its length in front. NULL if nothing was hidden.
    body BLOB
) STRICT;

CREATE TABLE calls (
    id INTEGER PRIMARY KEY,
    run INTEGER,
    caller TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    status TEXT NOT NULL,
    elapsed_ms INTEGER NOT NULL,
    arguments TEXT
) STRICT;

CREATE TABLE keys (
    -- The SHA-256 of the key, in hex.
    hash TEXT PRIMARY KEY,
    created INTEGER NOT NULL,
    -- JSON: its name and what it is tied to.
    settings TEXT NOT NULL
) STRICT;

CREATE TABLE grants (
    id INTEGER PRIMARY KEY,
    -- The hash of an app key, or 'owner'.
    holder TEXT NOT NULL,
    server TEXT NOT NULL,
    tool TEXT NOT NULL,
    -- JSON: the tool as it was described when the grant was given.
    definition TEXT NOT NULL
) STRICT;
