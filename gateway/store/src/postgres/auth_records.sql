-- Sessions, consents, logins and the like. The body is JSON, encrypted if there is a key's id.
CREATE TABLE auth_records (
    kind       TEXT NOT NULL,
    id         TEXT NOT NULL,
    principal  TEXT NOT NULL, -- empty for the gateway's own
    key_id     TEXT,
    body       BYTEA NOT NULL,
    version    BIGINT NOT NULL, -- random, and new at each change of the value
    expires_at BIGINT,
    PRIMARY KEY (kind, id)
);
CREATE INDEX auth_records_by_principal ON auth_records (principal);
