-- What format version 4 of governance.db has beyond the sample of version 3. Never edit it.
PRAGMA user_version = 4;
CREATE TABLE intakes (
    principal       TEXT NOT NULL,
    principal_bytes INTEGER NOT NULL,
    run             TEXT NOT NULL,
    run_bytes       INTEGER NOT NULL,
    call            TEXT NOT NULL,
    tool            TEXT NOT NULL,
    taken_at        INTEGER NOT NULL,
    expires_at      INTEGER NOT NULL,
    marks           BLOB NOT NULL,
    PRIMARY KEY (principal, principal_bytes)
) STRICT;
CREATE INDEX intakes_by_run ON intakes (principal, run, run_bytes);
CREATE INDEX intakes_by_expiry ON intakes (expires_at);
INSERT INTO intakes VALUES ('local', 4096, 'steered', 4096, '01MB5KW6VF9XP3R2K18F45JG8J', 'a__read', 1, 4102444800000000,
    X'030130c3c54e03c0070130b4c0cc2e38110130914793d2592601303b846c332f510130323e98c3b77b01306bec0e9f3b840130467a289cbb9a0130b1ab82ef25aa0130ed71b0ebabd201307374e28567f8');
INSERT INTO labels VALUES ('local', 'steered', 'trait untrusted-content', 1, 4102444800000000);
