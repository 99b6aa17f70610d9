-- Version 3 of governance.db.

-- Keys that an operator has revoked. They stay so whatever a configuration file says.
CREATE TABLE revoked_keys (
    digest    TEXT PRIMARY KEY, -- the key's SHA-256, in hex
    principal TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Which database this is and how far it has got, to be held against `governance.mark`.
CREATE TABLE identity (
    id         TEXT NOT NULL,
    generation INTEGER NOT NULL
) STRICT;
INSERT INTO identity VALUES (lower(hex(randomblob(32))), 0);
