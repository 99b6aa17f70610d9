-- Keys that an operator has revoked. They stay so whatever a configuration file says.
CREATE TABLE revoked_keys (
    digest    TEXT PRIMARY KEY, -- the key's SHA-256, in hex
    principal TEXT NOT NULL
);
