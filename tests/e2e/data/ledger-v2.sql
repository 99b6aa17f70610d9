-- ledger.db at format version 2. Never edit it.
PRAGMA journal_mode = wal;
PRAGMA application_id = 1413955924;
PRAGMA user_version = 2;
BEGIN TRANSACTION;
CREATE TABLE blocks (
    block    INTEGER PRIMARY KEY,
    first_id TEXT NOT NULL,
    last_id  TEXT NOT NULL,
    first_at INTEGER NOT NULL,
    last_at  INTEGER NOT NULL,
    tally    TEXT NOT NULL
) STRICT;
CREATE TABLE doubts (
    id          TEXT PRIMARY KEY,
    root        TEXT NOT NULL,
    fingerprint TEXT,
    since       INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
INSERT INTO "doubts" VALUES('01MASY11GRWG91VCZD9Q9ZFCA0','01MASY11GRWG91VCZD9Q9ZFCA0','sha256:c0c033cb008c6e699e41ac1a4578a7ca713ea1aecd70ed4d5e0073a428a25f2e',1798314165789423);
CREATE TABLE ended_sessions (
    id         TEXT PRIMARY KEY,
    expires_at INTEGER NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE entries (
    seq        INTEGER PRIMARY KEY,
    kind       TEXT NOT NULL,
    owner      TEXT NOT NULL,
    written_at INTEGER NOT NULL,
    id         TEXT NOT NULL,
    started_at INTEGER,
    run        TEXT,
    step       INTEGER,
    principal  TEXT,
    client     TEXT,
    tool       TEXT,
    state      TEXT,
    code       TEXT,
    arguments  TEXT,
    detail     TEXT NOT NULL,
    hash       BLOB NOT NULL
) STRICT;
INSERT INTO "entries" VALUES(1,'event','01MASY11DXZB6Z08P4J2G71M3Y',1798314165735098,'01MASY11F64F61M227QDJ22FAS',1798314165734587,NULL,NULL,NULL,NULL,NULL,NULL,'pinned',NULL,'{"namespace":"a","tools":2,"warnings":[]}',X'5B35E5306C668F9A66DCC4DD253848E12643288339B13973756FDBACF4687B35');
INSERT INTO "entries" VALUES(2,'call','01MASY11DXZB6Z08P4J2G71M3Y',1798314165740134,'01MASY11ET65BQW78K0X5A7YVZ',1798314165722548,'old',1,'local','toolgate-cli/0.1.0','a__read','succeeded',NULL,'{"word":"héllo"}','{"schema_hash":"sha256:e1179cf4e70a1ec5134bebf400816a11288b5641ec595f55887e0db3f6ef3a28","effect":"read","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:cb008b2a95dc8b5ae9778d7b5a1199c95195fefef6ae99e6030aec9bcc42c608","attempts":[{"outcome":"answered","start_us":15568,"duration_us":831}],"duration_us":16568,"arguments_bytes":17,"result_bytes":60,"result_hash":"sha256:168854d559add7a44e3c1a17c647e5059542c87f80807233b7538186df5ed74f","stages":[["resolve",83],["validate",13989],["authorize",14022],["limit",14050],["record",15537],["dispatch",15554],["shape",16445]]}',X'2585FB2098A0AA901B8C8CCCEC886DF5D1BDB5DDBB0BDC7A6D136C71720E5A15');
INSERT INTO "entries" VALUES(3,'call','01MASY11G89924YVJB6H2NH51H',1798314165785892,'01MASY11GRWG91VCZD9Q9ZFCA0',1798314165784430,'old',2,'local','toolgate-cli/0.1.0','a__write','started',NULL,'{"exit":1}','{"schema_hash":"sha256:3244056812634e4edcadf2793348c6e3620832cc8ae5de413b29dfbe4d73f90c","effect":"write","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:cb008b2a95dc8b5ae9778d7b5a1199c95195fefef6ae99e6030aec9bcc42c608","attempts":[],"call_hash":"sha256:c0c033cb008c6e699e41ac1a4578a7ca713ea1aecd70ed4d5e0073a428a25f2e","arguments_bytes":10,"stages":[["resolve",74],["validate",832],["authorize",863],["limit",882],["record",912]]}',X'D0C9820AD7BE8D9E5B8CC7B2C07B560BD5847FED3C1E194ADF417E961D3CC455');
INSERT INTO "entries" VALUES(4,'call','01MASY11G89924YVJB6H2NH51H',1798314165789423,'01MASY11GRWG91VCZD9Q9ZFCA0',1798314165784430,'old',2,'local','toolgate-cli/0.1.0','a__write','uncertain','outcome_uncertain',NULL,'{"schema_hash":"sha256:3244056812634e4edcadf2793348c6e3620832cc8ae5de413b29dfbe4d73f90c","effect":"write","decision":"allow","reason":"the namespace is trusted","policy_hash":"sha256:cb008b2a95dc8b5ae9778d7b5a1199c95195fefef6ae99e6030aec9bcc42c608","attempts":[{"outcome":"unknown","start_us":3090,"duration_us":1462,"error":"its process exited (exit status: 1)"}],"call_hash":"sha256:c0c033cb008c6e699e41ac1a4578a7ca713ea1aecd70ed4d5e0073a428a25f2e","stage":"dispatch","message":"Upstream a gave no result: its process exited (exit status: 1). The call may or may not have taken effect. Check before you try it again.","duration_us":4622,"arguments_bytes":10,"stages":[["resolve",74],["validate",832],["authorize",863],["limit",882],["record",912],["dispatch",3071]]}',X'31371AAB35D9BDA9D64F8D68E3A88F90CF756A0D8DC43BD1287878014E1B7CAF');
INSERT INTO "entries" VALUES(5,'event','01MASY11HQRYGENC3VPEGKXTGM',1798314165821467,'01MASY11HT3073RTX3TYK3QNSC',1798314165818537,NULL,NULL,NULL,NULL,NULL,NULL,'suspended',NULL,'{"by":"operator:operator","kind":"tool","name":"a__read","reason":"a drill"}',X'E0A96EC5A15B3486AE5D15BC7605C1EAC5EE5CA04D1042E4E5784884D98F4CF4');
CREATE TABLE head (
    one  INTEGER PRIMARY KEY CHECK (one = 1),
    seq  INTEGER NOT NULL,
    hash BLOB NOT NULL
) STRICT;
INSERT INTO "head" VALUES(1,5,X'E0A96EC5A15B3486AE5D15BC7605C1EAC5EE5CA04D1042E4E5784884D98F4CF4');
CREATE TABLE idempotency_keys (
    key        TEXT PRIMARY KEY,
    call_hash  TEXT NOT NULL,
    id         TEXT NOT NULL,
    state      TEXT NOT NULL,
    result     TEXT,
    fallback   TEXT,
    expires_at INTEGER NOT NULL
) STRICT;
CREATE TABLE open_calls (
    id    TEXT PRIMARY KEY,
    owner TEXT NOT NULL
) STRICT, WITHOUT ROWID;
CREATE TABLE postings (
    block   INTEGER NOT NULL,
    field   TEXT NOT NULL,
    value   TEXT NOT NULL,
    offsets BLOB NOT NULL,
    PRIMARY KEY (block, field, value)
) STRICT, WITHOUT ROWID;
CREATE TABLE runs (
    principal TEXT NOT NULL,
    run       TEXT NOT NULL,
    implicit  INTEGER NOT NULL,
    steps     INTEGER NOT NULL,
    active_at INTEGER NOT NULL,
    PRIMARY KEY (principal, run)
) STRICT, WITHOUT ROWID;
INSERT INTO "runs" VALUES('local','old',0,2,1798314165785892);
CREATE INDEX entries_by_id ON entries (id);
CREATE INDEX events ON entries (seq) WHERE kind = 'event';
CREATE INDEX doubts_by_fingerprint ON doubts (fingerprint);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);
CREATE INDEX implicit_runs ON runs (principal, run) WHERE implicit;
CREATE INDEX ended_sessions_by_expiry ON ended_sessions (expires_at);
COMMIT;
