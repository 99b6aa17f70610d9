-- Version 5 of governance.db.

-- The MCP calls that a client's hook has seen coming, with the session that each belongs to.
CREATE TABLE announcements (
    principal  TEXT NOT NULL,
    key        TEXT NOT NULL, -- a hash of the client's id, or of the tool and its arguments
    run        TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (principal, key)
) STRICT, WITHOUT ROWID;
