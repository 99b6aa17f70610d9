-- What format version 2 has beyond the sample of version 1. Never edit it.
CREATE TABLE toolgate.revoked_keys (
    digest text PRIMARY KEY,
    principal text NOT NULL
);
INSERT INTO toolgate.revoked_keys VALUES ('dc31db4b20d188b238b24ce10a73eac776c197d2124004a59627ad3e80f0ee3f', 'ann');
UPDATE toolgate.format SET version = 2;
