-- Version 2 of ledger.db.

-- Append-only. A call has one entry, or two if it was `started` first; its last entry is its state.
CREATE TABLE entries (
    seq        INTEGER PRIMARY KEY,
    kind       TEXT NOT NULL,    -- 'call', or 'event', whose name is in `code`
    owner      TEXT NOT NULL,    -- the process that wrote the entry
    written_at INTEGER NOT NULL, -- times are microseconds since 1970
    id         TEXT NOT NULL,
    started_at INTEGER,
    run        TEXT,
    step       INTEGER,
    principal  TEXT,
    client     TEXT,
    tool       TEXT,
    state      TEXT,
    code       TEXT,
    arguments  TEXT,             -- JSON, on a call's first entry only
    detail     TEXT NOT NULL,    -- a JSON object
    hash       BLOB NOT NULL     -- of the previous entry's hash and all the columns above
) STRICT;

-- Ids grow with time, so this index only ever changes at its end.
CREATE INDEX entries_by_id ON entries (id);
CREATE INDEX events ON entries (seq) WHERE kind = 'event';

-- The last entry, so that a shortened ledger shows.
CREATE TABLE head (
    one  INTEGER PRIMARY KEY CHECK (one = 1),
    seq  INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;
INSERT INTO head VALUES (1, 0, zeroblob(32));

-- Calls that are `started`, so that finding a dead process's needs no scan.
CREATE TABLE open_calls (
    id    TEXT PRIMARY KEY,
    owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;

-- Calls that are `uncertain` and have not been settled.
CREATE TABLE doubts (
    id          TEXT PRIMARY KEY,
    root        TEXT NOT NULL, -- the call that this one was a fallback for, or else itself
    fingerprint TEXT,          -- none if the call is safe to repeat
    since       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE INDEX doubts_by_fingerprint ON doubts (fingerprint);

CREATE TABLE idempotency_keys (
    key        TEXT PRIMARY KEY, -- a hash of the principal and its key
    call_hash  TEXT NOT NULL,
    id         TEXT NOT NULL,
    state      TEXT NOT NULL,
    result     TEXT,
    fallback   TEXT,             -- the tool that gave the result, if not the one that was called
    expires_at INTEGER NOT NULL
) STRICT;
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

CREATE TABLE runs (
    principal TEXT NOT NULL,
    run       TEXT NOT NULL,
    implicit  INTEGER NOT NULL, -- named by neither the caller nor a session
    steps     INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (principal, run)
) STRICT, WITHOUT ROWID;
CREATE INDEX implicit_runs ON runs (principal, run) WHERE implicit;

CREATE TABLE ended_sessions (
    id         TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL -- after this the id is refused anyway, and the row can go
) STRICT, WITHOUT ROWID;
CREATE INDEX ended_sessions_by_expiry ON ended_sessions (expires_at);

-- Summaries of each 4,096 entries, made once they are all there. Block N begins at entry N * 4096.
CREATE TABLE blocks (
    block    INTEGER PRIMARY KEY,
    first_id TEXT NOT NULL,    -- the lowest and the highest id of its calls
    last_id  TEXT NOT NULL,
    first_at INTEGER NOT NULL, -- the earliest and the latest time that one was written
    last_at  INTEGER NOT NULL,
    tally    TEXT NOT NULL     -- JSON: its share of the overview
) STRICT;

CREATE TABLE postings (
    block   INTEGER NOT NULL,
    field   TEXT NOT NULL,
    value   TEXT NOT NULL,
    offsets BLOB NOT NULL, -- of the entries that have this value, two bytes each
    PRIMARY KEY (block, field, value)
) STRICT, WITHOUT ROWID;
