-- Summaries of each 4,096 entries, made once they are all there. Block N begins at entry N * 4096.
CREATE TABLE blocks (
    block    INTEGER PRIMARY KEY,
    first_id TEXT NOT NULL,    -- the lowest and the highest id of its calls
    last_id  TEXT NOT NULL,
    first_at INTEGER NOT NULL, -- the earliest and the latest time that one was written
    last_at  INTEGER NOT NULL,
    tally    TEXT NOT NULL     -- JSON: its share of the overview
) STRICT;

CREATE TABLE postings (
    block   INTEGER NOT NULL,
    field   TEXT NOT NULL,
    value   TEXT NOT NULL,
    offsets BLOB NOT NULL, -- of the entries that have this value, two bytes each
    PRIMARY KEY (block, field, value)
) STRICT, WITHOUT ROWID;
