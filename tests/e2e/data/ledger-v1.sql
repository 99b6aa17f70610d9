-- A dump of a ledger in format version 1, written with the clock set back.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1413955924;
PRAGMA user_version = 1;
BEGIN TRANSACTION;
CREATE TABLE doubts (
    id          TEXT PRIMARY KEY,
    root        TEXT NOT NULL, -- the call that this one was a fallback for, or else itself
    fingerprint TEXT,          -- none if the call is safe to repeat
    since       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE ended_sessions (
    id         TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL -- after this the id is refused anyway, and the row can go
) STRICT, WITHOUT ROWID;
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
INSERT INTO "entries" VALUES(1,'event','01JABVKXBMTR0SAW4WS9WQARTY',1729122399638385,'01JABVKXCNPND8XV8W50T9E07F',1729122399638045,NULL,NULL,NULL,NULL,NULL,NULL,'pinned',NULL,'{"namespace":"c","tools":1,"warnings":[]}',X'793AC17256D9A0019E4B6AB1A375BF7E2ECBC6BE4AF1EF967514D379A1FEDFB7');
INSERT INTO "entries" VALUES(2,'call','01JABVKXBMTR0SAW4WS9WQARTY',1729122399653365,'01JABVKXC3JTECY9HJPY77N7T1',1729122399619733,'old',1,'local','toolgate-cli/0.1.0','c__say','started',NULL,'{"word":"héllo"}','{"schema_hash":"sha256:459c2bceaac3cd9715c7db2669ec53b18a38cb50d41a70963183517b526f92d0","effect":"write","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:44214c31f7ab0998d6defd0406d71b08dce03cca04b0b2f26f65da9ec80e3d0d","attempts":[],"call_hash":"sha256:470d315d196f0e12354f4075a5f8aa0b2110779a83b0278c1b5171bd83c8b129","arguments_bytes":17}',X'A95D43E6BE11FFABA8AE79C616087080D80E77BFC791CADE65B911B4BF6CD709');
INSERT INTO "entries" VALUES(3,'call','01JABVKXBMTR0SAW4WS9WQARTY',1729122399660589,'01JABVKXC3JTECY9HJPY77N7T1',1729122399619733,'old',1,'local','toolgate-cli/0.1.0','c__say','succeeded',NULL,NULL,'{"schema_hash":"sha256:459c2bceaac3cd9715c7db2669ec53b18a38cb50d41a70963183517b526f92d0","effect":"write","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:44214c31f7ab0998d6defd0406d71b08dce03cca04b0b2f26f65da9ec80e3d0d","attempts":[{"outcome":"answered","start_us":34768,"duration_us":4402}],"call_hash":"sha256:470d315d196f0e12354f4075a5f8aa0b2110779a83b0278c1b5171bd83c8b129","duration_us":40577,"arguments_bytes":17,"result_bytes":47,"result_hash":"sha256:c869690871d29589da3f29f88da4aeaf46b6ade8df25685df096d82aa88e6d77"}',X'C2845B226F930C528C7320972DCA4AC401970955CAA66657656831802525886E');
INSERT INTO "entries" VALUES(4,'call','01JABVKXE812Q5KSV2FF9G1R4R',1729122399702230,'01JABVKXENDB0M76BY2ZZPD1PM',1729122399701134,'old',2,'local','toolgate-cli/0.1.0','nothing','refused','unknown_tool','{"word":"héllo"}','{"attempts":[],"stage":"resolve","message":"No tool has this name.","duration_us":672,"arguments_bytes":17}',X'FA7649E86CF304F183257EF259C2EA98CF4F053B309E444C1B3E470BBEDB3BA0');
CREATE TABLE head (
    one  INTEGER PRIMARY KEY CHECK (one = 1),
    seq  INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;
INSERT INTO "head" VALUES(1,4,X'FA7649E86CF304F183257EF259C2EA98CF4F053B309E444C1B3E470BBEDB3BA0');
CREATE TABLE idempotency_keys (
    key        TEXT PRIMARY KEY, -- a hash of the principal and its key
    call_hash  TEXT NOT NULL,
    id         TEXT NOT NULL,
    state      TEXT NOT NULL,
    result     TEXT,
    fallback   TEXT,             -- the tool that the result came from, if not the one that was called
    expires_at INTEGER NOT NULL
) STRICT;
CREATE TABLE open_calls (
    id    TEXT PRIMARY KEY,
    owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE runs (
    principal TEXT NOT NULL,
    run       TEXT NOT NULL,
    implicit  INTEGER NOT NULL, -- named by neither the caller nor a session
    steps     INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (principal, run)
) STRICT, WITHOUT ROWID;
INSERT INTO "runs" VALUES('local','old',0,2,1729122399702240);
CREATE INDEX entries_by_id ON entries (id);
CREATE INDEX events ON entries (seq) WHERE kind = 'event';
CREATE INDEX doubts_by_fingerprint ON doubts (fingerprint);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);
CREATE INDEX implicit_runs ON runs (principal, run) WHERE implicit;
CREATE INDEX ended_sessions_by_expiry ON ended_sessions (expires_at);
COMMIT;
