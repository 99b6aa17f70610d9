-- governance.db at format version 3. Never edit it.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1413957462;
PRAGMA user_version = 3;
BEGIN TRANSACTION;
CREATE TABLE approvals (
    id           TEXT PRIMARY KEY,
    principal    TEXT NOT NULL,
    run          TEXT NOT NULL,
    tool         TEXT NOT NULL,
    schema_hash  TEXT NOT NULL,
    call_hash    TEXT NOT NULL,
    rules        TEXT NOT NULL,
    operator     INTEGER NOT NULL,
    reason       TEXT NOT NULL,
    arguments    TEXT NOT NULL,
    nonce        TEXT NOT NULL,
    requested_at INTEGER NOT NULL,
    expires_at   INTEGER NOT NULL,
    ruling       TEXT,
    decided_by   TEXT,
    by_user      INTEGER NOT NULL DEFAULT 0,
    spent        INTEGER NOT NULL DEFAULT 0
) STRICT;
CREATE TABLE artifact_usage (
    principal TEXT PRIMARY KEY,
    bytes     INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE artifacts (
    id         TEXT NOT NULL,
    principal  TEXT NOT NULL,
    tool       TEXT NOT NULL,
    bytes      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (id, principal)
) STRICT, WITHOUT ROWID;
CREATE TABLE counters (
    key        TEXT PRIMARY KEY,
    count      INTEGER NOT NULL,
    mark       INTEGER NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "counters" VALUES('l
local


1/day',1,1798314165737030,1798400565737030);
CREATE TABLE labels (
    principal  TEXT NOT NULL,
    run        TEXT NOT NULL,
    label      TEXT NOT NULL,
    since      INTEGER NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (principal, run, label)
) STRICT, WITHOUT ROWID;
INSERT INTO "labels" VALUES('local','','private',1798314165722548,1798400565737030);
INSERT INTO "labels" VALUES('local','old','private',1798314165722548,1806090165737030);
CREATE TABLE shown (
    namespace TEXT NOT NULL,
    item      TEXT NOT NULL,
    hash      TEXT NOT NULL,
    PRIMARY KEY (namespace, item)
) STRICT, WITHOUT ROWID;
CREATE TABLE suspensions (
    kind   TEXT NOT NULL,
    name   TEXT NOT NULL,
    by     TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (kind, name)
) STRICT, WITHOUT ROWID;
INSERT INTO "suspensions" VALUES('tool','a__read','operator:operator','a drill');
CREATE INDEX unspent_approvals ON approvals (principal, tool) WHERE NOT spent;
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at);
CREATE INDEX artifacts_by_principal ON artifacts (principal, expires_at);
CREATE TRIGGER artifact_added AFTER INSERT ON artifacts BEGIN
    INSERT INTO artifact_usage VALUES (new.principal, new.bytes) ON CONFLICT DO UPDATE SET bytes = bytes + new.bytes;
END;
CREATE TRIGGER artifact_removed AFTER DELETE ON artifacts BEGIN
    UPDATE artifact_usage SET bytes = bytes - old.bytes WHERE principal = old.principal;
END;
CREATE TABLE checkpoints (
    run        TEXT NOT NULL,
    principal  TEXT NOT NULL,
    place      TEXT NOT NULL,
    report     TEXT,
    data       TEXT,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (run, principal, place)
) STRICT;
CREATE INDEX checkpoints_by_expiry ON checkpoints (expires_at);
CREATE TABLE revoked_keys (
    digest    TEXT PRIMARY KEY,
    principal TEXT NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "revoked_keys" VALUES('dc31db4b20d188b238b24ce10a73eac776c197d2124004a59627ad3e80f0ee3f','ann');
CREATE TABLE identity (
    id         TEXT NOT NULL,
    generation INTEGER NOT NULL
) STRICT;
INSERT INTO "identity" VALUES('5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d5d',7);
COMMIT;
