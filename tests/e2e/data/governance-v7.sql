-- What format version 7 of governance.db has beyond the sample of version 6. Never edit it.
PRAGMA user_version = 7;
ALTER TABLE approvals ADD COLUMN detail TEXT;
INSERT INTO approvals VALUES ('01MB6H0R91352H9HNFRT9TNS97', 'local', 'old', 'pay__send',
    'sha256:0ccf41546bcb3d93c8a1edf3bef44aefc862045df7c1ca5b2b8fd016ef32610b',
    'sha256:44136fa355b3678a1146ad16f7e8649e94fb4fc21fe77e8310c060f61caaff8a',
    'two', 1, 'rule two', '{}', 'bf606d7a25b979dfbc2b284c37a6bdfc', 1798736732449091, 4102444800000000,
    NULL, NULL, 0, 0,
    '{"groups":[],"terms":[{"rule":"two","terms":{"approver":"operator","quorum":2},"is_for_arguments":false}],"votes":[{"name":"operator:one","principal":"one","groups":[],"scope":"once","lifetime":{"secs":3600,"nanos":0}}],"authenticated":null,"rejection_reason":null}');
CREATE TABLE quotas (
    key        TEXT PRIMARY KEY,
    spending   TEXT NOT NULL,
    expires_at INTEGER NOT NULL
) STRICT;
INSERT INTO quotas VALUES ('yearly' || char(10, 10, 10, 10) || 'quota',
    '[{"slot":4102444800000000,"at":4102444800000000,"sum":"1"}]', 4134067200025000);
