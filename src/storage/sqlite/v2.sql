-- Format 2.

-- The pictures of a session's messages. The journal names each by its SHA-256, in hexadecimal.
CREATE TABLE images (
    session INTEGER NOT NULL,
    hash TEXT NOT NULL,
    bytes BLOB NOT NULL,
    PRIMARY KEY (session, hash)
) STRICT;

ALTER TABLE token_usage ADD COLUMN cache_write INTEGER NOT NULL DEFAULT 0;
ALTER TABLE token_usage ADD COLUMN estimated INTEGER NOT NULL DEFAULT 0;
-- In millionths of a dollar. It is null if the price of any of the day's calls is unknown, as in all of format 1.
ALTER TABLE token_usage ADD COLUMN cost INTEGER;

-- The days on which a profile was used. Skills age by these.
CREATE TABLE days_of_use (
    profile TEXT NOT NULL,
    day INTEGER NOT NULL,
    first_use INTEGER NOT NULL,
    PRIMARY KEY (profile, day)
) STRICT, WITHOUT ROWID;

-- A skill has one trial for each model.
ALTER TABLE trials RENAME TO trials_of_format_1;
CREATE TABLE trials (
    profile TEXT NOT NULL,
    skill TEXT NOT NULL,
    of_edits INTEGER NOT NULL,
    log TEXT NOT NULL,
    model TEXT NOT NULL,
    PRIMARY KEY (profile, skill, of_edits, model)
) STRICT;
INSERT INTO trials SELECT profile, skill, of_edits, log, json_extract(log, '$.subject.model') FROM trials_of_format_1;
DROP TABLE trials_of_format_1;

-- The further folders that a session may work in, as a JSON list.
ALTER TABLE sessions ADD COLUMN folders TEXT NOT NULL DEFAULT '[]';
