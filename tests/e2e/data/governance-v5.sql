-- What format version 5 of governance.db has beyond the sample of version 4. Never edit it.
PRAGMA user_version = 5;
CREATE TABLE announcements (
    principal  TEXT NOT NULL,
    key        TEXT NOT NULL,
    run        TEXT NOT NULL,
    expires_at INTEGER NOT NULL,
    PRIMARY KEY (principal, key)
) STRICT, WITHOUT ROWID;
INSERT INTO announcements VALUES ('local',
    'd6b68593f4d9c54d9a86031c59867e00b32e53ac366487b53705c89802894b52', 'hooked', 4102444800000000);
