-- What has been charged to each counter of a quota. `spending` is JSON.
CREATE TABLE quotas (
    key        TEXT PRIMARY KEY,
    spending   TEXT NOT NULL,
    expires_at BIGINT NOT NULL
) WITH (fillfactor = 70);
