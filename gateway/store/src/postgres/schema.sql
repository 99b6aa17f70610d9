-- Version 1. The tables that SQLite has too are explained in its two `schema.sql`, and have the
-- same columns first.

CREATE TABLE format (version BIGINT NOT NULL);
INSERT INTO format VALUES (1);

-- Times are microseconds since 1970.
CREATE FUNCTION now_us() RETURNS BIGINT LANGUAGE sql VOLATILE
    AS $$ SELECT (extract(epoch FROM clock_timestamp()) * 1000000)::BIGINT $$;

-- A transaction appends to any chain that no other holds. Chain 0 is for a ledger that came from
-- SQLite.
CREATE TABLE chains (
    chain BIGINT PRIMARY KEY,
    seq   BIGINT NOT NULL,
    hash  BYTEA NOT NULL
) WITH (fillfactor = 20);
INSERT INTO chains VALUES (0, 0, decode(repeat('00', 32), 'hex'));
INSERT INTO chains SELECT n, 0, sha256(int8send(n)) FROM generate_series(1::BIGINT, 64) n;

CREATE TABLE entries (
    seq         BIGINT NOT NULL,
    kind        TEXT NOT NULL,
    owner       TEXT NOT NULL,
    written_at  BIGINT NOT NULL, -- by the database's clock
    id          TEXT COLLATE "C" NOT NULL,
    started_at  BIGINT,
    run         TEXT COLLATE "C",
    step        BIGINT,
    principal   TEXT COLLATE "C",
    client      TEXT,
    tool        TEXT COLLATE "C",
    state       TEXT COLLATE "C",
    code        TEXT COLLATE "C",
    arguments   TEXT,
    detail      TEXT NOT NULL,
    hash        BYTEA NOT NULL,
    duration_us BIGINT,          -- these two are copies from `detail`, for the overview
    is_resolved BOOLEAN NOT NULL,
    chain       BIGINT NOT NULL,
    PRIMARY KEY (chain, seq)
);
CREATE INDEX entries_by_id ON entries (id);
CREATE INDEX entries_by_time ON entries (written_at);
CREATE INDEX entries_by_run ON entries (run, id);
CREATE INDEX entries_by_principal ON entries (principal, id);
CREATE INDEX entries_by_tool ON entries (tool, id);
CREATE INDEX entries_by_state ON entries (state, id) WHERE state NOT IN ('started', 'succeeded');
CREATE INDEX entries_by_code ON entries (code, id) WHERE code IS NOT NULL;
CREATE INDEX events ON entries (written_at) WHERE kind = 'event';
CREATE INDEX prunings ON entries (written_at) WHERE kind = 'event' AND code = 'pruned';

-- The processes that write. Each also holds an advisory lock for as long as it is connected.
CREATE TABLE owners (
    id      TEXT PRIMARY KEY,
    lease   BIGINT NOT NULL,
    seen_at BIGINT NOT NULL,
    written BIGINT NOT NULL DEFAULT 0, -- the last of its queue's entries that is committed
    address TEXT                       -- where other replicas reach it
) WITH (fillfactor = 20);

-- The replica that holds what cannot move, such as a session's own child.
CREATE TABLE homes (
    subject    TEXT PRIMARY KEY,
    owner      TEXT NOT NULL,
    keeper     TEXT, -- the replica that last ran a child for it
    expires_at BIGINT NOT NULL
);
CREATE INDEX homes_by_expiry ON homes (expires_at);

CREATE TABLE keys (
    name   TEXT PRIMARY KEY,
    secret BYTEA NOT NULL
);

CREATE TABLE open_calls (
    id          TEXT COLLATE "C" PRIMARY KEY,
    owner       TEXT NOT NULL,
    fingerprint TEXT -- none if the call is safe to repeat
);
CREATE INDEX open_calls_by_fingerprint ON open_calls (fingerprint);
CREATE INDEX open_calls_by_owner ON open_calls (owner);

CREATE TABLE doubts (
    id          TEXT COLLATE "C" PRIMARY KEY,
    root        TEXT NOT NULL,
    fingerprint TEXT,
    since       BIGINT NOT NULL
);
CREATE INDEX doubts_by_fingerprint ON doubts (fingerprint);

CREATE TABLE idempotency_keys (
    key        TEXT PRIMARY KEY,
    call_hash  TEXT NOT NULL,
    id         TEXT NOT NULL,
    state      TEXT NOT NULL,
    result     TEXT,
    fallback   TEXT,
    expires_at BIGINT NOT NULL
);
CREATE INDEX idempotency_keys_by_expiry ON idempotency_keys (expires_at);

CREATE TABLE runs (
    principal TEXT COLLATE "C" NOT NULL,
    run       TEXT COLLATE "C" NOT NULL,
    implicit  BOOLEAN NOT NULL,
    steps     BIGINT NOT NULL,
    active_at BIGINT NOT NULL,
    PRIMARY KEY (principal, run)
) WITH (fillfactor = 70);
CREATE INDEX implicit_runs ON runs (principal, run) WHERE implicit;

CREATE TABLE ended_sessions (
    id         TEXT PRIMARY KEY,
    expires_at BIGINT NOT NULL
);
CREATE INDEX ended_sessions_by_expiry ON ended_sessions (expires_at);

CREATE TABLE approvals (
    id           TEXT COLLATE "C" PRIMARY KEY,
    principal    TEXT NOT NULL,
    run          TEXT NOT NULL,
    tool         TEXT NOT NULL,
    schema_hash  TEXT NOT NULL,
    call_hash    TEXT NOT NULL,
    rules        TEXT NOT NULL,
    operator     BOOLEAN NOT NULL,
    reason       TEXT NOT NULL,
    arguments    TEXT NOT NULL,
    nonce        TEXT NOT NULL,
    requested_at BIGINT NOT NULL,
    expires_at   BIGINT NOT NULL,
    ruling       TEXT,
    decided_by   TEXT,
    by_user      BOOLEAN NOT NULL,
    spent        BOOLEAN NOT NULL
);
CREATE INDEX unspent_approvals ON approvals (principal, tool) WHERE NOT spent;

CREATE TABLE counters (
    key        TEXT PRIMARY KEY,
    count      BIGINT NOT NULL,
    mark       BIGINT NOT NULL,
    expires_at BIGINT NOT NULL
) WITH (fillfactor = 70);

CREATE TABLE labels (
    principal  TEXT NOT NULL,
    run        TEXT NOT NULL,
    label      TEXT NOT NULL,
    since      BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (principal, run, label)
) WITH (fillfactor = 70);

CREATE TABLE suspensions (
    kind   TEXT COLLATE "C" NOT NULL,
    name   TEXT COLLATE "C" NOT NULL,
    "by"   TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (kind, name)
);

CREATE TABLE shown (
    namespace TEXT NOT NULL,
    item      TEXT NOT NULL,
    hash      TEXT NOT NULL,
    PRIMARY KEY (namespace, item)
);

CREATE TABLE artifacts (
    id         TEXT NOT NULL,
    principal  TEXT NOT NULL,
    tool       TEXT NOT NULL,
    bytes      BIGINT NOT NULL,
    expires_at BIGINT NOT NULL,
    contents   TEXT,
    PRIMARY KEY (id, principal)
);
CREATE INDEX artifacts_by_expiry ON artifacts (expires_at);
CREATE INDEX artifacts_by_principal ON artifacts (principal, expires_at);

CREATE TABLE artifact_usage (
    principal TEXT PRIMARY KEY,
    bytes     BIGINT NOT NULL
);
CREATE FUNCTION count_artifact() RETURNS trigger LANGUAGE plpgsql SET search_path = toolgate AS $$
BEGIN
    INSERT INTO artifact_usage AS u
        VALUES (coalesce(new.principal, old.principal), coalesce(new.bytes, -old.bytes))
        ON CONFLICT (principal) DO UPDATE SET bytes = u.bytes + excluded.bytes;
    RETURN NULL;
END $$;
CREATE TRIGGER artifact_counted AFTER INSERT OR DELETE ON artifacts
    FOR EACH ROW EXECUTE FUNCTION count_artifact();

CREATE TABLE checkpoints (
    run        TEXT NOT NULL,
    principal  TEXT NOT NULL,
    place      TEXT NOT NULL,
    report     TEXT,
    data       TEXT,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (run, principal, place)
);
CREATE INDEX checkpoints_by_expiry ON checkpoints (expires_at);
