-- What format version 3 has beyond the samples of versions 1 and 2. Never edit it.
CREATE TABLE toolgate.intakes (
    principal       TEXT NOT NULL,
    principal_bytes BIGINT NOT NULL,
    run             TEXT NOT NULL,
    run_bytes       BIGINT NOT NULL,
    call            TEXT NOT NULL,
    tool            TEXT NOT NULL,
    taken_at        BIGINT NOT NULL,
    expires_at      BIGINT NOT NULL,
    marks           BYTEA NOT NULL,
    PRIMARY KEY (principal, principal_bytes)
);
CREATE INDEX intakes_by_run ON toolgate.intakes (principal, run, run_bytes);
CREATE INDEX intakes_by_expiry ON toolgate.intakes (expires_at);
INSERT INTO toolgate.intakes VALUES ('local', 4096, 'steered', 4096, '01MB5KW6VF9XP3R2K18F45JG8J', 'a__read', 1, 4102444800000000,
    '\x030130c3c54e03c0070130b4c0cc2e38110130914793d2592601303b846c332f510130323e98c3b77b01306bec0e9f3b840130467a289cbb9a0130b1ab82ef25aa0130ed71b0ebabd201307374e28567f8');
INSERT INTO toolgate.labels VALUES ('local', 'steered', 'trait untrusted-content', 1, 4102444800000000);
INSERT INTO toolgate.keys VALUES ('seal', '\x7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e7e');
UPDATE toolgate.format SET version = 3;
