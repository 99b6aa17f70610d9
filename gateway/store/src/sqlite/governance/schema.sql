-- Version 2 of governance.db: what decisions depend on. Times are microseconds since 1970, and a
-- row past its `expires_at` counts as absent until it is swept away.

CREATE TABLE approvals (
    id           TEXT PRIMARY KEY,
    principal    TEXT NOT NULL,
    run          TEXT NOT NULL,
    tool         TEXT NOT NULL,
    schema_hash  TEXT NOT NULL,
    call_hash    TEXT NOT NULL,    -- of the exact arguments
    rules        TEXT NOT NULL,    -- the ids of the rules that asked, between spaces
    operator     INTEGER NOT NULL, -- only an operator may answer
    reason       TEXT NOT NULL,
    arguments    TEXT NOT NULL,
    nonce        TEXT NOT NULL,    -- ties a client's answer to the question that it was shown
    requested_at INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    ruling       TEXT,             -- once, run, time or rejected; none while it is open
    decided_by   TEXT,
    by_user      INTEGER NOT NULL DEFAULT 0,
    spent        INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE INDEX unspent_approvals ON approvals (principal, tool) WHERE NOT spent;

CREATE TABLE counters (
    key        TEXT PRIMARY KEY,
    count      INTEGER NOT NULL,
    mark       INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;

CREATE TABLE labels (
    principal  TEXT NOT NULL,
    run        TEXT NOT NULL, -- empty for the principal as a whole
    label      TEXT NOT NULL,
    since      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (principal, run, label)
) STRICT, WITHOUT ROWID;

CREATE TABLE suspensions (
    kind   TEXT NOT NULL,
    name   TEXT NOT NULL,
    by     TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;

-- The changes that a reviewer was last shown, which are what `lock approve` accepts.
CREATE TABLE shown (
    namespace TEXT NOT NULL,
    item      TEXT NOT NULL,
    hash      TEXT NOT NULL,
    PRIMARY KEY (namespace, item)
) STRICT, WITHOUT ROWID;

-- Who may read each file of the folder `artifacts`, which is named by its id.
CREATE TABLE artifacts (
    id         TEXT NOT NULL,
    principal  TEXT NOT NULL, -- empty for a result that is kept only for the ledger
    tool       TEXT NOT NULL,
    bytes      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (id, principal)
) STRICT, WITHOUT ROWID;
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at);
CREATE INDEX artifacts_by_principal ON artifacts (principal, expires_at);

-- Kept by the triggers, so that the quota needs no sum over all artifacts.
CREATE TABLE artifact_usage (
    principal TEXT PRIMARY KEY,
    bytes     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TRIGGER artifact_added AFTER INSERT ON artifacts BEGIN
    INSERT INTO artifact_usage VALUES (new.principal, new.bytes)
        ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;
CREATE TRIGGER artifact_removed AFTER DELETE ON artifacts BEGIN
    UPDATE artifact_usage SET bytes = bytes - old.bytes WHERE principal = old.principal;
END;

-- The turns and steps of an agent's run, from which it is resumed.
CREATE TABLE checkpoints (
    run        TEXT NOT NULL,
    principal  TEXT NOT NULL,
    place      TEXT NOT NULL, -- in the run
    report     TEXT,          -- JSON about a model's turn, for people
    data       TEXT,          -- JSON; none once the conversation is forgotten
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (run, principal, place)
) STRICT;
CREATE INDEX checkpoints_by_expiry ON checkpoints (expires_at);
