-- JSON: the caller's groups, the terms of each rule that asks, and who has ruled.
ALTER TABLE approvals ADD COLUMN detail TEXT;
