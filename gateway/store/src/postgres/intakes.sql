-- What runs remember for the guard: keyed fingerprints of each result, and never its text.
CREATE TABLE intakes (
    principal       TEXT NOT NULL,
    principal_bytes BIGINT NOT NULL, -- the size of the principal's rows up to this one
    run             TEXT NOT NULL,
    run_bytes       BIGINT NOT NULL, -- the same for the run's
    call            TEXT NOT NULL,
    tool            TEXT NOT NULL,
    taken_at        BIGINT NOT NULL,
    expires_at      BIGINT NOT NULL,
    marks           BYTEA NOT NULL,
    PRIMARY KEY (principal, principal_bytes)
);
CREATE INDEX intakes_by_run ON intakes (principal, run, run_bytes);
CREATE INDEX intakes_by_expiry ON intakes (expires_at);
