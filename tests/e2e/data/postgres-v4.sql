-- What format version 4 has beyond the samples of versions 1 to 3. Never edit it.
CREATE TABLE toolgate.announcements (
    principal  TEXT NOT NULL,
    key        TEXT NOT NULL,
    run        TEXT NOT NULL,
    expires_at BIGINT NOT NULL,
    PRIMARY KEY (principal, key)
);
INSERT INTO toolgate.announcements VALUES ('local',
    'd6b68593f4d9c54d9a86031c59867e00b32e53ac366487b53705c89802894b52', 'hooked', 4102444800000000);
UPDATE toolgate.format SET version = 4;
