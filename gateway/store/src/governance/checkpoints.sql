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
